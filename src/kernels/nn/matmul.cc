// NumPy's matmul: vectors, matrices, and stacks of matrices that broadcast.
#include <algorithm>
#include <vector>

#include "kernels/nn/common.h"
#include "kernels/nn/product.h"
#include "kernels/nn/tiny_product.h"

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
      // Avoids the last division, which takes as long as a tiny product.
      if (index < axis.size) {
        return {found.first + index * axis.a_step, found.second + index * axis.b_step};
      }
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
  Factor t() const { return {tensor, stack, !transposed}; }

  const Tensor& tensor;
  const Shape& stack;
  bool transposed = false;
};

void multiply_by_weights(KernelHost& host, const ProductSize& size, const Factor& a,
                         const Factor& b, Tensor& out, Finish finish) {
  Product<float> product{
      .size = size,
      .a = {elements<float>(a.tensor), a.transposed ? size.rows : size.depth, a.transposed},
      .b = {elements<float>(b.tensor), b.transposed ? size.depth : size.columns, b.transposed},
      .out = writable_elements<float>(out),
      .out_stride = size.columns};
  const Tiling tiling = prepare_product(host, b.tensor, product);
  run_pieces(host, tiling.count(), tiling.work(), [&](int64_t piece, Workspace& workspace) {
    multiply(product, tiling[piece], workspace,
             [&](const Tile& done) { finish(done.stretches(size.columns)); });
  });
}

// Products are summed along the axes that the factors have and `out` lacks, as gradients need.
void multiply_stacks(KernelHost& host, ProductSize size, const Factor& a, const Factor& b,
                     Tensor& out, const Shape& out_stack, Finish finish) {
  if (out.count() == 0) return;
  if (a.tensor.count() == 0 || b.tensor.count() == 0) {
    std::fill_n(writable_elements(out), byte_count(out), std::byte{});
    return finish({0, out.count()});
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
  // A stack times one matrix is a single taller product. Two stacks that are summed are a single
  // deeper product.
  if (b_count == 1 && summed.count() == 1 && !a.transposed) {
    size.rows *= std::exchange(kept, {}).count();
  } else if (a_count == b_count && a_count == summed.count() && a.transposed && !b.transposed) {
    size.depth *= std::exchange(summed, {}).count();
  }
  if (b_count == 1 && kept.count() * summed.count() == 1 && out.dtype() == DType::kFloat32 &&
      is_worth_packing(host, b.tensor)) {
    return multiply_by_weights(host, size, a, b, out, finish);
  }
  const Tiling tiling(size);
  const double work = (tiling.work() + 100) * static_cast<double>(summed.count());
  const int64_t each = size.rows * size.columns;
  const bool bfloat16 = host.mixed_precision();
  visit_number(out.dtype(), [&]<class T>() {
    const T *a_data = elements<T>(a.tensor), *b_data = elements<T>(b.tensor);
    T* out_data = writable_elements<T>(out);
    const auto for_terms = [&](int64_t matrix, const auto& visit) {
      const auto [a_first, b_first] = kept.matrices(matrix);
      for (int64_t term = 0; term < summed.count(); ++term) {
        const auto [a_more, b_more] = summed.matrices(term);
        visit(Product<T>{.size = size,
                         .a = {a_data + (a_first + a_more) * size.rows * size.depth,
                               a.transposed ? size.rows : size.depth, a.transposed},
                         .b = {b_data + (b_first + b_more) * size.depth * size.columns,
                               b.transposed ? size.depth : size.columns, b.transposed},
                         .out = out_data + matrix * each,
                         .out_stride = size.columns,
                         .add = term > 0,
                         .bfloat16 = bfloat16});
      }
    };
    const TinyProduct<T> tiny = tiny_product<T>(size);
    if (tiny != nullptr && kept.count() * summed.count() > 1) {
      return run_ranges(host, kept.count(), work, [&](int64_t begin, int64_t end) {
        for (int64_t matrix = begin; matrix < end; ++matrix) for_terms(matrix, tiny);
        finish({begin * each, (end - begin) * each});
      });
    }
    run_ranges(host, kept.count() * tiling.count(), 4 * work,
               [&](int64_t begin, int64_t end, Workspace& workspace) {
                 for (int64_t piece = begin; piece < end; ++piece) {
                   const int64_t matrix = piece / tiling.count();
                   const Tile tile = tiling[piece % tiling.count()];
                   for_terms(matrix, [&](const Product<T>& product) {
                     multiply(product.part(tile), workspace);
                   });
                   if (tiling.count() > 1) finish(tile.stretches(size.columns, matrix * each));
                 }
                 if (tiling.count() == 1) finish({begin * each, (end - begin) * each});
               });
  });
}

// The transpose of a product is that of the transposes, in the other order.
void store_product(const KernelContext& c, const ProductSize& size, const Factor& a,
                   const Factor& b, Tensor& out, const Shape& out_stack, Finish finish) {
  if (is_transposed(c.attrs(), "transY")) {
    multiply_stacks(c.host(), {size.columns, size.rows, size.depth}, b.t(), a.t(), out, out_stack,
                    finish);
  } else {
    multiply_stacks(c.host(), size, a, b, out, out_stack, finish);
  }
}

MatmulShapes matmul_shapes(const Shape& a, const Shape& b, const CheckedAttributes& attrs) {
  return matmul_shapes(transposed_if(is_transposed(attrs, "transA"), a),
                       transposed_if(is_transposed(attrs, "transB"), b));
}

Factor factor_of(const KernelContext& c, int arg, std::string_view attribute) {
  return {c.arg(arg), c.arg(arg).shape(), is_transposed(c.attrs(), attribute)};
}

Shape matmul_shape(Shapes args, const CheckedAttributes& attrs) {
  return transposed_if(is_transposed(attrs, "transY"),
                       matmul_shapes(args[0], args[1], attrs).result);
}

void compute_matmul(KernelContext& c, Tensor& out, Finish finish) {
  const Factor a = factor_of(c, 0, "transA"), b = factor_of(c, 1, "transB");
  const MatmulShapes shapes = matmul_shapes(a.stack, b.stack, c.attrs());
  store_product(c, shapes.size, a, b, out, shapes.stacked, finish);
}

// `args` holds the shapes of grad, a and b.
Shape unchecked_matmul_grad_shape(Shapes args, const CheckedAttributes& attrs) {
  const bool of_b = attrs.flag("of_b");
  return transposed_if(
      is_transposed(attrs, of_b ? "transB" : "transA") != is_transposed(attrs, "transY"),
      args[of_b ? 2 : 1]);
}

Shape matmul_grad_shape(Shapes args, const CheckedAttributes& attrs) {
  const Shape product = matmul_shapes(args[1], args[2], attrs).result;
  if (args[0] != product) fail("grad is {}, not {}", to_string(args[0]), to_string(product));
  return unchecked_matmul_grad_shape(args, attrs);
}

void compute_matmul_grad(KernelContext& c, Tensor& out, Finish finish) {
  const Factor a = factor_of(c, 1, "transA"), b = factor_of(c, 2, "transB");
  const MatmulShapes shapes = matmul_shapes(a.stack, b.stack, c.attrs());
  const Factor grad{c.arg(0), shapes.stacked};
  const auto [rows, columns, depth] = shapes.size;
  if (c.attrs().flag("of_b")) {
    store_product(c, {depth, columns, rows}, a.t(), grad, out, b.stack, finish);
  } else {
    store_product(c, {rows, depth, columns}, grad, b.t(), out, a.stack, finish);
  }
}

// The gradient of one factor is linear in the other.
void differentiate_matmul_grad(Gradient& b) {
  const bool of_b = b.attrs().flag("of_b");
  const Var left = of_b ? b.arg(1) : b.grad(), right = of_b ? b.grad() : b.arg(2);
  if (b.needs(0)) b.set(0, apply("matmul", {left, right}));
  if (const int other = of_b ? 1 : 2; b.needs(other)) {
    b.set(other, apply("matmul_grad", {b.arg(0), left, right}, {{"of_b", of_b ? 0 : 1}}));
  }
}

}  // namespace

void add_matmul_kernels(Registry& registry) {
  registry.add({
      .name = "matmul",
      .doc = "The matrix product, as NumPy's: vectors, matrices, and stacks that broadcast.",
      .args = {{"a", Role::kNumber}, {"b", Role::kNumber}},
      .infer = [](const InferContext& c) -> std::vector<Type> {
        return {{c.args[0].dtype(), matmul_shape(shapes_of(c), c.attrs)}};
      },
      .compute = Tiled{matmul_shape, compute_matmul},
      .gradient =
          [](Gradient& b) {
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
      .attrs = {{"of_b", AttributeKind::kInt, 0}},
      .infer = [](const InferContext& c) -> std::vector<Type> {
        return {{c.args[0].dtype(), unchecked_matmul_grad_shape(shapes_of(c), c.attrs)}};
      },
      .compute = Tiled{matmul_grad_shape, compute_matmul_grad},
      .gradient = differentiate_matmul_grad,
      .effects = Effects::kNone,
  });
}

}  // namespace sluice::dense
