// Matrix products with a bias: linear, as PyTorch's, and ONNX's gemm.
#include <algorithm>

#include "kernels/nn/common.h"
#include "kernels/nn/product.h"

namespace sluice::dense {
namespace {

// `args` holds the shapes of x, w and optionally the bias.
Shape linear_shape(Shapes args, const CheckedAttributes& attrs) {
  const Shape x = transposed_if(is_transposed(attrs, "transA"), args[0]);
  const Shape w = transposed_if(is_transposed(attrs, "transB"), args[1]);
  if (x.rank() == 0 || w.rank() != 2) fail("x must be [..., inputs], and w [outputs, inputs]");
  if (!sizes_match(x[x.rank() - 1], w[1])) {
    fail("x has rows of {}, but w, which is [outputs, inputs], is {}", x[x.rank() - 1],
         to_string(w));
  }
  if (args.size() > 2) expect_shape("the bias", args[2], {w[0]});
  return splice(x, x.rank() - 1, x.rank(), {w[0]});
}

ProductSize linear_size(const Shape& x, const Shape& w) {
  return {sub_shape(x, 0, x.rank() - 1).count(), w[0], w[1]};
}

// Only a matrix x can be transposed.
void compute_linear(KernelContext& c, Tensor& y, Finish finish) {
  const Tensor &x = c.arg(0), &w = c.arg(1);
  const bool relu = fuses_relu(c.attrs());
  const bool flip_x = is_transposed(c.attrs(), "transA"),
             flip_w = is_transposed(c.attrs(), "transB");
  const ProductSize size =
      linear_size(transposed_if(flip_x, x.shape()), transposed_if(flip_w, w.shape()));
  visit_float(x.dtype(), [&]<class T>() {
    const Matrix<T> left{elements<T>(x), flip_x ? size.rows : size.depth, flip_x};
    const Matrix<T> right{elements<T>(w), w.shape()[1], !flip_w};
    Product<T> product{.size = size,
                       .a = left,
                       .b = right,
                       .out = writable_elements<T>(y),
                       .out_stride = size.columns,
                       .bias = optional_elements<T>(c, 2),
                       .relu = relu,
                       .bfloat16 = c.host().mixed_precision()};
    const Tiling tiling = prepare_product(c.host(), w, product);
    run_pieces(c.host(), tiling.count(), tiling.work(), [&](int64_t piece, Workspace& workspace) {
      const FlushDenormals flush;
      multiply(product, tiling[piece], workspace,
               [&](const Tile& done) { finish(done.stretches(size.columns)); });
    });
  });
}

// The shapes of the three gradients, from those of grad, x, w and optionally y.
std::vector<Shape> linear_grad_shapes(Shapes args) {
  const Shape y = linear_shape(args.subspan(1, 2), {});
  expect_shape("grad", args[0], y);
  if (args.size() > 3) expect_shape("y", args[3], y);
  return {args[1], args[2], {args[2][0]}};
}

void compute_linear_grad(KernelContext& c) {
  const std::vector<Shape> shapes = linear_grad_shapes(shapes_of(c));
  const Wanted wanted(c.attrs(), 3);
  const Tensor grad = c.arg_count() > 3 ? before_relu(c, 0, 3) : c.arg(0);
  std::vector<Tensor> out(3);
  for (int i = 0; i < 3; ++i) {
    if (wanted[i]) out[i] = c.allocate(grad.dtype(), shapes[i]);
  }
  const ProductSize size = linear_size(shapes[0], shapes[1]);
  const ProductSize x_size{wanted[0] ? size.rows : 0, size.depth, size.columns};
  const ProductSize w_size{wanted[1] ? size.columns : 0, size.depth, size.rows};
  const Tiling x_tiles(x_size), w_tiles(w_size);
  const int64_t tiles = x_tiles.count() + w_tiles.count();
  const double work = std::max(x_tiles.work(), w_tiles.work());
  visit_float(grad.dtype(), [&]<class T>() {
    const Matrix<T> g{elements<T>(grad), size.columns};
    const Matrix<T> x{elements<T>(c.arg(1)), size.depth}, w{elements<T>(c.arg(2)), size.depth};
    const auto product = [&](int arg, const ProductSize& own, Matrix<T> left, Matrix<T> right) {
      return Product<T>{.size = own,
                        .a = left,
                        .b = right,
                        .out = wanted[arg] ? writable_elements<T>(out[arg]) : nullptr,
                        .out_stride = own.columns,
                        .bfloat16 = c.host().mixed_precision()};
    };
    const Product<T> of_x = product(0, x_size, g, w), of_w = product(1, w_size, g.t(), x);
    // Workers start at both ends of the list of pieces, so the tiles of w, which usually take
    // longer, go there.
    const int64_t first_x = ceil_div(w_tiles.count(), 2), end_x = first_x + x_tiles.count();
    const int64_t sums = wanted[2] ? 1 : 0;
    run_pieces(c.host(), tiles + sums, work, [&](int64_t piece, Workspace& workspace) {
      const FlushDenormals flush;
      if (piece >= first_x && piece < end_x) {
        multiply(of_x.part(x_tiles[piece - first_x]), workspace);
      } else if (piece < first_x || piece >= end_x + sums) {
        const int64_t tile = piece < first_x ? piece : piece - x_tiles.count() - sums;
        multiply(of_w.part(w_tiles[tile]), workspace);
      } else if (size.columns > 0) {
        std::fill_n(writable_elements<T>(out[2]), size.columns, T{});
        add_rows(g.data, size.rows, size.columns, writable_elements<T>(out[2]));
      }
    });
  });
  wanted.set(c, std::move(out));
}

void differentiate_linear(Gradient& b) {
  std::vector<Operand> args{b.grad(), b.arg(0), b.arg(1)};
  if (fuses_relu(b.attrs())) args.emplace_back(b.result());
  emit_gradients(b, "linear_grad", args, {});
}

void differentiate_linear_grad(Gradient& b) {
  const auto masked = [&](const Var& v) {
    return b.arg_count() > 3 ? apply("relu_grad", {v, b.arg(3)}) : v;
  };
  const Var grad = masked(b.arg(0));
  Var sum;
  int result = 0;
  for (const int64_t of : b.attrs().integers("of")) {
    if (!b.has_grad(result++)) continue;
    const Var given = b.grad(result - 1);
    Var term;
    if (of == 2) {
      term = apply("expand_like", {given, grad});
    } else {
      // The gradient of one factor is linear in the other.
      const Var x = of == 0 ? given : b.arg(1), w = of == 1 ? given : b.arg(2);
      const int other = of == 0 ? 1 : 0;
      if (b.needs(1 + other)) b.set(1 + other, apply("linear_grad", {grad, x, w}, {{"of", other}}));
      term = apply("linear", {x, w});
    }
    sum = sum.has_value() ? sum + term : term;
  }
  if (sum.has_value()) b.set(0, masked(sum));
}

ProductSize gemm_size(Shapes args, const CheckedAttributes& attrs) {
  const Shape &a = args[0], &b = args[1];
  if (a.rank() != 2 || b.rank() != 2) fail("a and b must be matrices");
  const int a_row = attrs.flag("transA") ? 1 : 0, b_row = attrs.flag("transB") ? 1 : 0;
  const ProductSize size{a[a_row], b[1 - b_row], a[1 - a_row]};
  if (!sizes_match(size.depth, b[b_row])) {
    fail("the inner sizes {} and {} differ", size.depth, b[b_row]);
  }
  if (const Shape y{size.rows, size.columns};
      args.size() > 2 && !std::ranges::equal(broadcast(y, args[2]), y, sizes_match)) {
    fail("c is {}, which does not broadcast to {}", to_string(args[2]), to_string(y));
  }
  return size;
}

Shape gemm_shape(Shapes args, const CheckedAttributes& attrs) {
  const ProductSize size = gemm_size(args, attrs);
  return {size.rows, size.columns};
}

// What gemm does to its product.
template <class T>
class ScaleAndAdd {
 public:
  explicit ScaleAndAdd(const KernelContext& c)
      : alpha_(c.attrs().real("alpha")),
        beta_(c.attrs().real("beta")),
        addend_(optional_elements<T>(c, 2)) {
    if (addend_ == nullptr) return;
    const Shape shape = broadcast({1, 1}, c.arg(2).shape());
    down_ = shape[0] == 1 ? 0 : shape[1];
    has_rows_ = shape[1] != 1;
  }

  void operator()(const Tile& tile, int64_t width, T* out) const {
    if (addend_ == nullptr && alpha_ == 1) return;
    for (int64_t i = tile.row; i < tile.row + tile.rows; ++i) {
      T* y = out + i * width + tile.column;
      const T alpha = alpha_, beta = beta_;
      if (has_rows_) {
        const T* row = addend_ + i * down_ + tile.column;
#pragma omp simd
        for (int64_t j = 0; j < tile.columns; ++j) y[j] = alpha * y[j] + beta * row[j];
      } else {
        const T shift = addend_ == nullptr ? 0 : beta * addend_[i * down_];
#pragma omp simd
        for (int64_t j = 0; j < tile.columns; ++j) y[j] = alpha * y[j] + shift;
      }
    }
  }

 private:
  T alpha_, beta_;
  const T* addend_;
  int64_t down_ = 0;
  bool has_rows_ = false;
};

void compute_gemm(KernelContext& c, Tensor& y, Finish finish) {
  const Tensor &a = c.arg(0), &b = c.arg(1);
  const bool flip_a = c.attrs().flag("transA");
  const ProductSize size{y.shape()[0], y.shape()[1], a.shape()[flip_a ? 0 : 1]};
  visit_float(a.dtype(), [&]<class T>() {
    const Matrix<T> left{elements<T>(a), a.shape()[1], flip_a};
    const Matrix<T> right{elements<T>(b), b.shape()[1], c.attrs().flag("transB")};
    const ScaleAndAdd<T> scale_and_add(c);
    Product<T> product{.size = size,
                       .a = left,
                       .b = right,
                       .out = writable_elements<T>(y),
                       .out_stride = size.columns,
                       .bfloat16 = c.host().mixed_precision()};
    const Tiling tiling = prepare_product(c.host(), b, product);
    run_pieces(c.host(), tiling.count(), tiling.work(), [&](int64_t piece, Workspace& workspace) {
      multiply(product, tiling[piece], workspace, [&](const Tile& done) {
        scale_and_add(done, size.columns, product.out);
        finish(done.stretches(size.columns));
      });
    });
  });
}

void differentiate_gemm(Gradient& b) {
  const auto gemm = [&](const Var& left, bool flip_left, const Var& right, bool flip_right) {
    return apply(
        "gemm", {left, right},
        {{"transA", flip_left}, {"transB", flip_right}, {"alpha", b.attrs().real("alpha")}});
  };
  const bool flip_a = b.attrs().flag("transA"), flip_b = b.attrs().flag("transB");
  if (b.needs(0)) {
    b.set(0, flip_a ? gemm(b.arg(1), flip_b, b.grad(), true)
                    : gemm(b.grad(), false, b.arg(1), !flip_b));
  }
  if (b.needs(1)) {
    b.set(1, flip_b ? gemm(b.grad(), true, b.arg(0), flip_a)
                    : gemm(b.arg(0), !flip_a, b.grad(), false));
  }
  if (b.arg_count() > 2 && b.needs(2)) {
    b.set(2, apply("sum_like", {b.grad(), b.arg(2)}) * b.attrs().real("beta"));
  }
}

}  // namespace

void add_linear_kernels(Registry& registry) {
  registry.add({
      .name = "linear",
      .doc = "x [..., inputs] times the transpose of w [outputs, inputs], plus the bias; then the "
             "activation.",
      .args = {{"x", Role::kFloat}, {"w", Role::kFloat}, {"bias", Role::kFloat, Count::kOptional}},
      .attrs = {activation_attribute()},
      .infer = [](const InferContext& c) -> std::vector<Type> {
        fuses_relu(c.attrs);
        return {{c.args[0].dtype(), linear_shape(shapes_of(c), c.attrs)}};
      },
      .compute = Tiled{linear_shape, compute_linear},
      .gradient = differentiate_linear,
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  });
  registry.add({
      .name = "linear_grad",
      .doc = "Gradients of linear. If linear applied a ReLU, pass its result y too.",
      .args = {{"grad", Role::kFloat},
               {"x", Role::kFloat},
               {"w", Role::kFloat},
               {"y", Role::kFloat, Count::kOptional}},
      .attrs = {Wanted::attribute()},
      .infer =
          [](const InferContext& c) {
            return Wanted(c.attrs, 3).types(c.args[0].dtype(), linear_grad_shapes(shapes_of(c)));
          },
      .compute = compute_linear_grad,
      .gradient = differentiate_linear_grad,
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  });
  registry.add({
      .name = "gemm",
      .doc = "alpha * a * b + beta * c, for matrices a and b, of which either may be transposed.",
      .args = {{"a", Role::kFloat}, {"b", Role::kFloat}, {"c", Role::kFloat, Count::kOptional}},
      .attrs = {{"alpha", AttributeKind::kFloat, 1.0},
                {"beta", AttributeKind::kFloat, 1.0},
                {"transA", AttributeKind::kInt, 0},
                {"transB", AttributeKind::kInt, 0}},
      .infer = [](const InferContext& c) -> std::vector<Type> {
        return {{c.args[0].dtype(), gemm_shape(shapes_of(c), c.attrs)}};
      },
      .compute = Tiled{gemm_shape, compute_gemm},
      .gradient = differentiate_gemm,
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  });
}

}  // namespace sluice::dense
