// Makes a kernel from a function of single elements. Only the innermost loop is compiled for each
// function and dtype; broadcasting, reuse of buffers and splitting over workers are shared.
#pragma once

#include <array>
#include <string>
#include <type_traits>
#include <utility>

#include "kernels/context.h"
#include "kernels/math/element_loop.h"
#include "kernels/math/vectorize.h"
#include "kernels/shape/walk.h"
#include "tensor/dtype.h"

namespace sluice {

// Sets the kernel's result by running `loop` over all its arguments, broadcast.
void map_elements(KernelContext& context, const ElementLoop& loop);

// Completes a kernel with its traits and, unless it has one, its computation.
Kernel with_loops(Kernel kernel, std::function<ElementLoop(DType, const CheckedAttributes&)> loop);

// The shape to which all arguments broadcast, with the last argument's dtype or with BOOL.
std::vector<Type> infer_broadcast(const InferContext& context);
std::vector<Type> infer_predicate(const InferContext& context);

namespace elementwise {

// Loops treat BOOL as bytes, which compilers vectorize more readily.
template <class T>
using Stored = std::conditional_t<std::is_same_v<T, bool>, uint8_t, T>;

template <class T, bool kRepeated>
struct Source {
  explicit Source(const void* data) : data(static_cast<const T*>(data)) {}
  const T& operator[](int64_t i) const { return data[i]; }
  const T* data;
};

template <class T>
struct Source<T, true> {
  explicit Source(const void* data) : value(*static_cast<const T*>(data)) {}
  const T& operator[](int64_t) const { return value; }
  T value;
};

template <class Op, class Out, class... Sources>
// NOLINTNEXTLINE(performance-unnecessary-value-param): by value, they cannot alias the output.
void run(const Op op, Out* out, int64_t count, const Sources... in) {
  // An exception must not leave a simd loop.
  if constexpr (std::is_nothrow_invocable_v<Op, decltype(in[0])...>) {
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) out[i] = op(in[i]...);
  } else {
    for (int64_t i = 0; i < count; ++i) out[i] = op(in[i]...);
  }
}

template <class Op>
Op make_op(const Coefficients& coefficients) {
  if constexpr (std::is_constructible_v<Op, Coefficients>) return Op(coefficients);
  return Op{};
}

template <class Op, class T, size_t kArity>
double on_reals(double first, [[maybe_unused]] double last, const Coefficients& coefficients) {
  if constexpr (kArity == 1) {
    return make_op<Op>(coefficients)(static_cast<T>(first));
  } else {
    return make_op<Op>(coefficients)(static_cast<T>(first), static_cast<T>(last));
  }
}

// Tries each value of `row.repeated` in turn, so that every loop knows its strides when compiled.
template <class Op, unsigned kRepeated, class... In>
void loop(const ElementRow& row) {
  if constexpr (kRepeated + 2 < 1U << sizeof...(In)) {
    if (row.repeated != kRepeated) return loop<Op, kRepeated + 1, In...>(row);
  }
  using Out = Stored<std::invoke_result_t<Op, In...>>;
  const Op op = make_op<Op>(row.coefficients);
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    run(op, static_cast<Out*>(row.out), row.count, Source < In,
        (kRepeated >> kIndex & 1) != 0 > (row.in[kIndex])...);
  }(std::index_sequence_for<In...>());
}

}  // namespace elementwise

// The loop that applies `Op` to operands of these types. It is vectorized if `Op` is noexcept.
template <class Op, class... In>
ElementLoop row_loop() {
  constexpr bool kMayThrow = !std::is_nothrow_invocable_v<Op, In...>;
  constexpr bool kHot = (std::is_same_v<In, float> || ...) && !kMayThrow;
  using Out = std::invoke_result_t<Op, In...>;
  ElementLoop loop{vectorized_if<kHot, &elementwise::loop<Op, 0, elementwise::Stored<In>...>>(),
                   kDTypeOf<Out>, kMayThrow};
  if constexpr (std::floating_point<Out> && (std::is_same_v<In, Out> && ...)) {
    // Compiled for the same instruction set as the loop, since fused multiply-add changes the
    // rounding.
    loop.on_reals = vectorized_if<kHot, &elementwise::on_reals<Op, Out, sizeof...(In)>>();
  }
  return loop;
}

// A loop for each dtype that a kernel takes.
class RowLoops {
 public:
  ElementLoop& operator[](DType dtype) { return loops_[index_of(dtype)]; }
  const ElementLoop& operator[](DType dtype) const { return loops_[index_of(dtype)]; }

 private:
  std::array<ElementLoop, kDTypes.size()> loops_;
};

// Whether a kernel's computation can receive the dtype in an argument with this role.
template <Role kRole>
constexpr bool meets(DType dtype) {
  if (kRole == Role::kBool) return dtype == DType::kBool;
  if (kRole == Role::kFloat) return is_wide_float(dtype);
  return kRole != Role::kNumber || is_wide_number(dtype);
}

// The loops of `Op`, which takes `kArity` operands of any one dtype that `kRole` admits.
template <Role kRole, int kArity, class Op>
RowLoops row_loops(Op /*op*/) {
  RowLoops loops;
  for (const DType dtype : kDTypes) {
    if (!meets<kRole>(dtype)) continue;
    loops[dtype] = visit_if<meets<kRole>>(dtype, []<class T>() {
      if constexpr (kArity == 1) {
        return row_loop<Op, T>();
      } else {
        return row_loop<Op, T, T>();
      }
    });
  }
  return loops;
}

using GradientRule = void (*)(Gradient&);

// A kernel of the argument x, or of a and b. If it has the attributes "alpha" and "beta", they are
// passed to an `Op` that is constructible from Coefficients.
Kernel elementwise_kernel(const char* name, const char* doc, Role role, int arity,
                          const RowLoops& loops, bool gives_bool, GradientRule gradient);

template <Role kRole, class Op>
Kernel unary_kernel(const char* name, const char* doc, Op op, GradientRule gradient = nullptr) {
  return elementwise_kernel(name, doc, kRole, 1, row_loops<kRole, 1>(op),
                            std::is_same_v<std::invoke_result_t<Op, float>, bool>, gradient);
}

template <Role kRole, class Op>
Kernel binary_kernel(const char* name, const char* doc, Op op, GradientRule gradient = nullptr) {
  return elementwise_kernel(name, doc, kRole, 2, row_loops<kRole, 2>(op),
                            std::is_same_v<std::invoke_result_t<Op, float, float>, bool>, gradient);
}

}  // namespace sluice
