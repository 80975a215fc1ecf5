// Ops whose results follow from the elements in the same place.
#include <numbers>

#include "onnx/node.h"
#include "tensor/dtype.h"

namespace sluice::onnx {
namespace {

Rule same_as_kernel(const char* op, const char* kernel) {
  return {op, "", [kernel](const Node& n) { return n.writer.call(kernel, n.inputs); }};
}

Term fold_inputs(const Node& n, std::string_view kernel) {
  Term result = n.in(0);
  for (size_t i = 1; i < n.inputs.size(); ++i) result = call(kernel, {result, n.in(i)});
  return result;
}

Rule over_all_inputs(const char* op, const char* kernel) {
  return {op, "", [kernel](const Node& n) { return fold_inputs(n, kernel); }};
}

// For a function of one float that takes several kernels.
Rule formula(const char* op, std::string_view attributes, Term (*of)(const Term&, const Node&)) {
  return {op, attributes,
          [of](const Node& n) { return cast(of(widened(n.in(0)), n), n.in(0).dtype()); }};
}

Term fn(std::string_view kernel, const Term& x) { return call(kernel, {x}); }

// The quotient cancels the rounding of 1 + x.
Term log_one_plus(const Term& x) {
  const Term sum = x + 1;
  return where(sum == 1 || fn("is_inf", x), x, fn("log", sum) * (x / (sum - 1)));
}

// The angle with this sine and cosine, up to a common factor; the cosine is not negative. Each step
// adds the tangent of what is left, and so cubes the error, which starts below 0.08.
Term angle_of(const Term& sine, const Term& cosine) {
  Term angle = sine / (fn("abs", sine) + cosine) * (std::numbers::pi / 2);
  for (int step = 0; step < 3; ++step) {
    const Term s = fn("sin", angle), c = fn("cos", angle);
    angle = angle + (sine * c - cosine * s) / (cosine * c + sine * s);
  }
  return angle;
}

Term hyperbolic_cosine(const Term& x) {
  const Term root = fn("exp", fn("abs", x) * 0.5);
  return root * 0.5 * root + 0.5 / root / root;
}

// Beyond this, x * x + 1 is x * x even in FLOAT64, and soon overflows in FLOAT32.
constexpr double kHugeArgument = 1e9;

Term area_sine(const Term& x, const Node& /*n*/) {
  const Term a = fn("abs", x);
  const Term near = log_one_plus(a + a * a / (fn("sqrt", a * a + 1) + 1));
  return fn("sign", x) * where(a > kHugeArgument, fn("log", a) + std::numbers::ln2, near);
}

Term area_cosine(const Term& x, const Node& /*n*/) {
  const Term near = log_one_plus(x - 1 + fn("sqrt", x - 1) * fn("sqrt", x + 1));
  return where(x > kHugeArgument, fn("log", x) + std::numbers::ln2, near);
}

Term translate_pow(const Node& n) {
  const Term &base = n.in(0), &exponent = n.in(1);
  const bool needs_floats = !is_float(base.dtype()) && is_float(exponent.dtype());
  const DType dtype = needs_floats ? DType::kFloat64 : base.dtype();
  return cast(call("pow", {cast(base, dtype), cast(exponent, dtype)}), base.dtype());
}

Term translate_mod(const Node& n) {
  Term remainder = n.in(0) % n.in(1);
  if (n.flag("fmod")) return remainder;
  return where(remainder != 0 && (remainder < 0) != (n.in(1) < 0), remainder + n.in(1), remainder);
}

Term translate_clip(const Node& n) {
  const Term& x = n.in(0);
  const auto bound = [&](std::string_view name, size_t input) {
    if (n.has(name)) return number_like(x, n.real(name));
    return n.has(input) ? scalar(n.in(input)) : Term();
  };
  const Term low = bound("min", 1), high = bound("max", 2);
  if (low.is_given() && high.is_given()) return call("clip", {x, low, high});
  if (low.is_given()) return greatest(x, low);
  return high.is_given() ? least(x, high) : x;
}

Term translate_is_inf(const Node& n) {
  Term infinite = fn("is_inf", n.in(0));
  const bool negative = n.flag("detect_negative", true), positive = n.flag("detect_positive", true);
  if (negative && positive) return infinite;
  if (!negative && !positive) return infinite && false;
  return infinite && (negative ? n.in(0) < 0 : n.in(0) > 0);
}

Term converted(const Term& x, DType dtype) {
  if (x.dtype() == dtype) return x;
  if (x.dtype() == DType::kString) return call("parse_number", {x}, {{"dtype", dtype}});
  if (dtype == DType::kString) unsupported("a cast to STRING");
  return cast(x, dtype);
}

Term elu_of(const Term& x, double alpha) { return call("elu", {x}, {{"alpha", alpha}}); }

}  // namespace

Rules elementwise_rules() {
  return {
      same_as_kernel("Abs", "abs"),
      same_as_kernel("Add", "add"),
      same_as_kernel("And", "logical_and"),
      same_as_kernel("Ceil", "ceil"),
      same_as_kernel("Cos", "cos"),
      same_as_kernel("Div", "div"),
      same_as_kernel("Equal", "equal"),
      same_as_kernel("Erf", "erf"),
      same_as_kernel("Exp", "exp"),
      same_as_kernel("Floor", "floor"),
      same_as_kernel("Greater", "greater"),
      same_as_kernel("GreaterOrEqual", "greater_equal"),
      same_as_kernel("HardSwish", "hard_swish"),
      same_as_kernel("IsNaN", "is_nan"),
      same_as_kernel("Less", "less"),
      same_as_kernel("LessOrEqual", "less_equal"),
      same_as_kernel("Log", "log"),
      same_as_kernel("Mul", "mul"),
      same_as_kernel("Neg", "neg"),
      same_as_kernel("Not", "logical_not"),
      same_as_kernel("Or", "logical_or"),
      same_as_kernel("Reciprocal", "reciprocal"),
      same_as_kernel("Relu", "relu"),
      same_as_kernel("Round", "round"),
      same_as_kernel("Sigmoid", "sigmoid"),
      same_as_kernel("Sign", "sign"),
      same_as_kernel("Sin", "sin"),
      same_as_kernel("Softplus", "softplus"),
      same_as_kernel("Sqrt", "sqrt"),
      same_as_kernel("StringConcat", "string_concat"),
      same_as_kernel("Sub", "sub"),
      same_as_kernel("Tanh", "tanh"),
      same_as_kernel("Where", "where"),
      same_as_kernel("Xor", "not_equal"),
      over_all_inputs("Max", "max"),
      over_all_inputs("Min", "min"),
      over_all_inputs("Sum", "add"),
      {"Mean", "", [](const Node& n) { return fold_inputs(n, "add") / n.inputs.size(); }},
      {"Pow", "", translate_pow},
      {"Mod", "fmod", translate_mod},
      {"Clip", "min max", translate_clip},
      {"IsInf", "detect_negative detect_positive", translate_is_inf},
      {"Cast", "to saturate round_mode",
       [](const Node& n) { return converted(n.in(0), n.dtype("to")); }, 6},
      {"CastLike", "saturate round_mode",
       [](const Node& n) { return converted(n.in(0), n.in(1).dtype()); }},
      {"Elu", "alpha", [](const Node& n) { return elu_of(n.in(0), n.real("alpha", 1)); }},
      {"Gelu", "approximate",
       [](const Node& n) {
         return call("gelu", {n.in(0)},
                     {{"approximate", n.choice("approximate", {"none", "tanh"})}});
       }},
      {"HardSigmoid", "alpha beta",
       [](const Node& n) {
         return call("hard_sigmoid", {n.in(0)},
                     {{"alpha", n.real("alpha", 0.2)}, {"beta", n.real("beta", 0.5)}});
       }},
      {"LeakyRelu", "alpha",
       [](const Node& n) {
         return call("leaky_relu", {n.in(0)}, {{"alpha", n.real("alpha", 0.01)}});
       }},
      {"PRelu", "", [](const Node& n) { return where(n.in(0) < 0, n.in(0) * n.in(1), n.in(0)); },
       7},
      {"ThresholdedRelu", "alpha",
       [](const Node& n) { return where(n.in(0) > n.real("alpha", 1), n.in(0), 0); }},
      {"Shrink", "bias lambd",
       [](const Node& n) {
         const Term x = is_float(n.in(0).dtype()) ? n.in(0) : cast(n.in(0), DType::kFloat64);
         const double bias = n.real("bias", 0), edge = n.real("lambd", 0.5);
         return cast(where(x < -edge, x + bias, where(x > edge, x - bias, 0)), n.in(0).dtype());
       }},
      formula("Celu", "alpha",
              [](const Term& x, const Node& n) {
                return elu_of(x / n.real("alpha", 1), 1) * n.real("alpha", 1);
              }),
      formula("Selu", "alpha gamma",
              [](const Term& x, const Node& n) {
                return elu_of(x, n.real("alpha", 1.6732632423543772)) *
                       n.real("gamma", 1.0507009873554805);
              }),
      formula("Mish", "",
              [](const Term& x, const Node&) { return x * fn("tanh", fn("softplus", x)); }),
      formula("Softsign", "", [](const Term& x, const Node&) { return x / (fn("abs", x) + 1); }),
      formula(
          "Swish", "alpha",
          [](const Term& x, const Node& n) { return x * fn("sigmoid", x * n.real("alpha", 1)); }),
      formula("Tan", "", [](const Term& x, const Node&) { return fn("sin", x) / fn("cos", x); }),
      formula(
          "Asin", "",
          [](const Term& x, const Node&) { return angle_of(x, fn("sqrt", (1 - x) * (1 + x))); }),
      formula("Acos", "",
              [](const Term& x, const Node&) {
                return angle_of(fn("sqrt", 1 - x), fn("sqrt", 1 + x)) * 2;
              }),
      formula("Atan", "",
              [](const Term& x, const Node&) {
                return angle_of(call("clip", {x, -1, 1}), 1 / greatest(fn("abs", x), 1));
              }),
      formula("Cosh", "", [](const Term& x, const Node&) { return hyperbolic_cosine(x); }),
      formula("Sinh", "",
              [](const Term& x, const Node&) { return fn("tanh", x) * hyperbolic_cosine(x); }),
      formula("Asinh", "", area_sine),
      formula("Acosh", "", area_cosine),
      formula(
          "Atanh", "",
          [](const Term& x, const Node&) { return (log_one_plus(x) - log_one_plus(-x)) * 0.5; }),
  };
}

}  // namespace sluice::onnx
