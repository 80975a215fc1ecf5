// What an accessor does to one row. A stored row is the counters below, w and its rule's state, and
// then, once the row's score reaches the threshold, the embedding and its rule's state.
#pragma once

#include <span>
#include <vector>

#include "kernels/random/generator.h"
#include "sluice/sparse_accessor.h"

namespace sluice {

// An update rule for a fixed number of weights. In the row, the rule's state follows the weights.
class WeightGroup {
 public:
  WeightGroup(const SparseRule& rule, int64_t weights);

  int64_t floats() const;
  void append_to(std::vector<float>& row, RandomKey key) const;
  void step(float* weights, const float* gradients, float shows) const;

 private:
  bool is_shared() const;
  bool is_adam() const;
  // How many of each accumulator or moment there are.
  int64_t copies() const { return is_shared() ? 1 : weights_; }
  void step_adagrad(float* weights, const float* gradients, float shows) const;
  void step_adam(float* weights, const float* gradients) const;

  SparseRule rule_;
  float rate_;
  int64_t weights_;
};

class RowRules {
 public:
  using Row = std::vector<float>;
  enum Stored { kSlot, kUnseenDays, kDeltaScore, kShows, kClicks, kW };
  enum Pushed { kPushedSlot, kPushedShows, kPushedClicks, kWGradient, kEmbeddingGradient };
  // Shows, clicks and w come before the embedding.
  static constexpr int kPulledHead = 3;

  explicit RowRules(const SparseAccessor& accessor);

  const SparseAccessor& accessor() const { return accessor_; }
  // A stored row's floats without and with its embedding.
  int64_t short_floats() const { return kW + w_.floats(); }
  int64_t full_floats() const { return short_floats() + embedding_.floats(); }
  int64_t pulled_floats() const { return kPulledHead + accessor_.width; }
  int64_t pushed_floats() const { return kEmbeddingGradient + accessor_.width; }

  // `key` decides the initial weights, and is the same for all calls on one row.
  Row create(RandomKey key) const;
  void update(Row& row, const float* pushed, RandomKey key) const;
  // Whether a push to an unknown key creates its row, given a uniform draw from [0, 1).
  bool admits(const float* pushed, double draw) const;
  // `pulled` starts as zeros.
  void select(const Row& row, float* pulled) const;
  void merge(float* total, const float* pushed) const;
  // Returns whether to delete the row.
  bool shrink(Row& row) const;

  bool belongs_in_save(const Row& row, SparseSaveMode mode) const;
  bool saves_embedding(const Row& row) const;
  static void mark_saved(Row& row, SparseSaveMode mode);

 private:
  float score(float shows, float clicks) const;
  float score(const Row& row) const { return score(row[kShows], row[kClicks]); }
  bool has_embedding(const Row& row) const { return std::ssize(row) == full_floats(); }
  bool earns_embedding(const Row& row) const;
  void extend_if_earned(Row& row, RandomKey key) const;

  SparseAccessor accessor_;
  WeightGroup w_;
  WeightGroup embedding_;
};

}  // namespace sluice
