#include "kernels/nn/common.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include <algorithm>

#include "base/text.h"
#include "kernels/choice.h"

namespace sluice::dense {

std::vector<Shape> shapes_of(const InferContext& context) {
  std::vector<Shape> shapes(context.args.size());
  std::ranges::transform(context.args, shapes.begin(), &Type::shape);
  return shapes;
}

std::vector<Shape> shapes_of(const KernelContext& context) {
  std::vector<Shape> shapes(context.arg_count());
  for (int i = 0; i < context.arg_count(); ++i) shapes[i] = context.arg(i).shape();
  return shapes;
}

void expect_shape(std::string_view name, const Shape& actual, const Shape& expected) {
  if (!std::ranges::equal(actual, expected, sizes_match)) {
    fail("{} has the shape {}, but must have {}", name, to_string(actual), to_string(expected));
  }
}

DType fusable_float(const InferContext& context) {
  const DType dtype = context.args[0].dtype();
  if (is_narrow(dtype)) fail("{} is not fused", to_string(dtype));
  return dtype;
}

std::function<void(KernelContext&)> on_floats(Compute float32, Compute float64, int arg) {
  return [=](KernelContext& c) { (c.arg(arg).dtype() == DType::kFloat32 ? float32 : float64)(c); };
}

AttributeSpec activation_attribute() { return {"activation", AttributeKind::kString, "none"}; }

Activation activation_of(const CheckedAttributes& attrs) {
  return static_cast<Activation>(chosen(attrs, "activation", {"none", "relu", "hard_swish"}));
}

bool fuses_relu(const CheckedAttributes& attrs) {
  const std::string& name = attrs.text("activation");
  if (name != "none" && name != "relu") {
    fail(R"(the activation must be "none" or "relu", not {})", quote(name));
  }
  return name == "relu";
}

Tensor before_relu(KernelContext& context, int grad, int y) {
  const Tensor given = context.take(grad).tensor();
  Tensor masked = is_exclusive(given) ? given : context.allocate(given.dtype(), given.shape());
  visit_float(given.dtype(), [&]<class T>() {
    const T *from = elements<T>(given), *result = elements<T>(context.arg(y));
    T* to = writable_elements<T>(masked);
    // Denormal numbers are not flushed here, since relu_grad counts them as positive.
    run_ranges(context.host(), given.count(), 1, [&](int64_t begin, int64_t end) {
      with_vectors<T>([=] {
#pragma omp simd
        for (int64_t i = begin; i < end; ++i) {
          const T value = from[i];
          to[i] = result[i] > 0 ? value : 0;
        }
      });
    });
  });
  return masked;
}

Wanted::Wanted(const CheckedAttributes& attrs, int count) {
  int64_t least = 0;
  for (const int64_t arg : attrs.integers("of")) {
    if (arg < least || arg >= count) fail(R"("of" must ascend, from 0 to at most {})", count - 1);
    bits_ |= 1U << arg;
    least = arg + 1;
  }
}

AttributeSpec Wanted::attribute() {
  return {.name = "of", .kind = AttributeKind::kInts, .required = true};
}

std::vector<Type> Wanted::types(DType dtype, const std::vector<Shape>& shapes) const {
  std::vector<Type> types;
  for (int arg = 0; arg < std::ssize(shapes); ++arg) {
    if ((*this)[arg]) types.emplace_back(dtype, shapes[arg]);
  }
  return types;
}

void Wanted::set(KernelContext& context, std::vector<Tensor> gradients) const {
  for (int arg = 0, out = 0; arg < std::ssize(gradients); ++arg) {
    if ((*this)[arg]) context.set(out++, std::move(gradients[arg]));
  }
}

void emit_gradients(Gradient& backward, std::string_view kernel, const std::vector<Operand>& args,
                    Attributes attributes) {
  std::vector<int64_t> of;
  for (int arg = 0; arg < backward.arg_count(); ++arg) {
    if (backward.needs(arg)) of.push_back(arg);
  }
  if (of.empty()) return;
  attributes["of"] = of;
  const std::vector<Var> gradients = apply_all(kernel, args, attributes);
  for (size_t i = 0; i < of.size(); ++i) backward.set(static_cast<int>(of[i]), gradients[i]);
}

std::vector<Var> gradients_of_wanted(Gradient& backward, const std::vector<Var>& args) {
  const Wanted wanted(backward.attrs(), static_cast<int>(args.size()));
  std::vector<Var> gradients;
  for (int arg = 0, out = 0; arg < std::ssize(args); ++arg) {
    gradients.push_back(wanted[arg] ? backward.grad(out++) : apply("expand_like", {0, args[arg]}));
  }
  return gradients;
}

#if defined(__x86_64__)
FlushDenormals::FlushDenormals(bool flush) : before_(_mm_getcsr()) {
  constexpr unsigned kDenormalsAreZero = 0x40;
  constexpr unsigned kBoth = _MM_FLUSH_ZERO_ON | kDenormalsAreZero;
  _mm_setcsr(flush ? before_ | kBoth : before_ & ~kBoth);
}
FlushDenormals::~FlushDenormals() { _mm_setcsr(before_); }
#else
FlushDenormals::FlushDenormals(bool /*flush*/) {}
FlushDenormals::~FlushDenormals() = default;
#endif

}  // namespace sluice::dense
