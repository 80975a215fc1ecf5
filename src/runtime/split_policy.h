#pragma once

#include <algorithm>
#include <cstdint>

namespace sluice::runtime {

// When a worker with fine-grained work should split it with an idle one, and when two should merge.
//
// There is no way to know in advance whether tasks form groups that seldom communicate, so each
// split is a trial. Each offer lengthens the pause before the next, and only a successful split
// resets it. A longer pause allows a longer trial, since moving a large group is expensive at
// first. Failed trials thus take a small, fixed share of the time. All times are counted in slices.
class SplitPolicy {
 public:
  static constexpr int kShortestPause = 4;
  static constexpr int kLongestPause = 4096;
  static constexpr int kSlicesOfProof = 8;

  // After each fine slice, with its work and what its crossings cost, in the same units.
  void count_slice(int64_t work, int64_t crossing_cost) {
    const int64_t excess = crossing_cost - work / 4;
    debt_ = std::max<int64_t>(debt_ + excess, 0);
    calm_slices_ = excess > 0 ? 0 : std::min(calm_slices_ + 1, kSlicesOfProof);
    wait_ = std::max(wait_ - 1, 0);
  }

  bool may_offer() const { return wait_ == 0; }
  bool should_merge() const { return debt_ > kLeastTrial + pause_ * kTrialPerSliceOfPause; }
  bool is_calm() const { return calm_slices_ == kSlicesOfProof; }
  int pause() const { return pause_; }

  void offered() { begin_trial(std::min(4 * pause_, kLongestPause)); }
  // The pause moves with the tasks, or a group would start afresh on each new worker.
  void begin_trial(int pause) {
    wait_ = pause_ = pause;
    debt_ = calm_slices_ = 0;
  }
  void forgive() { debt_ = 0; }
  void split_paid() {
    pause_ = kShortestPause;
    wait_ = 0;
  }

 private:
  static constexpr int64_t kLeastTrial = 16'384;
  static constexpr int64_t kTrialPerSliceOfPause = 128;

  int pause_ = kShortestPause;
  int wait_ = kShortestPause;
  int calm_slices_ = 0;
  int64_t debt_ = 0;  // What crossings have cost beyond their allowance.
};

}  // namespace sluice::runtime
