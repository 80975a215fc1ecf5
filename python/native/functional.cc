// sluice/nn/functional.h and losses.h.
#include "sluice/nn/functional.h"

#include "building.h"
#include "sluice/nn/attention.h"
#include "sluice/nn/losses.h"

namespace sluice::python {
namespace {

void bind_layer_functions(nb::module_& ops) {
  using nn::Size2d;
  const auto none = nb::none();
  ops.def(
      "linear",
      [](const Operand& x, const Var& weight, MaybeVar bias) {
        return linear(x, weight, or_nothing(bias));
      },
      "x"_a, "weight"_a, "bias"_a = none, "As torch.nn.functional.linear.");
  ops.def("embedding", embedding, "indices"_a, "weight"_a,
          "Returns the row of `weight` for each index.");
  ops.def(
      "conv",
      [](const Operand& x, const Var& weight, MaybeVar bias, Size2d stride, Size2d padding,
         Size2d dilation, int64_t groups) {
        return conv(x, weight, or_nothing(bias), {stride, padding, dilation, groups});
      },
      "x"_a, "weight"_a, "bias"_a = none, nb::kw_only(), "stride"_a = 1, "padding"_a = 0,
      "dilation"_a = 1, "groups"_a = 1, "As PyTorch's conv1d and conv2d.");
  ops.def(
      "conv_transpose",
      [](const Operand& x, const Var& weight, MaybeVar bias, Size2d stride, Size2d padding,
         Size2d dilation, int64_t groups, Size2d output_padding) {
        return conv_transpose(x, weight, or_nothing(bias),
                              {stride, padding, dilation, groups, output_padding});
      },
      "x"_a, "weight"_a, "bias"_a = none, nb::kw_only(), "stride"_a = 1, "padding"_a = 0,
      "dilation"_a = 1, "groups"_a = 1, "output_padding"_a = 0,
      "As PyTorch's conv_transpose1d and conv_transpose2d.");
  ops.def(
      "max_pool",
      [](const Operand& x, Size2d kernel, std::optional<Size2d> stride, Size2d padding,
         bool ceil_mode) { return max_pool(x, kernel, {stride, padding, ceil_mode}); },
      "x"_a, "kernel"_a, nb::kw_only(), "stride"_a = none, "padding"_a = 0, "ceil_mode"_a = false,
      "As PyTorch's max_pool1d and max_pool2d.");
  ops.def(
      "average_pool",
      [](const Operand& x, Size2d kernel, std::optional<Size2d> stride, Size2d padding,
         bool ceil_mode, bool count_include_pad) {
        return average_pool(x, kernel, {stride, padding, ceil_mode, count_include_pad});
      },
      "x"_a, "kernel"_a, nb::kw_only(), "stride"_a = none, "padding"_a = 0, "ceil_mode"_a = false,
      "count_include_pad"_a = true, "As PyTorch's avg_pool1d and avg_pool2d.");
  ops.def("adaptive_max_pool", adaptive_max_pool, "x"_a, "size"_a,
          "Max pooling, with windows chosen so that the result has `size`.");
  ops.def("adaptive_average_pool", adaptive_average_pool, "x"_a, "size"_a,
          "Average pooling, with windows chosen so that the result has `size`.");
  ops.def(
      "layer_norm",
      [](const Operand& x, const Var& weight, MaybeVar bias, double epsilon) {
        return layer_norm(x, weight, or_nothing(bias), epsilon);
      },
      "x"_a, "weight"_a, "bias"_a = none, nb::kw_only(),
      "epsilon"_a = nn::LayerNormOptions().epsilon,
      "Normalizes over the last axes, which have the shape of `weight`.");
  ops.def(
      "interpolate",
      [](const Operand& x, const std::vector<Operand>& sizes, const std::string& mode,
         bool align_corners) { return interpolate(x, sizes, {mode, align_corners}); },
      "x"_a, "sizes"_a, nb::kw_only(), "mode"_a = "nearest", "align_corners"_a = false,
      "Resizes the axes after the channels. `mode` is \"nearest\" or \"linear\".");
  ops.def(
      "scaled_dot_product_attention",
      [](const Operand& query, const Var& key, const Var& value, MaybeVar mask, bool causal,
         const Operand& first_position, double dropout, std::optional<double> scale) {
        return scaled_dot_product_attention(
            query, key, value, {or_nothing(mask), causal, first_position, dropout, scale});
      },
      "query"_a, "key"_a, "value"_a, nb::kw_only(), "mask"_a = none, "causal"_a = false,
      "first_position"_a = 0, "dropout"_a = 0.0, "scale"_a = none,
      "Computes attention as PyTorch's function of this name does. A BOOL mask is true where a\n"
      "query may attend.");
}

void bind_losses(nb::module_& ops) {
  const auto none = nb::none();
  ops.def(
      "cross_entropy",
      [](const Operand& scores, const Var& labels, MaybeVar weight,
         std::optional<int64_t> ignore_index, double label_smoothing,
         const std::string& reduction) {
        return cross_entropy(scores, labels,
                             {or_nothing(weight), ignore_index, label_smoothing, reduction});
      },
      "scores"_a, "labels"_a, nb::kw_only(), "weight"_a = none, "ignore_index"_a = none,
      "label_smoothing"_a = 0.0, "reduction"_a = "mean",
      "Returns the cross-entropy loss. `scores` are logits of shape [rows, classes, ...]. "
      "`labels`\n"
      "are class indices or probabilities.");
  for (const auto& [name, loss] :
       {std::pair("binary_cross_entropy", &binary_cross_entropy),
        std::pair("binary_cross_entropy_with_logits", &binary_cross_entropy_with_logits)}) {
    ops.def(
        name,
        [loss = loss](const Operand& prediction, const Var& target, MaybeVar weight,
                      MaybeVar pos_weight, const std::string& reduction) {
          return loss(prediction, target, {or_nothing(weight), or_nothing(pos_weight), reduction});
        },
        "prediction"_a, "target"_a, nb::kw_only(), "weight"_a = none, "pos_weight"_a = none,
        "reduction"_a = "mean",
        "Returns the binary cross-entropy loss, as PyTorch's function of this name does.");
  }
  ops.def(
      "huber_loss",
      [](const Operand& prediction, const Var& target, double delta, const std::string& reduction) {
        return huber_loss(prediction, target, {delta, reduction});
      },
      "prediction"_a, "target"_a, nb::kw_only(), "delta"_a = 1.0, "reduction"_a = "mean",
      "Returns the Huber loss: half the squared error up to `delta`, and linear beyond.");
  ops.def(
      "mean_squared_error",
      [](const Var& prediction, const Var& target) {
        return mean_squared_error(prediction, target, here());
      },
      "prediction"_a, "target"_a,
      "Returns the mean of (prediction - target) ** 2. The shapes must be equal.");
  ops.def("mean_absolute_error", mean_absolute_error, "prediction"_a, "target"_a,
          "Returns the mean of abs(prediction - target). The shapes must be equal.");
}

}  // namespace

void bind_functional(nb::module_& ops) {
  bind_layer_functions(ops);
  bind_losses(ops);
}

}  // namespace sluice::python
