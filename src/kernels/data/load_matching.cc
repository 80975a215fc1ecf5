// Loads the part of a file that fits a model, as fine-tuning needs.
#include <algorithm>
#include <map>
#include <set>

#include "base/fail.h"
#include "base/text.h"
#include "io/group.h"
#include "io/stored.h"
#include "kernels/files/common.h"

namespace sluice {
namespace {

constexpr int kLoadReports = 3;

// For each of `names`, itself and then its aliases.
std::vector<std::vector<std::string>> names_of_each_weight(const CheckedAttributes& attrs) {
  const std::span<const std::string> names = attrs.texts("names"), pairs = attrs.texts("aliases");
  if (pairs.size() % 2 != 0) fail("the attribute aliases holds pairs of an alias and a name");
  std::vector<std::vector<std::string>> all;
  for (const std::string& name : names) {
    std::vector<std::string>& own = all.emplace_back(1, name);
    for (size_t i = 0; i < pairs.size(); i += 2) {
      if (pairs[i + 1] == name) own.push_back(pairs[i]);
    }
  }
  return all;
}

// Reads the tensors that the file has under any of the names. The file's other names go to
// `unexpected`.
std::map<std::string, Tensor> read_those_present(InputFile& input,
                                                 std::span<const std::vector<std::string>> weights,
                                                 std::vector<std::string>& unexpected) {
  if (!holds_a_group(format_of(input))) input.refuse("weights need a safetensors or .npz file");
  const std::unique_ptr<GroupReader> reader = open_group(input);
  const std::vector<std::string> stored = reader->names();
  std::vector<std::string> present;
  std::set<std::string> used;
  for (const std::vector<std::string>& names : weights) {
    for (const std::string& name : names) {
      if (!std::ranges::binary_search(stored, reader->stored_name(name))) continue;
      present.push_back(name);
      used.insert(reader->stored_name(name));
    }
  }
  std::ranges::set_difference(stored, used, std::back_inserter(unexpected));
  std::vector<Tensor> tensors = read_named(input, *reader, present);
  std::map<std::string, Tensor> by_name;
  for (size_t i = 0; i < present.size(); ++i) by_name.emplace(present[i], std::move(tensors[i]));
  return by_name;
}

void compute_load_matching(KernelContext& context) {
  const std::vector<std::vector<std::string>> weights = names_of_each_weight(context.attrs());
  InputFile input = open_for_kernel(context, context.text(0));
  std::vector<std::string> missing, unexpected, mismatched;
  std::map<std::string, Tensor> found = read_those_present(input, weights, unexpected);
  for (int i = 0; i < std::ssize(weights); ++i) {
    const Tensor& like = context.arg(i + 1);
    Tensor loaded;
    bool is_named = false;
    for (const std::string& name : weights[i]) {
      const auto entry = found.extract(name);
      is_named |= !entry.empty();
      if (entry.empty() || entry.mapped().shape() != like.shape()) continue;
      Tensor tensor = conform(input, entry.mapped(), {like.dtype(), like.shape()}, quote(name));
      if (loaded.has_value() && loaded != tensor &&
          (like.dtype() == DType::kString || bytes_of(loaded) != bytes_of(tensor))) {
        input.refuse(fmt::format("{} and {} are tied, but the file holds different values for them",
                                 quote(weights[i][0]), quote(name)));
      }
      loaded = std::move(tensor);
    }
    if (!loaded.has_value()) (is_named ? mismatched : missing).push_back(weights[i][0]);
    context.set(kLoadReports + i, loaded.has_value() ? loaded : like);
  }
  // Warns, because a model with no loaded weights still trains without an error, only badly.
  if (!weights.empty() && missing.size() == weights.size()) {
    context.host().warn(fmt::format("{} has none of the weights, such as {}{}",
                                    quote(context.text(0)), quote(missing[0]),
                                    unexpected.empty() ? "" : "; it has " + quote(unexpected[0])));
  }
  context.set(0, text_vector(missing));
  context.set(1, text_vector(unexpected));
  context.set(2, text_vector(mismatched));
}

}  // namespace

void add_load_matching_kernel(Registry& registry) {
  registry.add({
      .name = "load_matching",
      .doc = "Like load_group, but a tensor that is missing from the file or has another shape "
             "keeps its value from `like`. The first three results are STRING vectors: the missing "
             "names, the unexpected names in the file, and the names whose shapes differ.",
      .args = {{"path", Role::kText}, {"like", Role::kTensor, Count::kMany}},
      .attrs = {{"names", AttributeKind::kStrings}, {"aliases", AttributeKind::kStrings}},
      .infer =
          [](const InferContext& context) {
            const int64_t names = std::ssize(names_of_each_weight(context.attrs));
            if (names != std::ssize(context.args) - 1) {
              fail("the attribute names has {} for {}", counted(names, "name"),
                   counted(std::ssize(context.args) - 1, "tensor"));
            }
            std::vector<Type> types(kLoadReports, Type(DType::kString, {-1}));
            types.insert(types.end(), context.args.begin() + 1, context.args.end());
            return types;
          },
      .compute = compute_load_matching,
      .blocking = true,
  });
}

}  // namespace sluice
