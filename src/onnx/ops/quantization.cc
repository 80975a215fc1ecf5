// Ops on 8-bit integers that stand for floats.
#include "onnx/node.h"
#include "onnx/ops/convolution.h"

namespace sluice::onnx {
namespace {

// A scale or a zero point, shaped to broadcast against x: one for the whole tensor, for each index
// of an axis, or for each block along it.
Term spread_parameter(const Term& parameter, const Term& x, int64_t axis, int64_t block) {
  if (parameter.shape().count() == 1) return scalar(parameter);
  if (block == 0) return along(parameter, axis_in(x, axis), x.rank());
  return gather(parameter, positions(x.writer(), size(x, axis)) / block, axis);
}

Term spread_input(const Node& n, size_t input) {
  return spread_parameter(n.in(input), n.in(0), n.integer("axis", 1), n.integer("block_size", 0));
}

// Casting saturates. The zero point may be absent.
Term rounded_to(const Term& scaled, const Term& zero, DType dtype) {
  if (dtype != DType::kUint8 && dtype != DType::kInt8)
    unsupported("quantizing to {}", to_string(dtype));
  const Term whole = call("round", {scaled});
  return cast(zero.is_given() ? whole + cast(zero, whole.dtype()) : whole, dtype);
}

Term translate_quantize(const Node& n) {
  const DType precision = n.dtype("precision", n.in(1).dtype());
  const Term scaled = cast(n.in(0), precision) / cast(spread_input(n, 1), precision);
  return n.has(2) ? rounded_to(scaled, spread_input(n, 2), n.in(2).dtype())
                  : rounded_to(scaled, {}, n.dtype("output_dtype", DType::kUint8));
}

Term centred(const Term& x, const Term& zero, DType dtype) {
  return zero.is_given() && zero.integer() != 0 ? cast(x, dtype) - cast(zero, dtype)
                                                : cast(x, dtype);
}

Term translate_dequantize(const Node& n) {
  const Term offset = centred(n.in(0), n.has(2) ? spread_input(n, 2) : Term(), DType::kFloat32);
  return cast(offset * cast(spread_input(n, 1), DType::kFloat32),
              n.dtype("output_dtype", n.in(1).dtype()));
}

Terms translate_dynamic_quantize(const Node& n) {
  const Term& x = n.in(0);
  const Term low = least(call("reduce_min", {x}), 0), high = greatest(call("reduce_max", {x}), 0);
  const Term scale = where(high == low, 1, (high - low) / 255);
  const Term zero = rounded_to(-low / scale, {}, DType::kUint8);
  return {rounded_to(x / scale, zero, DType::kUint8), scale, zero};
}

// For the left factor, a vector has a number for each row.
Term for_factor(const Term& parameter, bool is_left) {
  if (parameter.shape().count() == 1) return scalar(parameter);
  return is_left && parameter.rank() == 1 ? unsqueeze(parameter, {1}) : parameter;
}

Term integer_product(const Term& a, const Term& a_zero, const Term& b, const Term& b_zero) {
  const Term left = a_zero.is_given() ? for_factor(a_zero, true) : zero_like(a);
  const Term right = b_zero.is_given() ? for_factor(b_zero, false) : zero_like(b);
  if (b.rank() == 2 && left.rank() == 0 && right.rank() <= 1) {
    return call("matmul_integer", {a, b, left, right});
  }
  return call("matmul", {centred(a, left, DType::kInt32), centred(b, right, DType::kInt32)});
}

// Computed in FLOAT32, which has the fast kernels. The rounding error is far below one quantization
// step.
Term integer_convolution(const Node& n, const Term& x, const Term& x_zero, const Term& w,
                         const Term& w_zero) {
  const Term weights =
      centred(w, w_zero.is_given() ? spread_parameter(w_zero, w, 0, 0) : w_zero, DType::kFloat32);
  const Term images = centred(x, x_zero.is_given() ? scalar(x_zero) : x_zero, DType::kFloat32);
  return call("round", {convolution(n, images, weights, {})});
}

Term float_input(const Node& n, size_t input) { return cast(n.in(input), DType::kFloat32); }

Term translate_quantized_matmul(const Node& n) {
  const Term sums = cast(integer_product(n.in(0), n.in(2), n.in(3), n.in(5)), DType::kFloat32);
  const Term scale = for_factor(float_input(n, 1), true) * for_factor(float_input(n, 4), false) /
                     scalar(float_input(n, 6));
  return rounded_to(sums * scale, scalar(n.in(7)), n.in(7).dtype());
}

Term translate_quantized_conv(const Node& n) {
  Term sums = integer_convolution(n, n.in(0), n.in(2), n.in(3), n.in(5));
  if (n.has(8)) sums = sums + along(float_input(n, 8), 1, sums.rank());
  const Term scale = scalar(n.in(1)) * spread_parameter(n.in(4), sums, 1, 0) / scalar(n.in(6));
  return rounded_to(sums * scale, scalar(n.in(7)), n.in(7).dtype());
}

}  // namespace

Rules quantization_rules() {
  return {
      {"QuantizeLinear", "axis block_size output_dtype precision saturate", translate_quantize},
      {"DequantizeLinear", "axis block_size output_dtype", translate_dequantize},
      {"DynamicQuantizeLinear", "", translate_dynamic_quantize},
      {"MatMulInteger", "",
       [](const Node& n) {
         return integer_product(n.in(0), n.in_or(2, {}), n.in(1), n.in_or(3, {}));
       }},
      {"ConvInteger", kConvAttributes,
       [](const Node& n) {
         return cast(integer_convolution(n, n.in(0), n.in_or(2, {}), n.in(1), n.in_or(3, {})),
                     DType::kInt32);
       }},
      {"QLinearMatMul", "", translate_quantized_matmul},
      {"QLinearConv", kConvAttributes, translate_quantized_conv},
  };
}

}  // namespace sluice::onnx
