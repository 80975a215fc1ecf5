// Losses with PyTorch's results, beyond the two of sluice/nn.h. A target has the shape of the
// prediction: they do not broadcast. Each `reduction` is "mean", "sum", or "none" for the loss of
// every element.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "sluice/nn.h"

#pragma GCC visibility push(default)
namespace sluice {

struct CrossEntropyOptions {
  /// [classes]. With integer labels, the mean divides by the sum of their weights.
  Var weight;
  /// A label that adds nothing to the loss, and does not count in the mean.
  std::optional<int64_t> ignore_index;
  /// The share of each label that is spread over all the classes.
  double label_smoothing = 0;
  std::string reduction = "mean";
};

/// `scores` are [rows, classes, ...]. `labels` are integers [rows, ...], or the classes'
/// probabilities in the shape of the scores.
Var cross_entropy(const Operand& scores, const Var& labels, const CrossEntropyOptions& options);

struct BinaryCrossEntropyOptions {
  /// Multiplies each element's loss, and broadcasts.
  Var weight;
  /// Multiplies only the loss of the positive class.
  Var pos_weight;
  std::string reduction = "mean";
};

/// The target is from 0 to 1, in any dtype. A probability outside that range fails the run.
Var binary_cross_entropy(const Operand& probabilities, const Var& target,
                         const BinaryCrossEntropyOptions& options = {});
/// The loss of sigmoid(logits), computed so that it and its gradient stay precise for large logits.
Var binary_cross_entropy_with_logits(const Operand& logits, const Var& target,
                                     const BinaryCrossEntropyOptions& options = {});

struct HuberOptions {
  double delta = 1;
  std::string reduction = "mean";
};

/// Half the squared error up to `delta`, and a straight line beyond.
Var huber_loss(const Operand& prediction, const Var& target, const HuberOptions& options = {});
Var mean_absolute_error(const Operand& prediction, const Var& target);

}  // namespace sluice
#pragma GCC visibility pop
