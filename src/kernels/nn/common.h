// What the kernels of this folder share: shape rules, vector loops and the plumbing of gradients.
#pragma once

#include <bit>
#include <span>
#include <string_view>
#include <vector>

#include "kernels/context.h"
#include "kernels/kernel.h"
#include "kernels/math/vectorize.h"
#include "kernels/nn/pieces.h"
#include "kernels/registry.h"
#include "kernels/shape/axes.h"
#include "tensor/dtype.h"

namespace sluice::dense {

// The arguments' shapes, so that one rule serves `infer` and `compute`.
using Shapes = std::span<const Shape>;
std::vector<Shape> shapes_of(const InferContext& context);
std::vector<Shape> shapes_of(const KernelContext& context);

// Throws unless the shapes are equal wherever both are known.
void expect_shape(std::string_view name, const Shape& actual, const Shape& expected);

// The dtype of a fused kernel's first argument. Throws if it is narrow: the ops that the kernel
// stands for would each round their result.
DType fusable_float(const InferContext& context);

// Dispatches to one of the two functions by the dtype of the argument `arg`.
using Compute = void (*)(KernelContext&);
std::function<void(KernelContext&)> on_floats(Compute float32, Compute float64, int arg = 0);

// Null for an optional argument that is absent.
template <class T>
const T* optional_elements(const KernelContext& context, int arg) {
  return arg < context.arg_count() ? elements<T>(context.arg(arg)) : nullptr;
}

// The attribute "activation".
enum class Activation { kNone, kRelu, kHardSwish };
AttributeSpec activation_attribute();
Activation activation_of(const CheckedAttributes& attrs);
// For kernels whose only possible activation is ReLU.
bool fuses_relu(const CheckedAttributes& attrs);
// Takes the gradient of a ReLU's result `y`, and returns that of its argument, as relu_grad does.
Tensor before_relu(KernelContext& context, int grad, int y);

// A gradient kernel has the attribute "of": the indices, ascending, of the forward kernel's
// arguments whose gradients it gives. One call shares the work that they have in common.
class Wanted {
 public:
  // `count` is how many arguments have a gradient.
  Wanted(const CheckedAttributes& attrs, int count);
  static AttributeSpec attribute();

  bool operator[](int arg) const { return (bits_ >> arg & 1) != 0; }
  // Both take one item per argument, and keep only the wanted ones.
  std::vector<Type> types(DType dtype, const std::vector<Shape>& shapes) const;
  void set(KernelContext& context, std::vector<Tensor> gradients) const;

 private:
  unsigned bits_ = 0;
};

// Emits a call of a gradient kernel, with "of" set to the arguments that need a gradient.
void emit_gradients(Gradient& backward, std::string_view kernel, const std::vector<Operand>& args,
                    Attributes attributes);

// For differentiating a gradient kernel. Returns, for each argument, the incoming gradient of the
// corresponding result, or zeros in the argument's shape if there is no such result.
std::vector<Var> gradients_of_wanted(Gradient& backward, const std::vector<Var>& args);

// Flushes denormal numbers to zero on this thread for the object's lifetime. Gradients and moments
// decay into that range, where x86 computes a hundred times more slowly. Never keep it across
// parallel_for().
class FlushDenormals {
 public:
  // Pass false to turn flushing off temporarily.
  explicit FlushDenormals(bool flush = true);
  FlushDenormals(const FlushDenormals&) = delete;
  FlushDenormals& operator=(const FlushDenormals&) = delete;
  ~FlushDenormals();

 private:
  [[maybe_unused]] unsigned before_ = 0;
};

// A branchless `?:`. GCC turns several `?:` on related conditions into branches, which prevent
// vectorization.
template <class T>
T choose(bool condition, T if_true, T if_false) {
  using Bits = std::conditional_t<sizeof(T) == 4, int32_t, int64_t>;
  const Bits mask = -static_cast<Bits>(condition);
  return std::bit_cast<T>((std::bit_cast<Bits>(if_true) & mask) |
                          (std::bit_cast<Bits>(if_false) & ~mask));
}

// NaN counts as the largest, as in PyTorch.
template <class T>
bool exceeds(T value, T best) {
  return (value > best) | (value != value);
}

// A local copy keeps the captures in registers, whatever the loop's stores might alias.
template <class Loop>
void run_copy(const Loop* loop) {
  const Loop copy = *loop;
  copy();
}

// Runs `loop`, which should capture by value, with the CPU's widest vectors if T is float.
template <class T, class Loop>
void with_vectors(const Loop& loop) {
  vectorized_if<std::same_as<T, float>, run_copy<Loop>>()(&loop);
}

// Calls body(i) for each i in [0, count), in vectors and over the workers.
template <class T, class Body>
void for_each_index(KernelHost& host, int64_t count, double work, const Body& body) {
  run_ranges(host, count, work, [&](int64_t begin, int64_t end) {
    const FlushDenormals flush;
    with_vectors<T>([=] {
#pragma omp simd
      for (int64_t i = begin; i < end; ++i) body(i);
    });
  });
}

// Adds each of `rows` rows to `sums`, on the calling thread.
template <class T>
void add_rows(const T* from, int64_t rows, int64_t width, T* sums) {
  with_vectors<T>([=] {
    int64_t row = 0;
    // Four rows at a time, since otherwise a short row would stall on the previous row's stores.
    for (; row + 4 <= rows; row += 4) {
      const T* four = from + row * width;
#pragma omp simd
      for (int64_t i = 0; i < width; ++i) {
        sums[i] += (four[i] + four[width + i]) + (four[2 * width + i] + four[3 * width + i]);
      }
    }
    for (; row < rows; ++row) {
#pragma omp simd
      for (int64_t i = 0; i < width; ++i) sums[i] += from[row * width + i];
    }
  });
}

// In place, on the calling thread.
template <class T>
void activate(T* values, int64_t count, Activation activation) {
  if (activation == Activation::kNone) return;
  with_vectors<T>([=] {
    if (activation == Activation::kRelu) {
#pragma omp simd
      for (int64_t i = 0; i < count; ++i) values[i] = values[i] < 0 ? 0 : values[i];
      return;
    }
#pragma omp simd
    for (int64_t i = 0; i < count; ++i) {
      const T gate = values[i] * (T{1} / 6) + T{0.5};
      values[i] *= choose<T>(values[i] <= -3, 0, choose<T>(values[i] >= 3, 1, gate));
    }
  });
}

// Adds `bias`, unless it is null, to each row and applies the ReLU, on the calling thread.
template <class T>
void finish_rows(T* out, int64_t rows, int64_t width, int64_t stride, const T* bias, bool relu) {
  if (bias == nullptr && !relu) return;
  with_vectors<T>([=] {
    for (T* row = out; row != out + rows * stride; row += stride) {
      if (bias != nullptr) {
#pragma omp simd
        for (int64_t i = 0; i < width; ++i) row[i] += bias[i];
      }
      if (relu) {
#pragma omp simd
        for (int64_t i = 0; i < width; ++i) row[i] = row[i] < 0 ? 0 : row[i];
      }
    }
  });
}

}  // namespace sluice::dense
