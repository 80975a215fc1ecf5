// Batch normalization.
#include "kernels/nn/gradient_rules.h"
#include "kernels/nn/norm_rows.h"
#include "kernels/nn/statistics.h"
#include "kernels/nn/window.h"

namespace sluice::dense {
namespace {

// `args` holds the shapes of x and then of tensors with one element per channel.
int channel_axis(Shapes args, const CheckedAttributes& attrs) {
  const Shape& x = args[0];
  if (x.rank() < 2) fail("x must be [rows, channels, ...]");
  const int axis = is_channels_last(attrs) ? x.rank() - 1 : 1;
  for (const Shape& shape : args.subspan(1))
    expect_shape("a weight or statistic", shape, {x[axis]});
  return axis;
}

Channels batch_channels(Shapes args, const CheckedAttributes& attrs) {
  const AroundAxis around(args[0], channel_axis(args, attrs));
  return {around.outer, around.size, around.inner};
}

// The running mean and variance, which are arguments 3 and 4 of both kernels.
template <class T>
Statistics<T> running_statistics(const KernelContext& c) {
  return {c.arg(3).values<T>(), c.arg(4).values<T>(), c.attrs().real("epsilon")};
}

template <class T>
Statistics<T> normalize_channels(KernelContext& c, const Channels& view, T* out, Finish finish) {
  const T *x = elements<T>(c.arg(0)), *scale = elements<T>(c.arg(1)), *bias = elements<T>(c.arg(2));
  const bool training = c.attrs().flag("training_mode");
  const double epsilon = c.attrs().real("epsilon");
  if constexpr (std::same_as<T, float>) {
    if (view.inner == 1 && view.count > 0) {
      Statistics<T> stats =
          training ? row_statistics(c.host(), view, x, epsilon) : running_statistics<T>(c);
      Tensor coefficients = norm_coefficients(c, stats, scale, bias);
      normalize_rows(c.host(), c.arg(0), coefficients, out, finish);
      if (c.result_count() > 3) c.set(3, std::move(coefficients));  // For norm_with_coefficients().
      return stats;
    }
  }
  Statistics<T> stats =
      training ? Statistics<T>(c.host(), view, x, epsilon) : running_statistics<T>(c);
  for_each_in_channels<T>(
      c.host(), view,
      [=, unit = stats.normalized(x)](int64_t i, int64_t, int64_t k) {
        out[i] = unit(i, k) * scale[k] + bias[k];
      },
      finish);
  return stats;
}

template <class T>
void normalize_batch(KernelContext& c, T* out, Finish finish) {
  const Channels view = batch_channels(shapes_of(c), c.attrs());
  const Statistics<T> stats = normalize_channels(c, view, out, finish);
  if (!c.attrs().flag("training_mode")) return;
  const bool unbiased = c.attrs().flag("unbiased");
  if (unbiased && view.each() < 2) fail("training needs more than one value in each channel");
  const auto blend = [&, kept = c.attrs().real("momentum")](int arg, const T* fresh,
                                                            double factor) {
    return tabulate<T>(c, {view.count}, [&](int64_t i) {
      return kept * elements<T>(c.arg(arg))[i] + (1 - kept) * factor * fresh[i];
    });
  };
  c.set(1, blend(3, stats.mean.data(), 1));
  c.set(2, blend(4, stats.variance.data(), unbiased ? view.each() / (view.each() - 1) : 1));
}

Shape batch_norm_shape(Shapes args, const CheckedAttributes& attrs) {
  channel_axis(args, attrs);
  return args[0];
}

void compute_batch_norm(KernelContext& c, Tensor& y, Finish finish) {
  visit_float(y.dtype(), [&]<class T>() { normalize_batch(c, writable_elements<T>(y), finish); });
}

template <class T>
void compute_batch_norm_grad(KernelContext& c) {
  const std::vector<Shape> shapes = shapes_of(c);
  expect_shape("grad", shapes[0], shapes[1]);
  const Channels view = batch_channels(Shapes(shapes).subspan(1), c.attrs());
  const T *g = elements<T>(c.arg(0)), *x = elements<T>(c.arg(1)), *scale = elements<T>(c.arg(2));
  const bool training = c.attrs().flag("training_mode");
  ChannelSums sums(view.count, 2);
  const Statistics<T> stats =
      training ? Statistics<T>(c.host(), view, x, c.attrs().real("epsilon"), g, sums)
               : running_statistics<T>(c);
  if (!training) sums = sum_gradients(c.host(), view, g, x, stats);
  const Wanted wanted(c.attrs(), 5);
  Tensor dx;
  if (wanted[0]) {
    dx = c.reuse_or_allocate(kDTypeOf<T>, shapes[1]);
    unnormalize(c.host(), view, g, x, stats, training ? &sums : nullptr, scale,
                writable_elements<T>(dx));
  }
  const Shape each{view.count};
  const auto gain = [&](int64_t i) { return training ? 0 : -scale[i] * stats.factor[i]; };
  wanted.set(
      c,
      {dx, tabulate<T>(c, each, [&](int64_t i) { return sums.b[i]; }),
       tabulate<T>(c, each, [&](int64_t i) { return sums.a[i]; }),
       tabulate<T>(c, each, [&](int64_t i) { return gain(i) * sums.a[i]; }),
       tabulate<T>(c, each, [&](int64_t i) { return gain(i) * stats.factor[i] * sums.b[i] / 2; })});
}

void add_batch_norm(Registry& registry) {
  const Arg x{"x", Role::kFloat}, scale{"scale", Role::kFloat};
  const Arg mean{"mean", Role::kFloat}, var{"var", Role::kFloat};
  std::vector<AttributeSpec> attrs{{"epsilon", AttributeKind::kFloat, 1e-5},
                                   {"momentum", AttributeKind::kFloat, 0.9},
                                   {"training_mode", AttributeKind::kInt, 0},
                                   {"unbiased", AttributeKind::kInt, 0},
                                   layout_attribute()};
  registry.add({
      .name = "batch_normalization",
      .doc = "Normalizes each channel by mean and var. In training it uses the batch's statistics "
             "instead, and also gives the updated running mean and variance.",
      .args = {x, scale, {"bias", Role::kFloat}, mean, var},
      .attrs = attrs,
      .infer = [](const InferContext& c) -> std::vector<Type> {
        channel_axis(shapes_of(c), c.attrs);
        if (!c.attrs.flag("training_mode")) return {c.args[0]};
        return {c.args[0], c.args[3], c.args[4]};
      },
      .compute = Tiled{batch_norm_shape, compute_batch_norm},
      .gradient =
          [](Gradient& b) {
            if (b.attrs().flag("training_mode") && (b.has_grad(1) || b.has_grad(2))) {
              fail("the running statistics have no gradient");
            }
            emit_gradients(b, "batch_normalization_grad",
                           {b.grad(), b.arg(0), b.arg(1), b.arg(3), b.arg(4)}, b.attrs().all());
          },
      .effects = Effects::kNone,
  });
  attrs.push_back(Wanted::attribute());
  registry.add({
      .name = "batch_normalization_grad",
      .doc = "Gradients of batch_normalization.",
      .args = {{"grad", Role::kFloat}, x, scale, mean, var},
      .attrs = attrs,
      .infer =
          [](const InferContext& c) {
            const std::vector<Shape> s = shapes_of(c);
            channel_axis(Shapes(s).subspan(1), c.attrs);
            return Wanted(c.attrs, 5).types(c.args[0].dtype(), {s[1], s[2], s[2], s[3], s[4]});
          },
      .compute = on_floats(compute_batch_norm_grad<float>, compute_batch_norm_grad<double>),
      .gradient = differentiate_batch_norm_grad,
      .effects = Effects::kNone,
  });
}

}  // namespace

void add_norm_kernels(Registry& registry) { add_batch_norm(registry); }

}  // namespace sluice::dense
