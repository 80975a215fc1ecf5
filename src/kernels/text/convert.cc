// Strings to and from numbers and bytes.
#include <algorithm>

#include "io/number.h"
#include "kernels/shape/axes.h"
#include "kernels/text/common.h"
#include "kernels/text/unicode.h"
#include "tensor/number_text.h"

namespace sluice::strings {
namespace {

void write_as_strings(KernelContext& context) {
  if (context.arg(0).dtype() == DType::kString) return context.set(0, context.take(0));
  visit_plain(context.arg(0).dtype(), [&]<class T>() {
    write_each(context, [](const Broadcast& in, int64_t i, TextResult& out) {
      if constexpr (std::same_as<T, bool>) {
        out[i] = in.at<T>(0, i) ? "true" : "false";
      } else {
        append_number(out[i], in.at<T>(0, i));
      }
    });
  });
}

std::vector<Type> infer_parsed(const InferContext& context) {
  const DType dtype = context.attrs.dtype("dtype");
  if (dtype == DType::kString) fail("the dtype must be BOOL or one of numbers, not STRING");
  return {Type(dtype, context.args[0].shape())};
}

void parse_strings(KernelContext& context) {
  constexpr int64_t kWorkPerByte = 8;
  visit_plain(context.attrs().dtype("dtype"), [&]<class T>() {
    const auto parse = [](const Broadcast& in, int64_t i) {
      T value{};
      const Parsed parsed = parse_value(without_outer_spaces(in.at(0, i)), value);
      if (parsed == Parsed::kOk) return value;
      fail("{}{}", place_in(in.shape(), i), explain(parsed, in.at(0, i), kDTypeOf<T>));
    };
    compute_each<T>(context, parse, kWorkPerByte);
  });
}

void string_as_bytes(KernelContext& context) {
  const std::string& text = context.text(0);
  Tensor bytes = context.allocate(DType::kUint8, {std::ssize(text)});
  std::ranges::copy(text, writable_elements<char>(bytes));
  context.set(0, std::move(bytes));
}

Shape shape_without_bytes(const Shape& bytes) {
  if (bytes.rank() == 0) fail("a string's bytes lie along the last axis, and a scalar has none");
  return sub_shape(bytes, 0, bytes.rank() - 1);
}

void bytes_as_strings(KernelContext& context) {
  const Tensor& bytes = context.arg(0);
  const Shape shape = shape_without_bytes(bytes.shape());
  const size_t length = bytes.shape()[shape.rank()];
  TextResult result(context, shape);
  for (int64_t i = 0, count = shape.count(); i < count; ++i) {
    result.append(i, {elements<char>(bytes) + i * length, length});
  }
  context.set(0, result.finish());
}

}  // namespace

void add_convert_kernels(Registry& registry) {
  registry.add({
      .name = "to_string",
      .doc = "Each element as the shortest text that reads back as the same value.",
      .args = {{"x", Role::kAny}},
      .infer = broadcast_as(DType::kString),
      .compute = write_as_strings,
      .effects = Effects::kNone,
  });
  registry.add({
      .name = "parse_number",
      .doc = "Each string as a number or BOOL. White space around it is ignored. It fails for "
             "one that is malformed or does not fit `dtype`.",
      .args = {text_arg("s")},
      .attrs = {{"dtype", AttributeKind::kDType, DType::kFloat64}},
      .infer = infer_parsed,
      .compute = parse_strings,
      .effects = Effects::kNone,
  });
  registry.add({
      .name = "string_to_bytes",
      .doc = "The bytes of one string, as a UINT8 vector.",
      .args = {{"s", Role::kText}},
      .infer = [](const InferContext&) { return std::vector{Type(DType::kUint8, {-1})}; },
      .compute = string_as_bytes,
      .effects = Effects::kNone,
  });
  registry.add({
      .name = "string_from_bytes",
      .doc = "The bytes along the last axis as a string.",
      .args = {{.name = "bytes", .role = Role::kTensor, .dtype = DType::kUint8}},
      .infer = [](const InferContext& context) -> std::vector<Type> {
        return {Type(DType::kString, shape_without_bytes(context.args[0].shape()))};
      },
      .compute = bytes_as_strings,
      .effects = Effects::kNone,
  });
}

}  // namespace sluice::strings
