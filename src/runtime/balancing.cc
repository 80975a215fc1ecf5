// How tasks move between workers: stealing, splitting and merging.
#include <algorithm>
#include <mutex>

#include "runtime/scheduler.h"
#include "runtime/worker.h"

namespace sluice::runtime {

void Worker::count_crossing(const Owner& other, int64_t cost) {
  if (other.group() != &scheduler_ || &other == owner_) return;
  crossed_with_ = &other;
  crossing_cost_ += cost;
  spend(cost);
}

void Worker::set_grain(Grain grain) {
  const Grain before = grain_.load(std::memory_order_relaxed);
  if (before == grain) return;
  {
    const std::lock_guard lock(queue_lock_);
    grain_.store(grain, std::memory_order_relaxed);
    queue_is_open_ = grain == Grain::kCoarse;
    offer_.store(queue_is_open_ ? Offer::kAny : Offer::kNone, std::memory_order_relaxed);
    // Workers merge only into one with fine work, so a sleeping worker's inbox stays empty.
    inbox_.move_to(queue_);
  }
  if (grain == Grain::kFine) ++scheduler_.fine_workers_;
  if (before != Grain::kFine) return;
  --scheduler_.fine_workers_;
  fine_spells_.fetch_add(1, std::memory_order_relaxed);
  split_from_ = nullptr;
}

void Worker::open_queue() {
  if (next_ != nullptr) push(*std::exchange(next_, nullptr), RunQueue::kWoken);
  set_grain(Grain::kCoarse);
}

bool Worker::balance_fine_work(Task& next, const FineSlice& slice) {
  set_grain(Grain::kFine);
  splits_.count_slice(slice.work, slice.crossing_cost);
  judge_split();
  if (splits_.should_merge()) {
    splits_.forgive();
    return !merge_into_another(next);
  }
  if (queue_is_open_) {
    if (offer_ == Offer::kNone || !scheduler_.has_searcher()) set_offer(Offer::kNone);
  } else if (splits_.may_offer() && slice.kept_others_waiting && queue_.size() > 0 &&
             scheduler_.has_idle_core()) {
    splits_.offered();
    set_offer(Offer::kHalf);
    scheduler_.wake_one();
  }
  return true;
}

void Worker::set_offer(Offer offer) {
  const std::lock_guard lock(queue_lock_);
  offer_.store(offer, std::memory_order_relaxed);
  offered_pause_ = splits_.pause();
  queue_is_open_ = offer != Offer::kNone;
}

// A split has paid off if both workers have stayed busy and seldom used each other's channels.
void Worker::judge_split() {
  if (split_paid_.load(std::memory_order_relaxed) && split_paid_.exchange(false)) {
    splits_.split_paid();
  }
  if (split_from_ == nullptr || !splits_.is_calm()) return;
  Worker& giver = *std::exchange(split_from_, nullptr);
  if (giver.fine_spells_.load(std::memory_order_relaxed) != givers_spell_) return;
  splits_.split_paid();
  giver.split_paid_.store(true, std::memory_order_relaxed);
}

bool Worker::merge_into_another(Task& next) {
  const auto found = std::ranges::find(scheduler_.workers_, crossed_with_,
                                       [](const auto& worker) { return worker->owner_; });
  if (found == scheduler_.workers_.end() || (*found)->grain_ != Grain::kFine) return false;
  set_grain(Grain::kUnknown);
  Worker& other = **found;
  const std::lock_guard lock(other.queue_lock_);
  if (other.grain_ != Grain::kFine) return false;
  other.inbox_.push(next, RunQueue::kWoken);
  queue_.move_to(other.inbox_);
  return true;
}

void Worker::take_inbox() {
  const std::lock_guard lock(queue_lock_);
  inbox_.move_to(queue_);
}

bool Worker::steal_from(Worker& victim) {
  constexpr size_t kMostStolen = 16;
  if (!victim.offers_tasks()) return false;
  RunQueue stolen;
  {
    const std::lock_guard lock(victim.queue_lock_);
    if (!victim.offers_tasks()) return false;
    if (victim.offer_ == Offer::kHalf) {
      victim.queue_.move_half_to(stolen);
      victim.offer_.store(Offer::kNone, std::memory_order_relaxed);
      splits_.begin_trial(victim.offered_pause_);
      split_from_ = &victim;
      givers_spell_ = victim.fine_spells_.load(std::memory_order_relaxed);
    } else {
      const size_t count = std::min((victim.queue_.size() + 1) / 2, kMostStolen);
      while (stolen.size() < count) stolen.push(*victim.queue_.pop_oldest(), RunQueue::kWoken);
    }
  }
  const QueueGuard guard(*this);
  stolen.move_to(queue_);
  return true;
}

}  // namespace sluice::runtime
