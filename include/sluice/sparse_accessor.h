// What a row of a sparse table holds and how it changes; docs/parameter-server.md has the rules.
#pragma once

#include <cstdint>
#include <optional>

#pragma GCC visibility push(default)
namespace sluice {

/// How a gradient changes some of a row's weights.
struct SparseRule {
  /// The shared kinds keep one accumulator, or one pair of moments, for all the weights.
  enum Kind { kSgd, kAdaGrad, kSharedAdaGrad, kAdam, kSharedAdam };

  Kind kind = kSharedAdaGrad;
  /// If absent, 0.001 for Adam and 0.05 for the others.
  std::optional<double> rate;
  /// New weights are uniform within plus and minus this, by the run's seed and the row's key.
  double initial_range = 1e-4;
  /// Each step clamps the weights to these.
  std::optional<double> min_bound;
  std::optional<double> max_bound;
  /// For AdaGrad: the sum of squared gradients at which the step has shrunk by the root of 2.
  double initial_g2sum = 3;
  /// For Adam.
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
};

/// A row counts its shows and clicks, and has one weight `w` and an embedding. Its score is
/// (shows - clicks) * nonclk_coeff + clicks * click_coeff.
struct SparseAccessor {
  /// Of the embedding.
  int64_t width = 8;
  SparseRule w;
  SparseRule embedding;
  /// A row gets its embedding once its score reaches this; with 0, from the start.
  double embedx_threshold = 10;

  double nonclk_coeff = 0.1;
  double click_coeff = 1;
  /// Whether AdaGrad divides a gradient by the shows pushed with it.
  bool show_scale = true;
  /// Whether a push to an unknown key makes its row only with the probability of the push's score.
  bool admit_by_score = false;

  /// For shrinking.
  double decay_rate = 0.98;
  double delete_threshold = 0.8;
  double delete_after_unseen_days = 30;

  /// For delta and base saves.
  double base_threshold = 1.5;
  double delta_threshold = 0.25;
  double delta_keep_days = 16;
};

/// Which rows a save holds. The numbers are those of the kernel sparse_export.
enum class SparseSaveMode {
  kAll = 0,
  /// Those that score well, have changed enough since the last such save, and were seen lately.
  kDelta = 1,
  /// Likewise, however little they have changed.
  kBase = 2,
  /// All; afterwards each has been unseen for one more day.
  kAllAndAge = 3,
};

}  // namespace sluice
#pragma GCC visibility pop
