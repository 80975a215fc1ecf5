#include "program/literal.h"

#include <cmath>
#include <cstdlib>
#include <limits>

#include "base/text.h"
#include "io/number.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

bool is_truth(std::string_view text) { return text == "true" || text == "false"; }

[[noreturn]] void fail_out_of_range(std::string_view literal, DType dtype) {
  fail("the literal {} is out of range for {}", literal, to_string(dtype));
}

template <class T>
T parse_number(std::string_view literal) {
  T value{};
  if (parse_all(literal, value) == std::errc{}) return value;
  // What is left is "1e3" or "2.0" as an integer, an underflow, or a fault. A long double holds
  // every 64-bit integer exactly, and has the range to tell an underflow from an overflow.
  long double wide = 0;
  const std::errc error = parse_all(literal, wide);
  if (error == std::errc::invalid_argument) fail("{} is not a number", quote(literal));
  const bool tiny =
      literal.find("e-") != std::string::npos || literal.find("E-") != std::string::npos;
  if (std::floating_point<T> && error != std::errc{} && tiny)
    return literal[0] == '-' ? -T{0} : T{0};
  using Limits = std::numeric_limits<T>;
  if (error != std::errc{} || !(wide >= Limits::lowest() && wide <= Limits::max())) {
    fail_out_of_range(literal, kDTypeOf<T>);
  }
  if (std::integral<T> && wide != std::trunc(wide)) {
    fail("the literal {} has a fraction, but {} is asked for", literal, to_string(kDTypeOf<T>));
  }
  return static_cast<T>(wide);
}

template <NarrowFloat T>
T parse_number(std::string_view literal) {
  const auto wide = parse_number<double>(literal);
  if (std::isinf(T(wide)) && !std::isinf(wide)) fail_out_of_range(literal, kDTypeOf<T>);
  return T(wide);
}

}  // namespace

bool is_literal(std::string_view operand) {
  if (operand.empty()) return false;
  return is_truth(operand) || operand[0] == '-' || (operand[0] >= '0' && operand[0] <= '9');
}

DType natural_dtype(std::string_view literal) {
  if (is_truth(literal)) return DType::kBool;
  return literal.find_first_not_of("-0123456789") == std::string_view::npos ? DType::kInt64
                                                                            : DType::kFloat32;
}

Tensor parse_literal(std::string_view literal, DType dtype) {
  if (dtype == DType::kString || is_truth(literal) != (dtype == DType::kBool)) {
    fail("the literal {} cannot be {}", quote(literal), to_string(dtype));
  }
  if (dtype == DType::kBool) return literal == "true";
  return visit_if<is_number>(dtype, [&]<class T>() { return Tensor(parse_number<T>(literal)); });
}

}  // namespace sluice
