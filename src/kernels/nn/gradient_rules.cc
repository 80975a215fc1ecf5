#include "kernels/nn/gradient_rules.h"

#include <algorithm>
#include <limits>

#include "kernels/math/gradients.h"
#include "kernels/nn/common.h"
#include "kernels/nn/window.h"

namespace sluice::dense {
namespace {

// The gradient of a gradient kernel's result for the forward argument `arg`, if it has one.
Var incoming_for(Gradient& b, int arg) {
  const std::span<const int64_t> of = b.attrs().integers("of");
  const auto result = static_cast<int>(std::ranges::find(of, arg) - of.begin());
  return result < std::ssize(of) && b.has_grad(result) ? b.grad(result) : Var();
}

// Adds two terms, either of which may have no value.
Var sum_of_given(const Var& first, const Var& second) {
  if (!first.has_value()) return second;
  return second.has_value() ? first + second : first;
}

// The element of each 2 x 2 square that `corners` names, or 0 where it names none.
Var at_corners(const Var& whole, const Var& corners, bool channels_last) {
  const Var chosen =
      channels_last ? corners : apply("transpose", {corners}, {{"perm", Shape{0, 3, 1, 2}}});
  const Attributes every_other{{"axes", channels_last ? Shape{1, 2} : Shape{2, 3}},
                               {"steps", Shape{2, 2}}};
  // An odd last row or column is in no square.
  const auto end = [](int start) { return start == 0 ? -1 : std::numeric_limits<int32_t>::max(); };
  std::vector<Var> sums{Var()};
  for (const int corner : {0, 1, 2, 3}) {
    const int row = corner / 2, column = corner % 2;
    const Var part = apply("slice", {whole, row, column, end(row), end(column)}, every_other);
    sums.push_back(sum_of_given(sums.back(), zero_unless(chosen == corner, part)));
  }
  return sums.back();
}

// Arithmetic on each channel of a batch norm's x. Values for each channel are kept with x's rank.
class EachChannel {
 public:
  EachChannel(const Var& x, const CheckedAttributes& attrs) {
    const int rank = x.type().shape().rank(), axis = is_channels_last(attrs) ? rank - 1 : 1;
    for (int i = 0; i < rank; ++i) {
      if (i != axis) others_.push_back(i);
    }
  }

  Var spread(const Var& vector) const {
    return vector.has_value() ? apply("unsqueeze", {vector}, {{"axes", others_}}) : Var();
  }
  Var vector(const Var& spread) const { return apply("squeeze", {spread}, {{"axes", others_}}); }
  Var sum(const Var& x) const { return reduce("reduce_sum", x); }
  Var mean(const Var& x) const { return reduce("reduce_mean", x); }

 private:
  Var reduce(std::string_view kernel, const Var& x) const {
    return apply(kernel, {x}, {{"axes", others_}, {"keepdims", 1}});
  }

  std::vector<int64_t> others_;
};

// The terms of batch_normalization_grad, with zeros for the gradients that its results lack.
struct NormTerms {
  explicit NormTerms(Gradient& b)
      : each(b.arg(1), b.attrs()),
        g(b.arg(0)),
        x(b.arg(1)),
        scale(each.spread(b.arg(2))),
        of_x(or_zeros(incoming_for(b, 0), x)),
        of_scale(of_vector(b, 1)),
        of_bias(of_vector(b, 2)) {}

  static Var or_zeros(const Var& given, const Var& like) {
    return given.has_value() ? given : zeros_shaped_as(like);
  }
  Var of_vector(Gradient& b, int arg) const {
    return or_zeros(each.spread(incoming_for(b, arg)), scale);
  }

  const EachChannel each;
  const Var g, x, scale, of_x, of_scale, of_bias;
};

Var inverse_deviation(const Var& variance, const CheckedAttributes& attrs) {
  return 1 / apply("sqrt", {variance + attrs.real("epsilon")});
}

// dx is scale * factor * project(g), where project() is symmetric.
void differentiate_training_norm_grad(Gradient& b, const NormTerms& t) {
  const Var centred = t.x - t.each.mean(t.x);
  const Var factor = inverse_deviation(t.each.mean(centred * centred), b.attrs());
  const Var unit = centred * factor, gain = t.scale * factor;
  const Var g_slope = t.each.mean(t.g * unit), of_x_slope = t.each.mean(t.of_x * unit);
  const auto project = [&](const Var& v, const Var& slope) {
    const Var level = v - t.each.mean(v);
    return level - unit * slope;
  };
  const Var projected_g = project(t.g, g_slope), projected_of_x = project(t.of_x, of_x_slope);
  const Var both = t.of_x * projected_g;
  if (b.needs(0)) {
    const Var through_weights = t.of_scale * unit + t.of_bias;
    b.set(0, gain * projected_of_x + through_weights);
  }
  if (b.needs(1)) {
    const Var through_factor = unit * t.each.mean(both);
    const Var through_slope = projected_of_x * g_slope + through_factor;
    const Var weight = t.of_scale - gain * of_x_slope;
    const Var direct = weight * projected_g;
    b.set(1, (direct - gain * through_slope) * factor);
  }
  if (b.needs(2)) b.set(2, t.each.vector(factor * t.each.sum(both)));
}

// The results are gain * g, sum(g * unit), sum(g), -gain * sum(g), and the second of these times
// -gain * factor / 2.
void differentiate_inference_norm_grad(Gradient& b, const NormTerms& t) {
  const Var factor = inverse_deviation(t.each.spread(b.arg(4)), b.attrs());
  const Var unit = (t.x - t.each.spread(b.arg(3))) * factor, gain = t.scale * factor;
  const Var of_mean = t.of_vector(b, 3), of_variance = t.of_vector(b, 4) * factor / 2;
  const Var slope = t.of_scale - of_variance * gain, level = t.of_bias - of_mean * gain;
  const Var sum = t.each.sum(t.g), moment = t.each.sum(t.g * unit);
  const Var through_variance = of_variance * moment;
  const Var through_statistics = of_mean * sum + through_variance;
  const Var of_gain = t.each.sum(t.of_x * t.g) - through_statistics;
  if (b.needs(0)) {
    const Var through_sums = slope * unit + level;
    b.set(0, gain * t.of_x + through_sums);
  }
  if (b.needs(1)) b.set(1, slope * factor * t.g);
  if (b.needs(2)) b.set(2, t.each.vector(of_gain * factor));
  if (b.needs(3)) b.set(3, t.each.vector(-slope * factor * sum));
  if (!b.needs(4)) return;
  const Var through_gain = (of_gain - through_variance) * gain;
  b.set(4, t.each.vector((slope * moment + through_gain) * factor * factor * -0.5));
}

}  // namespace

void differentiate_convolution(Gradient& b, const std::string& kernel) {
  const bool pooled = kernel == "conv_max_pool";
  Attributes attributes = b.attrs().all();
  if (activation_of(b.attrs()) == Activation::kHardSwish) {
    // hard_swish's derivative cannot be computed from its result, so the convolution is recomputed.
    attributes.erase("activation");
    const Var slope = hard_swish_slope(sluice::apply(kernel, with_args({}, b, 0), attributes));
    return emit_gradients(b, kernel + "_grad", {b.grad() * slope, b.arg(0), b.arg(1)}, attributes);
  }
  std::vector<Operand> args{b.grad(), b.arg(0), b.arg(1)};
  if (pooled || fuses_relu(b.attrs())) args.emplace_back(b.result(pooled ? 1 : 0));
  emit_gradients(b, kernel + "_grad", args, attributes);
}

// The kernel's results are derivatives of the sum of grad * conv(x, w, bias), which is linear in
// each of grad, x and w. So their own derivatives are the same kernels, with a factor exchanged.
void differentiate_convolution_grad(Gradient& b, const std::string& kernel) {
  const Var of_x = incoming_for(b, 0), of_w = incoming_for(b, 1), of_bias = incoming_for(b, 2);
  const auto exchange = [&](int arg, const Var& factor) {
    std::vector<Operand> args = with_args({}, b, 0);
    args[3 - arg] = factor;
    Attributes attributes = b.attrs().all();
    attributes["of"] = Shape{arg - 1};
    b.set(arg, sluice::apply(kernel + "_grad", args, attributes));
  };
  if (b.needs(1) && of_w.has_value()) exchange(1, of_w);
  if (b.needs(2) && of_x.has_value()) exchange(2, of_x);
  if (!b.needs(0)) return;

  const bool pooled = kernel == "conv_max_pool";
  Attributes plain = b.attrs().all();
  plain.erase("of");
  plain.erase("activation");
  const std::string forward = pooled ? "conv" : kernel;
  const Var through_x = of_x.has_value() ? sluice::apply(forward, {of_x, b.arg(2)}, plain) : Var();
  std::vector<Operand> args{b.arg(1)};
  if (of_w.has_value() || of_bias.has_value()) {
    args.emplace_back(of_w.has_value() ? of_w : zeros_shaped_as(b.arg(2)));
  }
  if (of_bias.has_value()) args.emplace_back(of_bias);
  const Var whole =
      sum_of_given(through_x, args.size() > 1 ? sluice::apply(forward, args, plain) : Var());
  if (!whole.has_value()) return;
  if (pooled) {
    const bool last =
        is_channels_last(b.attrs(), b.attrs().has("out_layout") ? "out_layout" : "layout");
    return b.set(0, at_corners(whole, b.arg(3), last));
  }
  b.set(0, b.arg_count() > 3 ? apply("relu_grad", {whole, b.arg(3)}) : whole);
}

void differentiate_batch_norm_grad(Gradient& b) {
  const NormTerms terms(b);
  b.attrs().flag("training_mode") ? differentiate_training_norm_grad(b, terms)
                                  : differentiate_inference_norm_grad(b, terms);
}

}  // namespace sluice::dense
