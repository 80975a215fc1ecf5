// Layer normalization. Each row is finished while it is in the first-level cache.
#include <algorithm>
#include <cmath>

#include "kernels/nn/common.h"
#include "kernels/nn/vector_math.h"

namespace sluice::dense {
namespace {

// `args` holds the shapes of x, the scale and optionally the bias.
int first_normalized_axis(Shapes args, const CheckedAttributes& attrs) {
  const int axis = checked_axis(attrs.integer("axis"), args[0].rank());
  for (const Shape& shape : args.subspan(1)) {
    expect_shape("a weight", shape, sub_shape(args[0], axis, args[0].rank()));
  }
  return axis;
}

struct LayerRows {
  LayerRows(Shapes args, const CheckedAttributes& attrs)
      : count(sub_shape(args[0], 0, first_normalized_axis(args, attrs)).count()),
        width(args[1].count()),
        epsilon(attrs.real("epsilon")) {
    if (width == 0) fail("there is nothing to take the mean of");
  }

  int64_t count;
  int64_t width;
  double epsilon;
};

// The shift and scale that give a row a mean of 0 and a variance of 1.
template <class L, class T>
struct RowScaling {
  // Measuring from an element makes the mean of a constant row exact.
  RowScaling(const T* x, const LayerRows& rows) : mean(x[rows.width / 2]) {
    const T share = T{1} / static_cast<T>(rows.width);
    typename L::Vector sums{}, squares{}, v;
    for_vectors<L>(rows.width, [&](int64_t i, int64_t count) {
      load_centred(v, x + i, count);
      sums += v;
    });
    mean += L::sum(sums) * share;
    for_vectors<L>(rows.width, [&](int64_t i, int64_t count) {
      load_centred(v, x + i, count);
      squares += v * v;
    });
    factor = 1 / std::sqrt(L::sum(squares) * share + static_cast<T>(rows.epsilon));
  }

  void load_centred(typename L::Vector& to, const T* from, int64_t count) const {
    L::load(to, from, count);
    to -= mean;
    L::fill_rest(to, count, 0);
  }
  void load_normalized(typename L::Vector& to, const T* from, int64_t count) const {
    load_centred(to, from, count);
    to *= factor;
  }

  T mean;
  T factor;
};

template <class T>
void compute_layer_norm(KernelContext& c) {
  const LayerRows rows(shapes_of(c), c.attrs());
  const T *x = elements<T>(c.arg(0)), *scale = elements<T>(c.arg(1)),
          *bias = optional_elements<T>(c, 2);
  Tensor y = is_exclusive(c.arg(0)) ? c.arg(0) : c.allocate(kDTypeOf<T>, c.arg(0).shape());
  T* out = writable_elements<T>(y);
  run_ranges(c.host(), rows.count, 2 * static_cast<double>(rows.width),
             [&](int64_t begin, int64_t end) {
               const FlushDenormals flush;
               with_lanes<T>([=]<class L>() {
                 for (int64_t at = begin * rows.width; at < end * rows.width; at += rows.width) {
                   const RowScaling<L, T> scaling(x + at, rows);
                   for_vectors<L>(rows.width, [&](int64_t i, int64_t count) {
                     typename L::Vector v, gain, shift{};
                     scaling.load_normalized(v, x + at + i, count);
                     L::load(gain, scale + i, count);
                     if (bias != nullptr) L::load(shift, bias + i, count);
                     v = v * gain + shift;
                     L::store(out + at + i, v, count);
                   });
                 }
               });
             });
  c.set(0, std::move(y));
}

// Adds to `sums`, which are the gradients of the scale and then of the bias. Either `dx` or `sums`
// may be null.
template <class L, class T>
void layer_norm_row_gradient(const LayerRows& rows, const T* grad, const T* x, const T* scale,
                             T* dx, T* sums) {
  const RowScaling<L, T> scaling(x, rows);
  typename L::Vector totals{}, moments{}, unit, g, gain, sum;
  const auto load = [&](int64_t i, int64_t count) {
    scaling.load_normalized(unit, x + i, count);
    L::load(g, grad + i, count);
    L::load(gain, scale + i, count);
  };
  for_vectors<L>(rows.width, [&](int64_t i, int64_t count) {
    load(i, count);
    totals += g * gain;
    moments += g * gain * unit;
    if (sums == nullptr) return;
    L::load(sum, sums + i, count);
    sum += g * unit;
    L::store(sums + i, sum, count);
    L::load(sum, sums + rows.width + i, count);
    sum += g;
    L::store(sums + rows.width + i, sum, count);
  });
  if (dx == nullptr) return;
  const T share = T{1} / static_cast<T>(rows.width);
  const T shift = L::sum(totals) * share, slope = L::sum(moments) * share;
  for_vectors<L>(rows.width, [&](int64_t i, int64_t count) {
    load(i, count);
    g = (g * gain - shift - unit * slope) * scaling.factor;
    L::store(dx + i, g, count);
  });
}

template <class T>
void compute_layer_norm_grad(KernelContext& c) {
  const std::vector<Shape> shapes = shapes_of(c);
  expect_shape("grad", shapes[0], shapes[1]);
  const LayerRows rows(Shapes(shapes).subspan(1), c.attrs());
  const T *grad = elements<T>(c.arg(0)), *x = elements<T>(c.arg(1)), *scale = elements<T>(c.arg(2));
  const Wanted wanted(c.attrs(), 3);
  Tensor dx;
  if (wanted[0]) dx = is_exclusive(c.arg(0)) ? c.arg(0) : c.allocate(kDTypeOf<T>, shapes[1]);
  T* out = wanted[0] ? writable_elements<T>(dx) : nullptr;
  // Each piece has its own sums, and takes enough rows that the sums are small beside its input.
  const bool of_weights = wanted[1] || wanted[2];
  const int64_t each = std::max<int64_t>(of_weights ? 32 : 1, (32 << 10) / rows.width);
  const int64_t pieces = ceil_div(rows.count, each);
  std::vector<T> sums(of_weights ? pieces * 2 * rows.width : 0);
  run_pieces(
      c.host(), pieces, 4 * static_cast<double>(each * rows.width), [&](int64_t piece, Workspace&) {
        const FlushDenormals flush;
        with_lanes<T>([=, own = of_weights ? &sums[piece * 2 * rows.width] : nullptr]<class L>() {
          for (int64_t row = piece * each; row < std::min(rows.count, (piece + 1) * each); ++row) {
            const int64_t at = row * rows.width;
            layer_norm_row_gradient<L>(rows, grad + at, x + at, scale,
                                       out == nullptr ? out : out + at, own);
          }
        });
      });
  if (!of_weights) return wanted.set(c, {dx});
  std::vector<T> total(2 * rows.width);
  add_rows(sums.data(), pieces, 2 * rows.width, total.data());
  const auto weights = [&](int64_t first) {
    Tensor tensor = c.allocate(kDTypeOf<T>, shapes[2]);
    std::copy_n(&total[first], rows.width, writable_elements<T>(tensor));
    return tensor;
  };
  wanted.set(c, {dx, weights(0), weights(rows.width)});
}

// The gradient of x is project(grad * scale), and project() is its own transpose.
void differentiate_layer_norm_grad(Gradient& b) {
  const Var grad = b.arg(0), x = b.arg(1), scale = b.arg(2);
  const int rank = x.type().shape().rank();
  std::vector<int64_t> axes;
  for (int axis = checked_axis(b.attrs().integer("axis"), rank); axis < rank; ++axis)
    axes.push_back(axis);
  const auto mean = [&](const Var& v) {
    return apply("reduce_mean", {v}, {{"axes", axes}, {"keepdims", 1}});
  };
  const Var centred = x - mean(x);
  const Var factor = 1 / apply("sqrt", {mean(centred * centred) + b.attrs().real("epsilon")});
  const Var unit = centred * factor;
  const auto project = [&](const Var& v) {
    const Var rest = v - mean(v);
    return (rest - unit * mean(v * unit)) * factor;
  };
  const std::vector<Var> given = gradients_of_wanted(b, {x, scale, scale});
  const Var scaled = grad * scale, forth = project(given[0]);
  const Var through_weights = given[1] * unit + given[2];
  b.set(0, scale * forth + through_weights);
  if (b.needs(2)) b.set(2, apply("sum_like", {grad * forth, scale}));
  if (!b.needs(1)) return;
  const Var back = project(scaled);
  Var bend = unit * mean(given[0] * back);
  bend += forth * mean(scaled * unit);
  bend += back * mean(given[0] * unit);
  const Var through_scale = project(given[1] * grad);
  b.set(1, through_scale - factor * bend);
}

}  // namespace

void add_layer_norm_kernels(Registry& registry) {
  const Arg x{"x", Role::kFloat}, scale{"scale", Role::kFloat};
  std::vector<AttributeSpec> attrs{{"axis", AttributeKind::kInt, -1},
                                   {"epsilon", AttributeKind::kFloat, 1e-5}};
  registry.add({
      .name = "layer_normalization",
      .doc = "Normalizes over the axes from `axis` on, whose shape the scale and bias have.",
      .args = {x, scale, {"bias", Role::kFloat, Count::kOptional}},
      .attrs = attrs,
      .infer = [](const InferContext& c) -> std::vector<Type> {
        first_normalized_axis(shapes_of(c), c.attrs);
        return {c.args[0]};
      },
      .compute = on_floats(compute_layer_norm<float>, compute_layer_norm<double>),
      .gradient =
          [](Gradient& b) {
            emit_gradients(b, "layer_normalization_grad", {b.grad(), b.arg(0), b.arg(1)},
                           b.attrs().all());
          },
      .effects = Effects::kNone,
  });
  attrs.push_back(Wanted::attribute());
  registry.add({
      .name = "layer_normalization_grad",
      .doc = "Gradients of layer_normalization.",
      .args = {{"grad", Role::kFloat}, x, scale},
      .attrs = attrs,
      .infer =
          [](const InferContext& c) {
            const std::vector<Shape> s = shapes_of(c);
            first_normalized_axis(Shapes(s).subspan(1), c.attrs);
            return Wanted(c.attrs, 3).types(c.args[0].dtype(), {s[1], s[2], s[2]});
          },
      .compute = on_floats(compute_layer_norm_grad<float>, compute_layer_norm_grad<double>),
      .gradient = differentiate_layer_norm_grad,
      .effects = Effects::kNone,
  });
}

}  // namespace sluice::dense
