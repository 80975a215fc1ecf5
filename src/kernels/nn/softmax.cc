#include "kernels/nn/softmax.h"

#include <algorithm>
#include <cmath>

#include "kernels/nn/common.h"
#include "kernels/nn/fused.h"
#include "kernels/nn/softmax_rows.h"

namespace sluice::dense {
namespace {

constexpr double kWorkOfSoftmax = 4;  // For each element.

// Wide enough that rows which are far apart, and compete for the cache, are still read quickly.
constexpr int64_t kSoftmaxColumns = 256;

// Along an axis that is not the last: each of `width` columns has a softmax of its own, over `size`
// elements that are `step` apart.
template <class L, class T>
void softmax_columns(const T* x, int64_t size, int64_t step, int64_t width, bool log, T* out) {
  typename L::Vector tops[kSoftmaxColumns / L::kLanes], sums[kSoftmaxColumns / L::kLanes], v;
  const auto for_all = [&](const auto& body) {
    for (int64_t row = 0; row < size * step; row += step) {
      for_vectors<L>(width, [&](int64_t i, int64_t count) { body(row + i, count, i / L::kLanes); });
    }
  };
  for_vectors<L>(width, [&](int64_t i, int64_t count) {
    L::load(tops[i / L::kLanes], x + i, count);
    sums[i / L::kLanes] = typename L::Vector{};
  });
  for_all([&](int64_t at, int64_t count, int64_t n) {
    L::load(v, x + at, count);
    tops[n] = v > tops[n] ? v : tops[n];
  });
  for_all([&](int64_t at, int64_t count, int64_t n) {
    L::load(v, x + at, count);
    v -= tops[n];
    if (log) L::store(out + at, v, count);
    L::exp_of_negative(v);
    if (!log) L::store(out + at, v, count);
    sums[n] += v;
  });
  for_vectors<L>(width, [&](int64_t i, int64_t count) {
    T own[L::kLanes];
    L::store(own, sums[i / L::kLanes], L::kLanes);
    for (int64_t j = 0; j < count; ++j) own[j] = log ? std::log(own[j]) : 1 / own[j];
    L::load(sums[i / L::kLanes], own, L::kLanes);
  });
  for_all([&](int64_t at, int64_t count, int64_t n) {
    L::load(v, out + at, count);
    v = log ? v - sums[n] : v * sums[n];
    L::store(out + at, v, count);
  });
}

constexpr int64_t kShortRow = 12;

// Rows that would leave most of a vector empty are temporarily transposed into columns.
template <class L, class T>
void softmax_short_rows(const T* x, int64_t rows, int64_t size, bool log, T* out) {
  constexpr int64_t kRows = 64;
  T turned[kShortRow * kRows];
  for (int64_t first = 0; first < rows; first += kRows) {
    const int64_t count = std::min(kRows, rows - first);
    for (int64_t j = 0; j < size; ++j) {
      for (int64_t i = 0; i < count; ++i) turned[j * kRows + i] = x[(first + i) * size + j];
    }
    softmax_columns<L>(turned, size, kRows, count, log, turned);
    for (int64_t j = 0; j < size; ++j) {
      for (int64_t i = 0; i < count; ++i) out[(first + i) * size + j] = turned[j * kRows + i];
    }
  }
}

template <class T>
void softmax_along(KernelHost& host, const AroundAxis& around, const T* x, bool log, T* out) {
  const int64_t size = around.size, inner = around.inner, groups = ceil_div(inner, kSoftmaxColumns);
  const double work = kWorkOfSoftmax * static_cast<double>(size * std::min(inner, kSoftmaxColumns));
  run_ranges(host, around.outer * groups, work, [&](int64_t begin, int64_t end) {
    const FlushDenormals flush;
    with_lanes<T>([=]<class L>() {
      if (inner == 1 && size <= kShortRow) {
        return softmax_short_rows<L>(x + begin * size, end - begin, size, log, out + begin * size);
      }
      for (int64_t n = begin; n < end; ++n) {
        if (inner == 1) {
          softmax_row<L>(x + n * size, size, log, out + n * size);
          continue;
        }
        const int64_t column = n % groups * kSoftmaxColumns,
                      first = n / groups * size * inner + column;
        softmax_columns<L>(x + first, size, inner, std::min(kSoftmaxColumns, inner - column), log,
                           out + first);
      }
    });
  });
}

void compute_softmax_gradient(KernelContext& c) {
  const Shape shape = c.arg(0).shape();
  if (shape != c.arg(1).shape() || shape.count() == 0) return;
  const int64_t size = shape[shape.rank() - 1];
  const float *grad = elements<float>(c.arg(0)), *y = elements<float>(c.arg(1));
  Tensor result = is_exclusive(c.arg(0)) ? c.arg(0) : c.allocate(DType::kFloat32, shape);
  float* out = writable_elements<float>(result);
  run_ranges(c.host(), shape.count() / size, 2 * static_cast<double>(size),
             [&](int64_t begin, int64_t end) {
               const FlushDenormals flush;
               with_lanes<float>([=]<class L>() {
                 for (int64_t at = begin * size; at < end * size; at += size) {
                   softmax_gradient_row<L>(grad + at, y + at, size, 1.F, out + at);
                 }
               });
             });
  c.set(0, std::move(result));
}

Kernel softmax_kernel(const char* name, const char* doc, bool log) {
  return {
      .name = name,
      .doc = doc,
      .args = {{"x", Role::kFloat}},
      .attrs = {{"axis", AttributeKind::kInt, -1}},
      .infer =
          [](const InferContext& c) {
            checked_axis(c.attrs.integer("axis"), c.args[0].shape().rank());
            return c.args;
          },
      .compute =
          [log](KernelContext& c) {
            c.set(0, softmax_of_arg(c, 0, c.attrs().integer("axis"), log));
          },
      .gradient =
          [log](Gradient& b) {
            const auto sum = [&](const Var& x) {
              return apply("reduce_sum", {x},
                           {{"axes", b.attrs().integer("axis")}, {"keepdims", 1}});
            };
            b.set(0, log ? b.grad() - apply("exp", {b.result()}) * sum(b.grad())
                         : b.result() * (b.grad() - sum(b.grad() * b.result())));
          },
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  };
}

}  // namespace

Tensor softmax_of_arg(KernelContext& c, int arg, int64_t axis, bool log) {
  const Tensor x = c.take(arg).tensor();
  Tensor y = is_exclusive(x) ? x : c.allocate(x.dtype(), x.shape());
  const AroundAxis around(x.shape(), checked_axis(axis, x.shape().rank()));
  if (x.count() == 0) return y;
  visit_float(x.dtype(), [&]<class T>() {
    softmax_along(c.host(), around, elements<T>(x), log, writable_elements<T>(y));
  });
  return y;
}

std::shared_ptr<const Kernel> softmax_gradient_kernel() {
  static const auto kKernel = std::make_shared<const Kernel>(Kernel{
      .name = "softmax_gradient",
      .args = {{"grad", Role::kFloat}, {"y", Role::kFloat}},
      .infer = [](const InferContext& c) -> std::vector<Type> {
        return {{DType::kFloat32, broadcast(c.args[0].shape(), c.args[1].shape())}};
      },
      .compute = compute_softmax_gradient,
      .effects = Effects::kNone,
  });
  return kKernel;
}

void add_softmax_kernels(Registry& registry) {
  registry.add(softmax_kernel("softmax", "exp(x), scaled to sum to 1 along the axis.", false));
  registry.add(softmax_kernel("log_softmax", "The logarithm of softmax, without overflow.", true));
}

}  // namespace sluice::dense
