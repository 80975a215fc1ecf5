// NumPy's matmul: vectors, matrices, and stacks of matrices that broadcast.
#include <algorithm>
#include <vector>

#include "kernels/backward.h"
#include "kernels/nn/pieces.h"
#include "kernels/nn/product.h"
#include "kernels/registry.h"
#include "tensor/dtype.h"

namespace sluice::dense {
namespace {

// The size of a stack's axis, counted outward from the matrices; 1 where the shape has none.
int64_t stack_size(const Shape& shape, int axis) {
  return axis < shape.rank() - 2 ? shape[shape.rank() - 3 - axis] : 1;
}

struct MatmulShapes {
  ProductSize size;
  Shape stacked;  // The result, with the axes of size 1 that a vector operand leaves out.
  Shape result;
};

// Sizes may be unknown.
MatmulShapes matmul_shapes(const Shape& a, const Shape& b) {
  if (a.rank() == 0 || b.rank() == 0) fail("a scalar cannot be multiplied as a matrix; use mul");
  const int64_t depth = a[a.rank() - 1];
  const int64_t b_depth = b[std::max(0, b.rank() - 2)];
  if (depth != b_depth && depth >= 0 && b_depth >= 0) {
    fail("cannot multiply {} by {}: the inner sizes {} and {} differ", to_string(a), to_string(b),
         depth, b_depth);
  }
  MatmulShapes shapes{
      {a.rank() > 1 ? a[a.rank() - 2] : 1, b.rank() > 1 ? b[b.rank() - 1] : 1, depth}};
  for (int axis = std::max(a.rank(), b.rank()) - 3; axis >= 0; --axis) {
    const int64_t x = stack_size(a, axis), y = stack_size(b, axis);
    if (x != y && x != 1 && y != 1 && x >= 0 && y >= 0) {
      fail("cannot multiply {} by {}: the batch sizes {} and {} do not broadcast", to_string(a),
           to_string(b), x, y);
    }
    shapes.result.push_back(x == 1 || (x < 0 && y != 1) ? y : x);
  }
  shapes.stacked = shapes.result;
  shapes.stacked.push_back(shapes.size.rows);
  shapes.stacked.push_back(shapes.size.columns);
  if (a.rank() > 1) shapes.result.push_back(shapes.size.rows);
  if (b.rank() > 1) shapes.result.push_back(shapes.size.columns);
  return shapes;
}

// Axes of a stack, innermost first, and how many matrices of each operand a step passes.
class StackAxes {
 public:
  void add(int64_t size, int64_t a_step, int64_t b_step) {
    axes_.push_back({size, a_step, b_step});
    count_ *= size;
  }
  int64_t count() const { return count_; }
  std::pair<int64_t, int64_t> matrices(int64_t index) const {
    std::pair<int64_t, int64_t> found;
    for (const Axis& axis : axes_) {
      found.first += index % axis.size * axis.a_step;
      found.second += index % axis.size * axis.b_step;
      index /= axis.size;
    }
    return found;
  }

 private:
  struct Axis {
    int64_t size, a_step, b_step;
  };
  std::vector<Axis> axes_;
  int64_t count_ = 1;
};

struct Factor {
  const Tensor& tensor;
  const Shape& stack;
  bool transposed = false;
};

// Products are summed along the axes that the factors have and `out` lacks, as gradients need.
void multiply_stacks(KernelHost& host, ProductSize size, const Factor& a, const Factor& b,
                     Tensor& out, const Shape& out_stack) {
  if (out.count() == 0) return;
  if (a.tensor.count() == 0 || b.tensor.count() == 0) {
    std::fill_n(writable_elements(out), byte_count(out), std::byte{});
    return;
  }
  StackAxes kept, summed;
  int64_t a_count = 1, b_count = 1;
  for (int axis = 0; axis < std::max(a.stack.rank(), b.stack.rank()) - 2; ++axis) {
    const int64_t x = stack_size(a.stack, axis), y = stack_size(b.stack, axis);
    (stack_size(out_stack, axis) == 1 ? summed : kept)
        .add(std::max(x, y), x == 1 ? 0 : a_count, y == 1 ? 0 : b_count);
    a_count *= x;
    b_count *= y;
  }
  // A stack that meets one matrix is one tall matrix, and so are two stacks that are summed.
  if (b_count == 1 && summed.count() == 1 && !a.transposed) {
    size.rows *= std::exchange(kept, {}).count();
  } else if (a_count == b_count && a_count == summed.count() && a.transposed) {
    size.depth *= std::exchange(summed, {}).count();
  }
  const Tiling tiling(size);
  const double work = (tiling.work() + 100) * static_cast<double>(summed.count());
  visit_number(out.dtype(), [&]<class T>() {
    run_ranges(host, kept.count() * tiling.count(), 4 * work, [&](int64_t begin, int64_t end) {
      for (int64_t piece = begin; piece < end; ++piece) {
        const int64_t matrix = piece / tiling.count();
        const auto [a_first, b_first] = kept.matrices(matrix);
        for (int64_t term = 0; term < summed.count(); ++term) {
          const auto [a_more, b_more] = summed.matrices(term);
          multiply<T>(size, tiling[piece % tiling.count()],
                      {elements<T>(a.tensor) + (a_first + a_more) * size.rows * size.depth,
                       a.transposed ? size.rows : size.depth, a.transposed},
                      {elements<T>(b.tensor) + (b_first + b_more) * size.depth * size.columns,
                       b.transposed ? size.depth : size.columns, b.transposed},
                      writable_elements<T>(out) + matrix * size.rows * size.columns, term > 0);
        }
      }
    });
  });
}

void compute_matmul(KernelContext& c) {
  const Tensor &a = c.arg(0), &b = c.arg(1);
  const MatmulShapes shapes = matmul_shapes(a.shape(), b.shape());
  Tensor out = c.allocate(a.dtype(), shapes.result);
  multiply_stacks(c.host(), shapes.size, {a, a.shape()}, {b, b.shape()}, out, shapes.stacked);
  c.set(0, std::move(out));
}

void compute_matmul_grad(KernelContext& c) {
  const Tensor &grad = c.arg(0), &a = c.arg(1), &b = c.arg(2);
  const MatmulShapes shapes = matmul_shapes(a.shape(), b.shape());
  if (grad.shape() != shapes.result) {
    fail("grad is {}, not {}", to_string(grad.shape()), to_string(shapes.result));
  }
  const auto [rows, columns, depth] = shapes.size;
  const bool of_b = c.attrs().flag("of_b");
  Tensor out = c.allocate(a.dtype(), (of_b ? b : a).shape());
  if (of_b) {
    multiply_stacks(c.host(), {depth, columns, rows}, {a, a.shape(), true}, {grad, shapes.stacked},
                    out, b.shape());
  } else {
    multiply_stacks(c.host(), {rows, depth, columns}, {grad, shapes.stacked}, {b, b.shape(), true},
                    out, a.shape());
  }
  c.set(0, std::move(out));
}

}  // namespace

void add_matmul_kernels(Registry& registry) {
  registry.add({
      .name = "matmul",
      .doc = "The matrix product, as NumPy's: vectors, matrices, and stacks that broadcast.",
      .args = {{"a", Role::kNumber}, {"b", Role::kNumber}},
      .infer = [](const InferContext& c) -> std::vector<Type> {
        return {{c.args[0].dtype(), matmul_shapes(c.args[0].shape(), c.args[1].shape()).result}};
      },
      .compute = compute_matmul,
      .gradient =
          [](Backward& b) {
            for (const int arg : {0, 1}) {
              if (!b.needs(arg)) continue;
              b.set(arg, apply("matmul_grad", {b.grad(), b.arg(0), b.arg(1)}, {{"of_b", arg}}));
            }
          },
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  });
  registry.add({
      .name = "matmul_grad",
      .doc = "The gradient of matmul's a, or of its b.",
      .args = {{"grad", Role::kFloat}, {"a", Role::kFloat}, {"b", Role::kFloat}},
      .attrs = {{"of_b", AttrKind::kInt, 0}},
      .infer = [](const InferContext& c) -> std::vector<Type> {
        return {c.args[c.attrs.flag("of_b") ? 2 : 1]};
      },
      .compute = compute_matmul_grad,
      .effects = Effects::kNone,
  });
}

}  // namespace sluice::dense
