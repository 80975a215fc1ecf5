// Labels from folders' names, and between labels as text and as class numbers.
#include <algorithm>
#include <map>
#include <set>
#include <unordered_map>

#include "base/text.h"
#include "io/utf8.h"
#include "kernels/files/common.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

Arg text_tensor_arg(std::string name) {
  return {.name = std::move(name), .role = Role::kTensor, .dtype = DType::kString};
}

// The same shape as the first argument, beside a vector of classes.
auto infer_relabelled(DType dtype) {
  return [dtype](const InferContext& context) -> std::vector<Type> {
    if (context.args[1].shape().rank() != 1) fail("the classes must be a vector");
    return {Type(dtype, context.args[0].shape())};
  };
}

void compute_top_folder(KernelContext& context) {
  namespace fs = std::filesystem;
  const fs::path root = fs::path(context.text(1)).lexically_normal();
  Tensor paths = context.take_writable(0);
  for (std::string& path : paths.mutable_values<std::string>()) {
    const fs::path inner = fs::path(path).lexically_normal().lexically_relative(root);
    if (!inner.has_parent_path() || *inner.begin() == "..") {
      fail("{}: the file is in no folder under {}, and so has no class", path, context.text(1));
    }
    path = *inner.begin();
  }
  context.set(0, std::move(paths));
}

// Labels are compared byte for byte, so a typo would silently make a separate class.
void warn_of_lookalikes(KernelHost& host, const std::vector<std::string>& classes) {
  std::map<std::string, const std::string*> seen;
  for (const std::string& label : classes) {
    std::string outline = lower_case(label);
    std::erase_if(outline, [](char c) { return c == ' ' || c == '\0'; });
    if (outline.ends_with('.')) outline.pop_back();
    const auto [other, is_new] = seen.emplace(outline, &label);
    if (is_new) continue;
    return host.warn(fmt::format("the labels {} and {} look alike, but count as two classes",
                                 quote(*other->second), quote(label)));
  }
}

void compute_label_classes(KernelContext& context) {
  const std::span<const std::string> labels = context.arg(0).values<std::string>();
  if (const auto empty = std::ranges::find(labels, ""); empty != labels.end()) {
    fail("label {} of {} is empty", empty - labels.begin() + 1, labels.size());
  }
  const std::set<std::string_view> distinct(labels.begin(), labels.end());
  const std::vector<std::string> classes(distinct.begin(), distinct.end());
  warn_of_lookalikes(context.host(), classes);
  context.set(0, text_vector(classes));
}

void compute_label_encode(KernelContext& context) {
  const std::span<const std::string> classes = context.arg(1).values<std::string>();
  std::unordered_map<std::string_view, int64_t> numbers;
  for (int64_t i = 0; i < std::ssize(classes); ++i) numbers.emplace(classes[i], i);
  Tensor result = context.allocate(DType::kInt64, context.arg(0).shape());
  auto* next = writable_elements<int64_t>(result);
  for (const std::string& label : context.arg(0).values<std::string>()) {
    const auto found = numbers.find(label);
    if (found == numbers.end() && !context.attrs().has("unknown")) {
      fail("the label {} is not among the classes{}", quote(label), suggest(label, classes));
    }
    *next++ = found == numbers.end() ? context.attrs().integer("unknown") : found->second;
  }
  context.set(0, std::move(result));
}

void compute_label_decode(KernelContext& context) {
  const std::span<const std::string> classes = context.arg(1).values<std::string>();
  Tensor result = context.allocate(DType::kString, context.arg(0).shape());
  auto* next = writable_elements<std::string>(result);
  visit_integer(context.arg(0).dtype(), [&]<class T>() {
    for (const int64_t number : context.arg(0).values<T>()) {
      if (number < 0 || number >= std::ssize(classes)) {
        fail("there is no class {} among {}", number, classes.size());
      }
      *next++ = classes[number];
    }
  });
  context.set(0, std::move(result));
}

}  // namespace

void add_label_kernels(Registry& registry) {
  registry.add(
      {.name = "top_folder",
       .doc = "For each path, the name of its first folder below `root`, such as an image's class.",
       .args = {text_tensor_arg("paths"), {"root", Role::kText}},
       .infer = [](const InferContext& context) { return std::vector{context.args[0]}; },
       .compute = compute_top_folder,
       .effects = Effects::kNone});
  registry.add({.name = "label_classes",
                .doc = "The distinct labels, sorted by their bytes. An empty one is an error.",
                .args = {text_tensor_arg("labels")},
                .infer = always_gives({Type(DType::kString, {-1})}),
                .compute = compute_label_classes});
  registry.add({.name = "label_encode",
                .doc = "Each label's index in `classes`. A label that is not there gives `unknown` "
                       "if that is set, and otherwise fails.",
                .args = {text_tensor_arg("labels"), text_tensor_arg("classes")},
                .attrs = {{"unknown", AttributeKind::kInt}},
                .infer = infer_relabelled(DType::kInt64),
                .compute = compute_label_encode,
                .effects = Effects::kNone});
  registry.add({.name = "label_decode",
                .doc = "The label that each number stands for.",
                .args = {{"numbers", Role::kIntegers}, text_tensor_arg("classes")},
                .infer = infer_relabelled(DType::kString),
                .compute = compute_label_decode,
                .effects = Effects::kNone});
}

}  // namespace sluice
