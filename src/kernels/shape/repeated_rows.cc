#include "kernels/shape/repeated_rows.h"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "kernels/shape/axes.h"
#include "kernels/shape/copy.h"
#include "kernels/shape/scatter.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

int64_t row_width(const Shape& shape) { return shape[shape.rank() - 1]; }

Shape with_row_width(const Shape& shape, int64_t width) {
  return splice(shape, shape.rank() - 1, shape.rank(), {width});
}

void find_distinct_indices(KernelContext& context) {
  const Tensor indices = as_int64(context.arg(0));
  const int64_t count = indices.count();
  Tensor groups = context.allocate(DType::kInt64, {count});
  int64_t* group = writable_elements<int64_t>(groups);
  std::vector<int64_t> firsts;
  std::unordered_map<int64_t, int64_t> seen;
  // With more distinct rows than this, moving them costs more than the products that it saves.
  const int64_t most = count - count / 4;
  for (int64_t i = 0; i < count && std::ssize(firsts) <= most; ++i) {
    const auto [entry, is_new] = seen.try_emplace(elements<int64_t>(indices)[i], firsts.size());
    if (is_new) firsts.push_back(i);
    group[i] = entry->second;
  }
  if (std::ssize(firsts) > most) {
    std::iota(group, group + count, 0);
    firsts.assign(group, group + count);
  }
  context.set(0, Tensor({std::ssize(firsts)}, firsts));
  context.set(1, std::move(groups));
}

// Gathers the rows of the first argument that the second argument indexes.
void pick_rows(KernelContext& context, const Shape& shape) {
  const Tensor &x = context.arg(0), &picks = context.arg(1);
  if (shape.count() == x.count()) return context.set(0, view(context.take(0).tensor(), shape));
  Tensor result = context.allocate(x.dtype(), shape);
  const int64_t width = row_width(shape);
  visit_float(x.dtype(), [&]<class T>() {
    T* out = writable_elements<T>(result);
    for_ranges(context.host(), picks.count(), width, [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) {
        std::copy_n(elements<T>(x) + elements<int64_t>(picks)[i] * width, width, out + i * width);
      }
    });
  });
  context.set(0, std::move(result));
}

// Adds each row of the first argument to the result's row that the second argument indexes.
void add_rows_at(KernelContext& context, const Shape& shape) {
  const Tensor &x = context.arg(0), &places = context.arg(1);
  if (shape.count() == x.count()) return context.set(0, view(context.take(0).tensor(), shape));
  Tensor result = zeroed(context, x.dtype(), shape);
  const int64_t width = row_width(shape);
  visit_float(x.dtype(), [&]<class T>() {
    T* out = writable_elements<T>(result);
    // Work is split by columns, so the order of each sum is deterministic.
    constexpr int64_t kColumns = 512;
    const auto add_columns = [&](int64_t first, int64_t last) {
      const int64_t column = first * kColumns, count = std::min(width, last * kColumns) - column;
      for (int64_t i = 0; i < places.count(); ++i) {
        scatter_stretch(Scatter::kAdd, elements<T>(x) + i * width + column, count,
                        out + elements<int64_t>(places)[i] * width + column);
      }
    };
    for_ranges(context.host(), (width + kColumns - 1) / kColumns, places.count() * kColumns,
               add_columns);
  });
  context.set(0, std::move(result));
}

// `shape` takes the shapes of the first argument and of the last.
std::shared_ptr<const Kernel> rows_kernel(const char* name,
                                          Shape (*shape)(const Shape&, const Shape&),
                                          void (*compute)(KernelContext&, const Shape&)) {
  return std::make_shared<const Kernel>(Kernel{
      .name = name,
      .args = {{"x", Role::kFloat},
               {"rows", Role::kIntegers},
               {"like", Role::kTensor, Count::kOptional}},
      .infer = [shape](const InferContext& context) -> std::vector<Type> {
        const Type& x = context.args[0];
        return {Type(x.dtype(), shape(x.shape(), context.args.back().shape()))};
      },
      .compute =
          [shape, compute](KernelContext& context) {
            compute(context,
                    shape(context.arg(0).shape(), context.arg(context.arg_count() - 1).shape()));
          },
      .effects = Effects::kNone,
  });
}

Shape one_row_for_each(const Shape& x, const Shape& firsts) { return {firsts[0], row_width(x)}; }

Shape rows_shaped_as(const Shape& rows, const Shape& like) {
  return with_row_width(like, row_width(rows));
}

}  // namespace

std::shared_ptr<const Kernel> distinct_indices_kernel() {
  return std::make_shared<const Kernel>(Kernel{
      .name = "distinct_indices",
      .args = {{"indices", Role::kIntegers}},
      .infer = [](const InferContext&) { return std::vector(2, Type(DType::kInt64, {-1})); },
      .compute = find_distinct_indices,
      .effects = Effects::kNone,
  });
}

std::shared_ptr<const Kernel> check_rows_kernel() {
  return std::make_shared<const Kernel>(Kernel{
      .name = "check_rows",
      .args = {{"grad", Role::kFloat}, {"x", Role::kFloat}, {"w", Role::kFloat}},
      .infer = [](const InferContext&) { return std::vector{Type(DType::kBool)}; },
      .compute =
          [](KernelContext& context) {
            const Shape fitting = with_row_width(context.arg(1).shape(), context.arg(2).shape()[0]);
            if (context.arg(0).shape() == fitting) context.set(0, true);
          },
      .effects = Effects::kNone,
  });
}

std::shared_ptr<const Kernel> first_rows_kernel() {
  return rows_kernel("first_rows", one_row_for_each, pick_rows);
}

std::shared_ptr<const Kernel> repeat_rows_kernel() {
  return rows_kernel("repeat_rows", rows_shaped_as, pick_rows);
}

std::shared_ptr<const Kernel> sum_rows_kernel() {
  return rows_kernel("sum_rows", one_row_for_each, add_rows_at);
}

std::shared_ptr<const Kernel> place_rows_kernel() {
  return rows_kernel("place_rows", rows_shaped_as, add_rows_at);
}

}  // namespace sluice
