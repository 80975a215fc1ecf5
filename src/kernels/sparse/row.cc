#include "kernels/sparse/row.h"

#include <algorithm>
#include <cmath>

namespace sluice {

WeightGroup::WeightGroup(const SparseRule& rule, int64_t weights)
    : rule_(rule), rate_(rule.rate.value_or(is_adam() ? 0.001 : 0.05)), weights_(weights) {}

bool WeightGroup::is_shared() const {
  return rule_.kind == SparseRule::kSharedAdaGrad || rule_.kind == SparseRule::kSharedAdam;
}

bool WeightGroup::is_adam() const {
  return rule_.kind == SparseRule::kAdam || rule_.kind == SparseRule::kSharedAdam;
}

int64_t WeightGroup::floats() const {
  if (weights_ == 0 || rule_.kind == SparseRule::kSgd) return weights_;
  return weights_ + (is_adam() ? 2 * copies() + 2 : copies());
}

void WeightGroup::append_to(std::vector<float>& row, RandomKey key) const {
  const size_t first = row.size();
  row.reserve(first + floats());
  row.resize(first + floats());
  Random random(key);
  for (int64_t i = 0; i < weights_ && rule_.initial_range > 0; ++i) {
    row[first + i] = static_cast<float>((2 * random.uniform() - 1) * rule_.initial_range);
  }
  if (is_adam() && weights_ > 0) {
    row.end()[-2] = static_cast<float>(rule_.beta1);
    row.end()[-1] = static_cast<float>(rule_.beta2);
  }
}

void WeightGroup::step(float* weights, const float* gradients, float shows) const {
  if (weights_ == 0) return;
  if (rule_.kind == SparseRule::kSgd) {
    for (int64_t i = 0; i < weights_; ++i) weights[i] -= rate_ * gradients[i];
  } else if (is_adam()) {
    step_adam(weights, gradients);
  } else {
    step_adagrad(weights, gradients, shows);
  }
  for (float& weight : std::span(weights, weights_)) {
    if (rule_.min_bound) weight = std::max(weight, static_cast<float>(*rule_.min_bound));
    if (rule_.max_bound) weight = std::min(weight, static_cast<float>(*rule_.max_bound));
  }
}

void WeightGroup::step_adagrad(float* weights, const float* gradients, float shows) const {
  const auto initial = static_cast<float>(rule_.initial_g2sum);
  float* sums = weights + weights_;
  float squares = 0;
  for (int64_t i = 0; i < weights_; ++i) {
    float& sum = sums[is_shared() ? 0 : i];
    const float gradient = gradients[i] / shows;
    weights[i] -= rate_ * gradient * std::sqrt(initial / (initial + sum));
    (is_shared() ? squares : sum) += gradient * gradient;
  }
  if (is_shared()) sums[0] += squares / static_cast<float>(weights_);
}

void WeightGroup::step_adam(float* weights, const float* gradients) const {
  const auto beta1 = static_cast<float>(rule_.beta1);
  const auto beta2 = static_cast<float>(rule_.beta2);
  float* means = weights + weights_;
  float* squares = means + copies();
  float* powers = squares + copies();
  const float rate = rate_ * std::sqrt(1 - powers[1]) / (1 - powers[0]);
  float total_mean = 0;
  float total_square = 0;
  for (int64_t i = 0; i < weights_; ++i) {
    const int64_t own = is_shared() ? 0 : i;
    const float mean = beta1 * means[own] + (1 - beta1) * gradients[i];
    const float square = beta2 * squares[own] + (1 - beta2) * gradients[i] * gradients[i];
    weights[i] -= rate * mean / (std::sqrt(square) + static_cast<float>(rule_.epsilon));
    if (is_shared()) {
      total_mean += mean;
      total_square += square;
    } else {
      means[i] = mean;
      squares[i] = square;
    }
  }
  if (is_shared()) {
    means[0] = total_mean / static_cast<float>(weights_);
    squares[0] = total_square / static_cast<float>(weights_);
  }
  powers[0] *= beta1;
  powers[1] *= beta2;
}

RowRules::RowRules(const SparseAccessor& accessor)
    : accessor_(accessor), w_(accessor.w, 1), embedding_(accessor.embedding, accessor.width) {}

// Scores are rounded to FLOAT32, and so are the thresholds, so that a score equal to a threshold
// compares as equal.
float RowRules::score(float shows, float clicks) const {
  return static_cast<float>((shows - clicks) * accessor_.nonclk_coeff +
                            clicks * accessor_.click_coeff);
}

bool RowRules::earns_embedding(const Row& row) const {
  return score(row) >= static_cast<float>(accessor_.embedx_threshold);
}

void RowRules::extend_if_earned(Row& row, RandomKey key) const {
  if (!has_embedding(row) && earns_embedding(row)) embedding_.append_to(row, key.with(1));
}

RowRules::Row RowRules::create(RandomKey key) const {
  Row row(kW);
  row[kSlot] = -1;
  w_.append_to(row, key.with(0));
  extend_if_earned(row, key);
  return row;
}

void RowRules::update(Row& row, const float* pushed, RandomKey key) const {
  const float shows = pushed[kPushedShows];
  row[kSlot] = pushed[kPushedSlot];
  row[kUnseenDays] = 0;
  row[kDeltaScore] += score(shows, pushed[kPushedClicks]);
  row[kShows] += shows;
  row[kClicks] += pushed[kPushedClicks];
  // Dividing by zero shows would make the row NaN permanently.
  const float divisor = accessor_.show_scale && shows > 0 ? shows : 1;
  w_.step(&row[kW], pushed + kWGradient, divisor);
  if (has_embedding(row)) {
    embedding_.step(row.data() + short_floats(), pushed + kEmbeddingGradient, divisor);
  }
  extend_if_earned(row, key);
}

bool RowRules::admits(const float* pushed, double draw) const {
  return !accessor_.admit_by_score || draw < score(pushed[kPushedShows], pushed[kPushedClicks]);
}

void RowRules::select(const Row& row, float* pulled) const {
  std::copy_n(&row[kShows], kPulledHead, pulled);
  if (has_embedding(row)) {
    std::copy_n(row.data() + short_floats(), accessor_.width, pulled + kPulledHead);
  }
}

void RowRules::merge(float* total, const float* pushed) const {
  for (int64_t i = kPushedShows; i < pushed_floats(); ++i) total[i] += pushed[i];
}

bool RowRules::shrink(Row& row) const {
  row[kShows] *= static_cast<float>(accessor_.decay_rate);
  row[kClicks] *= static_cast<float>(accessor_.decay_rate);
  return score(row) < static_cast<float>(accessor_.delete_threshold) ||
         row[kUnseenDays] > accessor_.delete_after_unseen_days;
}

bool RowRules::belongs_in_save(const Row& row, SparseSaveMode mode) const {
  if (mode != SparseSaveMode::kDelta && mode != SparseSaveMode::kBase) return true;
  const double least_change = mode == SparseSaveMode::kDelta ? accessor_.delta_threshold : 0;
  return score(row) >= static_cast<float>(accessor_.base_threshold) &&
         row[kDeltaScore] >= static_cast<float>(least_change) &&
         row[kUnseenDays] <= accessor_.delta_keep_days;
}

bool RowRules::saves_embedding(const Row& row) const {
  return has_embedding(row) && earns_embedding(row);
}

void RowRules::mark_saved(Row& row, SparseSaveMode mode) {
  if (mode == SparseSaveMode::kDelta || mode == SparseSaveMode::kBase) row[kDeltaScore] = 0;
  if (mode == SparseSaveMode::kAllAndAge) ++row[kUnseenDays];
}

}  // namespace sluice
