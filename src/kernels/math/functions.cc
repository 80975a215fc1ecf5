// Functions of one number, and activations.
#include <cmath>
#include <numbers>

#include "kernels/choice.h"
#include "kernels/math/elementwise.h"
#include "kernels/math/error_function.h"
#include "kernels/math/fold.h"
#include "kernels/math/gradients.h"
#include "kernels/math/power.h"
#include "kernels/registry.h"
#include "tensor/arithmetic.h"

// glibc has vector versions of these, but announces them only under -ffast-math.
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#if __GLIBC_PREREQ(2, 35)
extern "C" {
[[gnu::simd("notinbranch")]] float expf(float) noexcept;
[[gnu::simd("notinbranch")]] float expm1f(float) noexcept;
[[gnu::simd("notinbranch")]] float logf(float) noexcept;
[[gnu::simd("notinbranch")]] float log1pf(float) noexcept;
[[gnu::simd("notinbranch")]] float sinf(float) noexcept;
[[gnu::simd("notinbranch")]] float cosf(float) noexcept;
[[gnu::simd("notinbranch")]] float tanhf(float) noexcept;
[[gnu::simd("notinbranch")]] float powf(float, float) noexcept;
}
#endif
#endif

namespace sluice {
namespace {

// Multiplies the result's gradient by the function's derivative.
void chain(Gradient& b, const Var& derivative) { b.set(0, b.grad() * derivative); }

template <class T>
T power(T base, T exponent) noexcept(std::floating_point<T>) {
  if constexpr (std::floating_point<T>) {
    return std::pow(base, exponent);
  } else {
    if (std::cmp_less(exponent, 0)) fail("an integer cannot be raised to the power {}", exponent);
    T result = 1;
    for (; exponent > 0; exponent /= 2, base = arithmetic::mul(base, base)) {
      if (exponent % 2 == 1) result = arithmetic::mul(result, base);
    }
    return result;
  }
}

// At a base or an exponent of 0 the formulas would give 0 times infinity.
void pow_gradient(Gradient& b) {
  set_unbroadcast(b, 0, [&] {
    const Var is_flat = b.arg(1) == 0;
    const Var lowered = apply("where", {is_flat, 0, b.arg(1) - 1});
    const Var slope = b.arg(1) * apply("pow", {b.arg(0), lowered});
    return apply("where", {is_flat, 0, b.grad() * slope});
  });
  set_unbroadcast(b, 1, [&] {
    const Var slope = b.result() * apply("log", {b.arg(0)});
    return apply("where", {b.arg(0) == 0, 0, b.grad() * slope});
  });
}

struct Power {
  template <class T>
  T operator()(T base, T exponent) const noexcept(std::floating_point<T>) {
    return power(base, exponent);
  }
};

template <class T>
void pow_row(const ElementRow& row) {
  if (!raise_to_small_power<T>(row)) elementwise::loop<Power, 0, T, T>(row);
}

Kernel pow_kernel() {
  RowLoops loops = row_loops<Role::kNumber, 2>(Power());
  loops[DType::kFloat32].run = vectorized<&pow_row<float>>();
  loops[DType::kFloat64].run = pow_row<double>;
  return elementwise_kernel(
      "pow", "a to the power b. Integers wrap, and a negative integer exponent fails.",
      Role::kNumber, 2, loops, false, pow_gradient);
}

void add_exponential_kernels(Registry& registry) {
  registry.add(unary_kernel<Role::kFloat>(
      "exp", "e to the power x.", [](auto x) noexcept { return std::exp(x); },
      [](Gradient& b) { chain(b, b.result()); }));
  registry.add(unary_kernel<Role::kFloat>(
      "log", "The natural logarithm.", [](auto x) noexcept { return std::log(x); },
      [](Gradient& b) { b.set(0, b.grad() / b.arg()); }));
  registry.add(
      as_primitive(Primitive::kSqrt,
                   unary_kernel<Role::kFloat>(
                       "sqrt", "The square root.", [](auto x) noexcept { return std::sqrt(x); },
                       [](Gradient& b) { chain(b, 0.5 / b.result()); })));
  registry.add(as_primitive(Primitive::kReciprocal,
                            unary_kernel<Role::kFloat>(
                                "reciprocal", "1 / x.", [](auto x) noexcept { return 1 / x; },
                                [](Gradient& b) { chain(b, -(b.result() * b.result())); })));
  registry.add(pow_kernel());
  registry.add(unary_kernel<Role::kFloat>(
      "sin", "The sine of x radians.", [](auto x) noexcept { return std::sin(x); },
      [](Gradient& b) { chain(b, apply("cos", {b.arg()})); }));
  registry.add(unary_kernel<Role::kFloat>(
      "cos", "The cosine of x radians.", [](auto x) noexcept { return std::cos(x); },
      [](Gradient& b) { chain(b, -apply("sin", {b.arg()})); }));
  registry.add(unary_kernel<Role::kFloat>(
      "erf", "The error function.", [](auto x) noexcept { return error_function(x); },
      [](Gradient& b) {
        chain(b, 2 * std::numbers::inv_sqrtpi * apply("exp", {-(b.arg() * b.arg())}));
      }));
}

template <class T>
T magnitude(T x) {
  if constexpr (std::floating_point<T>) return std::abs(x);
  return std::is_unsigned_v<T> || x > 0 ? x : arithmetic::neg(x);
}

void add_rounding_kernels(Registry& registry) {
  registry.add(as_primitive(Primitive::kAbs,
                            unary_kernel<Role::kNumber>(
                                "abs", "The absolute value. The minimum integer wraps to itself.",
                                [](auto x) noexcept { return magnitude(x); },
                                [](Gradient& b) { chain(b, apply("sign", {b.arg()})); })));
  registry.add(unary_kernel<Role::kNumber>(
      "sign", "1, 0 or -1; NaN for NaN.",
      []<class T>(T x) noexcept {
        return static_cast<T>(x > 0 ? 1 : x < T{0} ? -1 : x);
      },
      zero_gradient));
  registry.add(as_primitive(
      Primitive::kFloor,
      unary_kernel<Role::kFloat>(
          "floor", "Rounds down.", [](auto x) noexcept { return std::floor(x); }, zero_gradient)));
  registry.add(as_primitive(
      Primitive::kCeil,
      unary_kernel<Role::kFloat>(
          "ceil", "Rounds up.", [](auto x) noexcept { return std::ceil(x); }, zero_gradient)));
  registry.add(
      as_primitive(Primitive::kRound,
                   unary_kernel<Role::kFloat>(
                       "round", "Rounds to the nearest whole number, and halves to the even one.",
                       [](auto x) noexcept { return std::nearbyint(x); }, zero_gradient)));
  registry.add(as_primitive(Primitive::kIsNan, unary_kernel<Role::kFloat>(
                                                   "is_nan", "Whether x is NaN.",
                                                   [](auto x) noexcept { return std::isnan(x); })));
  registry.add(unary_kernel<Role::kFloat>("is_inf", "Whether x is infinite, with either sign.",
                                          [](auto x) noexcept { return std::isinf(x); }));
}

// Adapts a function of (x, alpha, beta) by passing it the kernel's attributes.
template <class Function>
struct WithCoefficients {
  template <class T>
  T operator()(T x) const noexcept {
    return Function()(x, static_cast<T>(given.alpha), static_cast<T>(given.beta));
  }
  Coefficients given;
};

template <class Function>
Kernel activation(const char* name, const char* doc, const std::vector<AttributeSpec>& attrs,
                  Function /*function*/, GradientRule gradient) {
  Kernel kernel = unary_kernel<Role::kFloat>(name, doc, WithCoefficients<Function>(), gradient);
  kernel.attrs = attrs;
  return kernel;
}

template <class T>
T between_0_and_1(T x) {
  return min_or_nan<T>(max_or_nan<T>(x, 0), 1);
}

void add_rectifier_kernels(Registry& registry) {
  registry.add(as_primitive(
      Primitive::kRelu,
      unary_kernel<Role::kNumber>(
          "relu", "max(x, 0).", []<class T>(T x) noexcept { return max_or_nan<T>(x, 0); },
          [](Gradient& b) { b.set(0, apply("relu_grad", {b.grad(), b.result()})); })));
  registry.add(binary_kernel<Role::kFloat>(
      "relu_grad", "a where b is positive, and 0 elsewhere: the gradient of relu.",
      []<class T>(T a, T b) noexcept { return b > 0 ? a : T{0}; },
      [](Gradient& b) {
        set_unbroadcast(b, 0, [&] { return apply("relu_grad", {b.grad(), b.arg(1)}); });
      }));
  registry.add(activation(
      "leaky_relu", "x if it is positive, else alpha * x.",
      {{"alpha", AttributeKind::kFloat, 0.01}},
      [](auto x, auto alpha, auto) { return x > 0 ? x : alpha * x; },
      [](Gradient& b) {
        b.set(0, apply("where", {b.arg() > 0, b.grad(), b.grad() * b.attrs().real("alpha")}));
      }));
  registry.add(activation(
      "elu", "x if it is positive, else alpha * (exp(x) - 1).",
      {{"alpha", AttributeKind::kFloat, 1}},
      []<class T>(T x, T alpha, T) {
        return max_or_nan<T>(x, 0) + alpha * min_or_nan<T>(std::expm1(x), 0);
      },
      [](Gradient& b) {
        chain(b, apply("where", {b.arg() > 0, 1, b.result() + b.attrs().real("alpha")}));
      }));
  registry.add(activation(
      "hard_sigmoid", "alpha * x + beta, clipped to [0, 1].",
      {{"alpha", AttributeKind::kFloat, 0.2}, {"beta", AttributeKind::kFloat, 0.5}},
      [](auto x, auto alpha, auto beta) { return between_0_and_1(alpha * x + beta); },
      [](Gradient& b) {
        const Var above = b.result() > 0;
        const Var sloped = above && b.result() < 1;
        b.set(0, zero_unless(sloped, b.grad() * b.attrs().real("alpha")));
      }));
  registry.add(unary_kernel<Role::kFloat>(
      "hard_swish", "x * clip(x / 6 + 0.5, 0, 1).",
      []<class T>(T x) noexcept { return x * between_0_and_1(x / 6 + T{0.5}); },
      [](Gradient& b) { chain(b, hard_swish_slope(b.arg())); }));
}

constexpr double kGeluScale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kGeluCubic = 0.044715;

bool approximates_gelu(const CheckedAttributes& attrs) {
  return chosen(attrs, "approximate", {"none", "tanh"}) == 1;
}

// gelu(x) is x * (1 + step(x)) / 2.
void gelu_gradient(Gradient& b) {
  const Var x = b.arg();
  const Var square = x * x;
  const bool approximate = approximates_gelu(b.attrs());
  const Var step = approximate ? apply("tanh", {(square * kGeluCubic + 1) * x * kGeluScale})
                               : apply("erf", {x * (std::numbers::sqrt2 / 2)});
  const Var bell = approximate ? 1 - step * step : apply("exp", {square * -0.5});
  const Var slope = approximate ? bell * (square * (3 * kGeluCubic) + 1) : bell;
  chain(b, (slope * kGeluScale * x + step + 1) * 0.5);
}

Kernel gelu_kernel() {
  const RowLoops exact = row_loops<Role::kFloat, 1>([]<class T>(T x) noexcept {
    return x / 2 * (1 + error_function(x * static_cast<T>(std::numbers::sqrt2 / 2)));
  });
  const RowLoops approximate = row_loops<Role::kFloat, 1>([]<class T>(T x) noexcept {
    const T cubic = x + static_cast<T>(kGeluCubic) * x * x * x;
    return x / 2 * (1 + std::tanh(static_cast<T>(kGeluScale) * cubic));
  });
  Kernel kernel{
      .name = "gelu",
      .doc =
          "x times the standard normal cumulative distribution function at x. `approximate` is "
          "\"none\" or \"tanh\".",
      .args = {{"x", Role::kFloat}},
      .attrs = {{"approximate", AttributeKind::kString, "none"}},
      .infer =
          [](const InferContext& context) {
            approximates_gelu(context.attrs);
            return context.args;
          },
      .gradient = gelu_gradient,
  };
  return with_loops(std::move(kernel),
                    [exact, approximate](DType dtype, const CheckedAttributes& attrs) {
                      return (approximates_gelu(attrs) ? approximate : exact)[dtype];
                    });
}

void add_smooth_activation_kernels(Registry& registry) {
  registry.add(unary_kernel<Role::kFloat>(
      "tanh", "The hyperbolic tangent.", [](auto x) noexcept { return std::tanh(x); },
      [](Gradient& b) { chain(b, 1 - b.result() * b.result()); }));
  registry.add(unary_kernel<Role::kFloat>(
      "sigmoid", "1 / (1 + exp(-x)).", [](auto x) noexcept { return 1 / (1 + std::exp(-x)); },
      [](Gradient& b) { chain(b, b.result() * (1 - b.result())); }));
  registry.add(unary_kernel<Role::kFloat>(
      "softplus", "log(1 + exp(x)), without overflow.",
      []<class T>(T x) noexcept {
        return max_or_nan<T>(x, 0) + std::log1p(std::exp(-std::abs(x)));
      },
      [](Gradient& b) { chain(b, apply("sigmoid", {b.arg()})); }));
  registry.add(gelu_kernel());
}

}  // namespace

void add_function_kernels(Registry& registry) {
  add_exponential_kernels(registry);
  add_rounding_kernels(registry);
  add_rectifier_kernels(registry);
  add_smooth_activation_kernels(registry);
}

}  // namespace sluice
