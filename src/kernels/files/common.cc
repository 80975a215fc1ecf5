#include "kernels/files/common.h"

#include <algorithm>

#include "base/fail.h"
#include "base/limits.h"
#include "base/text.h"

namespace sluice {
namespace {

std::optional<char> character_attr(const CheckedAttributes& attrs, std::string_view name) {
  if (!attrs.has(name)) return {};
  if (attrs.text(name).size() != 1)
    fail("{} is one character, not {}", name, quote(attrs.text(name)));
  return attrs.text(name)[0];
}

std::optional<bool> flag_attr(const CheckedAttributes& attrs, std::string_view name) {
  return attrs.has(name) ? std::optional(attrs.flag(name)) : std::nullopt;
}

}  // namespace

std::vector<Arg> path_args() {
  return {{"path", Role::kText}, {"parts", Role::kText, Count::kMany}};
}

std::filesystem::path joined_path(const KernelContext& context) {
  std::filesystem::path path;
  for (int part = 0; part < context.arg_count(); ++part) {
    if (std::ssize(path.native()) + std::ssize(context.text(part)) > limits::kPathBytes) {
      fail("the path is longer than the limit of {}", byte_size(limits::kPathBytes));
    }
    path /= context.text(part);
  }
  return path;
}

std::function<void()> stop_poll(const KernelContext& context) {
  return [&host = context.host()] {
    if (host.stopping()) fail<Cancelled>("stopped while reading");
  };
}

InputFile open_for_kernel(const KernelContext& context, const std::filesystem::path& file) {
  InputFile input(file);
  context.host().reads_file(file);
  input.set_poll(stop_poll(context));
  return input;
}

std::vector<AttributeSpec> with_csv_attrs(std::vector<AttributeSpec> specs) {
  specs.insert(specs.end(), {{"header", AttributeKind::kInt},
                             {"separator", AttributeKind::kString},
                             {"decimal", AttributeKind::kString},
                             {"skip_lines", AttributeKind::kInt, 0},
                             {"missing_as_nan", AttributeKind::kInt, 0},
                             {"quotes", AttributeKind::kInt},
                             {"aligned", AttributeKind::kInt}});
  return specs;
}

CsvOptions csv_options(const CheckedAttributes& attrs) {
  return {.header = flag_attr(attrs, "header"),
          .separator = character_attr(attrs, "separator"),
          .decimal = character_attr(attrs, "decimal"),
          .skip_lines = attrs.integer("skip_lines"),
          .missing_as_nan = attrs.flag("missing_as_nan"),
          .quotes = flag_attr(attrs, "quotes"),
          .aligned = flag_attr(attrs, "aligned")};
}

std::vector<AttributeSpec> stored_type_attrs() {
  return {{.name = "dtype", .kind = AttributeKind::kDType, .required = true},
          {"shape", AttributeKind::kInts}};
}

Type stored_type(const CheckedAttributes& attrs) {
  const Shape shape(attrs.integers("shape"));
  if (std::ranges::any_of(shape, [](int64_t size) { return size < -1; })) {
    fail("the shape {} has a size below -1", to_string(shape));
  }
  return {attrs.dtype("dtype"), shape};
}

std::function<std::vector<Type>(const InferContext&)> always_gives(std::vector<Type> results) {
  return [results = std::move(results)](const InferContext&) { return results; };
}

Tensor text_vector(const std::vector<std::string>& texts) { return {{std::ssize(texts)}, texts}; }

void add_file_kernels(Registry& registry) {
  add_load_kernels(registry);
  add_reader_kernels(registry);
  add_image_kernels(registry);
  registry.add_replaceable(add_adjust_kernel);
  add_label_kernels(registry);
}

}  // namespace sluice
