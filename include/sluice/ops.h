// Builder functions for the general kernels; docs/tensor-ops.md lists them. Each needs at least one
// operand that is a Var, emits ops on that Var's builder, and throws InvalidProgram with the
// caller's line if the operands do not fit. Operands broadcast as in NumPy, and a negative axis or
// index counts from the end.
//
// Here and in the other headers, a function that came after release 1.0 takes its first tensor as
// an Operand. If your code has a function of the same name that takes a Var, overload resolution
// therefore still picks yours.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sluice/var.h"

#pragma GCC visibility push(default)
namespace sluice {

// Elementwise.

/// Integers wrap; a float truncates and saturates, and NaN gives 0. As BOOL, every value but 0 is
/// true, including NaN.
Var cast(const Var& x, DType to, Origin origin = {});
template <Element T>
Var cast(const Var& x, Origin origin = {}) {
  return cast(x, kDTypeOf<T>, origin);
}

Var abs(const Var& x, Origin origin = {});
Var sign(const Var& x, Origin origin = {});
Var floor(const Var& x, Origin origin = {});
Var ceil(const Var& x, Origin origin = {});
/// Halves go to the even neighbour.
Var round(const Var& x, Origin origin = {});
Var exp(const Var& x, Origin origin = {});
Var log(const Var& x, Origin origin = {});
Var sqrt(const Var& x, Origin origin = {});
Var reciprocal(const Operand& x);
Var sin(const Var& x, Origin origin = {});
Var cos(const Var& x, Origin origin = {});
Var erf(const Var& x, Origin origin = {});
Var is_nan(const Var& x, Origin origin = {});
Var is_inf(const Var& x, Origin origin = {});
Var pow(const Var& base, const Operand& exponent);
Var pow(double base, const Var& exponent, Origin origin = {});
Var minimum(const Operand& a, const Operand& b);
Var maximum(const Operand& a, const Operand& b);
/// The bounds are scalars.
Var clip(const Var& x, const Operand& low, const Operand& high);
Var where(const Var& condition, const Operand& if_true, const Operand& if_false);

// Activations, with PyTorch's defaults.

Var relu(const Var& x, Origin origin = {});
Var leaky_relu(const Var& x, double slope = 0.01, Origin origin = {});
Var elu(const Var& x, double alpha = 1, Origin origin = {});
Var gelu(const Var& x, Origin origin = {});
/// By the approximation that GPT-2 uses.
Var gelu_tanh(const Operand& x);
Var tanh(const Var& x, Origin origin = {});
Var sigmoid(const Var& x, Origin origin = {});
Var silu(const Var& x, Origin origin = {});
Var softplus(const Var& x, Origin origin = {});
Var hard_sigmoid(const Var& x, Origin origin = {});
Var hard_swish(const Var& x, Origin origin = {});

// Matrices.

/// As NumPy's: of vectors, matrices, and stacks of matrices that broadcast.
Var matmul(const Operand& a, const Operand& b);
/// Zeroes what is above, or below, a diagonal of the last two axes. The main diagonal is 0, and
/// those above it are positive.
Var tril(const Operand& x, const Operand& diagonal = 0);
Var triu(const Operand& x, const Operand& diagonal = 0);

// Reductions and searches.

struct ReduceOptions {
  /// Empty means all axes.
  std::vector<int64_t> axes;
  /// Leaves each reduced axis with a size of 1.
  bool keepdims = false;
};

Var reduce_sum(const Var& x, const ReduceOptions& options = {}, Origin origin = {});
Var reduce_mean(const Var& x, const ReduceOptions& options = {}, Origin origin = {});
Var reduce_prod(const Var& x, const ReduceOptions& options = {}, Origin origin = {});
/// Of BOOL, whether any is true.
Var reduce_max(const Var& x, const ReduceOptions& options = {}, Origin origin = {});
/// Of BOOL, whether all are true.
Var reduce_min(const Var& x, const ReduceOptions& options = {}, Origin origin = {});
/// INT64 indices, without that axis.
Var arg_max(const Var& x, int axis = -1, Origin origin = {});
Var arg_min(const Var& x, int axis = -1, Origin origin = {});
/// The k greatest elements along the axis, in order, and their INT64 indices.
std::pair<Var, Var> top_k(const Var& x, const Operand& k, int axis = -1);
/// INT64 indices: a row for each axis, and a column for each element that is not zero.
Var non_zero(const Var& x, Origin origin = {});

/// Inclusive running sums along the axis.
Var cumsum(const Operand& x, int axis);

struct SortOptions {
  int axis = -1;
  bool descending = false;
};
/// Equal elements keep their order, and NaN comes last.
Var sort(const Operand& x, const SortOptions& options = {});
/// The INT64 indices that sort() takes its elements from.
Var arg_sort(const Operand& x, const SortOptions& options = {});

// Shapes. Sizes are integer scalars.

/// An INT64 vector.
Var shape(const Var& x, Origin origin = {});
/// The size of one axis, or else the number of elements.
Var size(const Var& x, std::optional<int> axis = {}, Origin origin = {});
/// One size may be -1, and is then inferred.
Var reshape(const Var& x, const std::vector<Operand>& sizes, Origin origin = {});
/// A matrix, whose rows are the axes before `axis`.
Var flatten(const Var& x, int axis = 1, Origin origin = {});
Var squeeze(const Var& x, int axis, Origin origin = {});
Var unsqueeze(const Var& x, int axis, Origin origin = {});
Var expand(const Var& x, const std::vector<Operand>& sizes, Origin origin = {});
/// Repeats x. `copies` has the number of repeats for each of its last axes.
Var tile(const Operand& x, const std::vector<Operand>& copies);
/// Reverses one axis.
Var flip(const Operand& x, int axis);
/// Axis i of the result is axis order[i] of x. Without an order, the axes are reversed.
Var transpose(const Var& x, const std::vector<int64_t>& order = {}, Origin origin = {});
Var concat(const std::vector<Var>& parts, int axis = 0, Origin origin = {});
/// Joins along a new axis.
Var stack(const std::vector<Var>& parts, int axis = 0, Origin origin = {});
std::vector<Var> split(const Var& x, const std::vector<Operand>& sizes, int axis = 0,
                       Origin origin = {});
/// Python's x[start:end:step] on one axis.
Var slice(const Var& x, int axis, const Operand& start, const Operand& end, int64_t step = 1);

struct PadOptions {
  /// "constant", which adds `value`, or "reflect", "edge" or "wrap".
  std::string mode = "constant";
  Operand value = 0;
};
/// Pads one axis; a negative number removes elements.
Var pad(const Var& x, int axis, const Operand& before, const Operand& after,
        const PadOptions& options = {});

// Indices.

/// Takes the slices of `data` along the axis that `indices` name, as NumPy's take.
Var gather(const Var& data, const Operand& indices, int axis = 0);
/// As PyTorch's gather: one element for each index.
Var gather_elements(const Var& data, const Var& indices, int axis, Origin origin = {});

struct ScatterOptions {
  int axis = 0;
  /// "none", where the last write wins, or "add", "mul", "max" or "min".
  std::string reduction = "none";
};
/// `data` with `updates` in the places that gather() or gather_elements() would read.
Var scatter(const Var& data, const Operand& indices, const Operand& updates,
            const ScatterOptions& options = {});
Var scatter_elements(const Var& data, const Var& indices, const Var& updates,
                     const ScatterOptions& options = {}, Origin origin = {});
Var one_hot(const Var& indices, const Operand& depth, DType dtype = DType::kFloat32);
/// An INT64 in [0, buckets) for each integer or string, the same in every run and release.
Var hash_bucket(const Var& x, const Operand& buckets);

// New tensors.

/// A number as `value` gives INT64, FLOAT32 or BOOL.
Var fill(Builder& builder, const Operand& value, const std::vector<Operand>& sizes);
Var zeros_like(const Var& x, Origin origin = {});
Var ones_like(const Operand& x);
Var range(Builder& builder, const Operand& start, const Operand& limit, const Operand& step = 1);

// Random tensors depend on the run's seed, the op, and integer `keys` such as an epoch and a
// sample's number. Without keys they take Builder::random_keys(), and so differ in each iteration
// of the enclosing loops.

struct UniformOptions {
  double low = 0;
  /// Excluded.
  double high = 1;
  /// Any float or integer dtype.
  DType dtype = DType::kFloat32;
  std::vector<Operand> keys;
};
struct NormalOptions {
  double mean = 0;
  double deviation = 1;
  DType dtype = DType::kFloat32;
  std::vector<Operand> keys;
};

Var random_uniform(Builder& builder, const std::vector<Operand>& sizes,
                   const UniformOptions& options = {}, Origin origin = {});
Var random_normal(Builder& builder, const std::vector<Operand>& sizes,
                  const NormalOptions& options = {}, Origin origin = {});
/// Draws an INT64 class for each vector of unnormalized log-probabilities along the last axis.
Var random_categorical(const Var& logits, const std::vector<Operand>& keys = {},
                       Origin origin = {});
Var random_permutation(Builder& builder, const Operand& count,
                       const std::vector<Operand>& keys = {});
/// If `training`, zeroes each element with probability `ratio` and scales the rest to match.
Var dropout(const Var& x, const Operand& ratio, const Operand& training = true,
            const std::vector<Operand>& keys = {});

}  // namespace sluice
#pragma GCC visibility pop
