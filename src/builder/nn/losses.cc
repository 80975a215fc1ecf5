#include "sluice/nn/losses.h"

#include "base/fail.h"
#include "base/text.h"
#include "builder/sizes.h"
#include "kernels/shape/axes.h"
#include "sluice/ops.h"
#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

Var reduced_loss(const Var& losses, const std::string& reduction) {
  if (reduction == "mean") return reduce_mean(losses);
  if (reduction == "sum") return reduce_sum(losses);
  if (reduction == "none") return losses;
  refuse_for(losses, "the reduction is " + quote(reduction) + ", not mean, sum or none");
}

Var target_for(const Var& prediction, const Var& target) {
  expect_sizes(target, sizes_of(prediction), "the target");
  return in_dtype(target, prediction.type().dtype());
}

Var weighted_log_softmax(const Var& scores, const Var& weight) {
  Var logs = log_softmax(scores, 1);
  if (!weight.has_value()) return logs;
  std::vector<Operand> spread(rank_of(scores) - 1, 1);
  spread[0] = size_of(scores, 1);
  expect_sizes(weight, {spread[0]}, "the classes' weights");
  return logs * reshape(weight, spread);
}

Var soft_label_loss(const Var& scores, const Var& labels, const CrossEntropyOptions& options) {
  if (options.ignore_index) refuse_for(labels, "ignore_index needs integer labels");
  if (rank_of(labels) != rank_of(scores)) {
    refuse_for(labels, fmt::format("the labels are {}, but must be integers, or probabilities in "
                                   "the shape of the scores",
                                   to_string(labels.type())));
  }
  const Var shares = target_for(scores, labels);
  const Var logs = weighted_log_softmax(scores, options.weight);
  Var losses = -reduce_sum(logs * shares, {{1}});
  if (const double smoothing = options.label_smoothing; smoothing > 0) {
    losses = losses * (1 - smoothing);
    losses = losses - reduce_mean(logs, {{1}}) * smoothing;
  }
  return reduced_loss(losses, options.reduction);
}

Var hard_label_loss(const Var& scores, const Var& labels, const CrossEntropyOptions& options) {
  std::vector<Operand> args{scores, labels};
  if (options.weight.has_value()) args.emplace_back(options.weight);
  Attributes attributes;
  if (options.reduction != "mean") attributes["reduction"] = options.reduction;
  if (options.ignore_index) attributes["ignore_index"] = *options.ignore_index;
  return apply("softmax_cross_entropy_loss", args, attributes);
}

// Reduces the rows' losses as softmax_cross_entropy_loss does its own.
Var reduced_as_labels(Var losses, const Var& labels, const CrossEntropyOptions& options) {
  const Var classes = in_dtype(labels, DType::kInt64);
  const Var counted =
      options.ignore_index ? classes != *options.ignore_index : ones_like(cast<bool>(classes));
  if (options.ignore_index) losses = where(counted, losses, 0);
  if (options.reduction != "mean") return reduced_loss(losses, options.reduction);
  const Var weights = options.weight.has_value()
                          ? where(counted, gather(options.weight, where(counted, classes, 0)), 0)
                          : cast(counted, losses.type().dtype());
  const Var total = reduce_sum(weights);
  // With every label ignored, the other part of the loss is NaN, but its gradient is zero.
  const Var divisor = where(total == 0, 1, total);
  return reduce_sum(losses) / divisor;
}

// For each row, how much greater the loss is against evenly spread labels than against its own.
// Both hold the same log-sum-exp, which cancels, so no second softmax is needed.
Var even_label_excess(const Var& scores, const Var& labels) {
  // Labels out of range are ignored or refused by the loss itself.
  const Var last = apply("size", {scores}, {{"axis", 1}}) - 1;
  const Var classes = clip(in_dtype(labels, DType::kInt64), 0, last);
  const Var own = squeeze(gather_elements(scores, unsqueeze(classes, 1), 1), 1);
  return own - reduce_mean(scores, {{1}});
}

Var smoothed_label_loss(const Var& scores, const Var& labels, const CrossEntropyOptions& options) {
  const double smoothing = options.label_smoothing;
  if (options.weight.has_value()) {
    const Var hard = hard_label_loss(scores, labels, options) * (1 - smoothing);
    const Var even = -reduce_mean(weighted_log_softmax(scores, options.weight), {{1}});
    return hard + reduced_as_labels(even, labels, options) * smoothing;
  }
  // Emitted first, so that its gradient comes last and is added to the loss's gradient in place.
  const Var excess =
      reduced_as_labels(even_label_excess(scores, labels), labels, options) * smoothing;
  return hard_label_loss(scores, labels, options) + excess;
}

bool has_label_for_each_row(const Var& scores, const Var& labels) {
  if (!labels.has_value() || !is_integer(labels.type().dtype()) || rank_of(scores) < 2)
    return false;
  const Shape rows = splice(scores.type().shape(), 1, 2, {});
  return compatible(labels.type(), Type(labels.type().dtype(), rows));
}

// From the losses that a target of 1 and a target of 0 would have.
Var binary_loss(const Var& of_one, const Var& of_zero, const Var& targets,
                const BinaryCrossEntropyOptions& options) {
  const Var ones = target_for(of_one, targets);
  const Var zeros = 1 - ones;
  Var losses = ones * of_one;
  if (options.pos_weight.has_value()) losses = losses * options.pos_weight;
  losses = losses + zeros * of_zero;
  if (options.weight.has_value()) losses = losses * options.weight;
  if (options.weight.has_value() || options.pos_weight.has_value()) {
    expect_sizes(losses, sizes_of(of_one), "the weighted losses");
  }
  return reduced_loss(losses, options.reduction);
}

// PyTorch's bound keeps the loss finite. The inner where() keeps the gradient finite too.
Var bounded_minus_log(const Var& probabilities) {
  const Var is_zero = probabilities == 0;
  return where(is_zero, 100, -log(where(is_zero, 1, probabilities)));
}

}  // namespace

Var cross_entropy(const Operand& scores, const Var& labels, const CrossEntropyOptions& options) {
  const Var& x = tensor_of(scores);
  const OriginScope scope(x.builder(), scores.origin());
  const double smoothing = options.label_smoothing;
  if (!(smoothing >= 0 && smoothing <= 1)) {
    refuse_for(x, fmt::format("label_smoothing is {}, not in [0, 1]", smoothing));
  }
  if (labels.has_value() && is_float(tensor_of(labels).type().dtype())) {
    expect_rank_from(x, 2, "the scores");
    return soft_label_loss(x, labels, options);
  }
  // The plain loss has the best message for labels that do not fit.
  if (smoothing == 0 || !has_label_for_each_row(x, labels))
    return hard_label_loss(x, labels, options);
  return smoothed_label_loss(x, labels, options);
}

Var binary_cross_entropy(const Operand& probabilities, const Var& targets,
                         const BinaryCrossEntropyOptions& options) {
  const Var& p = tensor_of(probabilities);
  const OriginScope scope(p.builder(), probabilities.origin());
  apply("check_range", {reduce_sum(cast<int64_t>(clip(p, 0, 1) != p)), 0, 0},
        {{"what", "the number of probabilities outside [0, 1]"}});
  const Var of_one = bounded_minus_log(p);
  return binary_loss(of_one, bounded_minus_log(1 - p), targets, options);
}

Var binary_cross_entropy_with_logits(const Operand& logits, const Var& targets,
                                     const BinaryCrossEntropyOptions& options) {
  const Var& x = tensor_of(logits);
  const OriginScope scope(x.builder(), logits.origin());
  const Var of_one = softplus(-x);
  return binary_loss(of_one, softplus(x), targets, options);
}

Var huber_loss(const Operand& prediction, const Var& target, const HuberOptions& options) {
  const Var& x = tensor_of(prediction);
  const OriginScope scope(x.builder(), prediction.origin());
  if (!(options.delta > 0)) refuse_for(x, fmt::format("delta is {}, not above 0", options.delta));
  const Var error = abs(x - target_for(x, target));
  const Var curved = minimum(error, options.delta);
  return reduced_loss(curved * (error - curved * 0.5), options.reduction);
}

Var mean_absolute_error(const Operand& prediction, const Var& target) {
  const Var& x = tensor_of(prediction);
  const OriginScope scope(x.builder(), prediction.origin());
  return reduce_mean(abs(x - target_for(x, target)));
}

}  // namespace sluice
