// What becomes of a block that fails or is cancelled.
//
// A failure is contained by the nearest enclosing scope that has `ok`. The failing block marks that
// scope and cancels its owner. Every block then unwinds in the same way: it stops the blocks of its
// own scopes, innermost first. Only the owner stops at the marked scope, clears its cancellation,
// and continues.
#include <unordered_set>

#include "executor/block.h"
#include "executor/reports.h"
#include "executor/run_state.h"

namespace sluice {

bool Block::gave_up(const std::exception& error) const {
  return cancelled() && dynamic_cast<const Cancelled*>(&error) != nullptr;
}

SiteId Block::site_of_failure(const std::exception& error) const {
  const auto* part = dynamic_cast<const ir::PartFailed*>(&error);
  return part != nullptr ? part->site : plan_.site_of(position_);
}

void Block::note_failure(const std::exception& error) {
  worker_->end_long_work();
  if (gave_up(error)) return;
  const SiteId site = site_of_failure(error);
  if (contain(site, error)) return;
  run_.ending().block_failed(*worker_, site, error,
                             [&] { return run_.items_in_hand().note_for(*this); });
}

bool Block::contain(SiteId site, const std::exception& error) {
  OpenScope* catcher = (scopes_ ? *scopes_ : joined_scope()).catcher();
  while (catcher != nullptr && is_out_of_memory(error) && !catcher->contains_lack_of_memory()) {
    catcher = catcher->outer_catcher;
  }
  if (catcher == nullptr || has_lost_a_variable_ || run_.aborted()) return false;
  try {
    std::string cause = describe_failure(plan_, site, error);
    const std::string warning = plan_.sites.message(site, "warning", cause);
    if (catcher->failed.exchange(true)) return true;
    catcher->cause = std::move(cause);
    runtime::cancel(worker_, *catcher->owner);
    if (Recorder* recorder = run_.recorder()) recorder->fails(*this);
    run_.deadlock_watch().note_contained(site, catcher->cause);
    worker_->begin_long_work();
    run_.engine().log(LogLevel::kWarning, warning);
    worker_->end_long_work();
    return true;
  } catch (const std::bad_alloc&) {
    worker_->end_long_work();
    return false;
  }
}

Block::Next Block::unwind() {
  OpenScope* failed = scope_to_recover_from();
  if (std::exchange(phase_, Phase::kUnwinding) != Phase::kUnwinding && run_.host_channels().any()) {
    for_each_channel_held([&](Object& held) {
      for_each_channel(held, [&](TypedChannel& channel) {
        if (failed == nullptr) return run_.host_channels().note_cut_off(*worker_, channel);
        failed->held_at_failure.push_back(Ref<TypedChannel>::share(&channel));
      });
    });
  }
  note_pause(Activity::kIdle);
  for (OpenScope* open = scopes_.get(); open != nullptr; open = open->outer.get()) {
    open->cancel(*worker_);
    if (open == failed) break;
  }
  for (; scopes_; scopes_ = std::move(scopes_->outer)) {
    if (scopes_->wait(*this) == runtime::Outcome::kParked) return nullptr;
    if (scopes_.get() == failed) return recover();
    for (const Ref<TypedChannel>& channel : scopes_->held_at_failure) {
      run_.host_channels().note_cut_off(*worker_, *channel);
    }
  }
  end();
  return nullptr;
}

// Returns this block's outermost failed scope, or null if there is none or the block must end.
OpenScope* Block::scope_to_recover_from() {
  OpenScope* failed = nullptr;
  for (OpenScope* open = scopes_.get(); open != nullptr; open = open->outer.get()) {
    if (open->failed) failed = open;
  }
  return failed == nullptr || run_.aborted() || scope->has_cancelled(*this) ? nullptr : failed;
}

Block::Next Block::recover() {
  // A canceller sets its flag first. So it either finds the block revived, or its flag is seen
  // below.
  revive();
  if (scope_to_recover_from() != scopes_.get()) {
    runtime::cancel(worker_, *this);
    return unwind();
  }
  for_each_frame([&](const BlockPlan& block, Word* frame, const Instruction* /*unused*/) {
    if (frame <= scopes_->frame) return;
    for (const Slot slot : block.object_slots) runtime::drop(frame[slot]);
  });
  frame_ = scopes_->frame;
  times_found_stuck = 0;
  has_turn_ = false;
  return yield(scopes_->entered_at + scopes_->entered_at->c);
}

void Block::leave_failed_scope(Next ip) {
  position_ = ip;
  std::string cause = std::move(scopes_->cause);
  const std::vector<Ref<TypedChannel>> held_before = std::move(scopes_->held_at_failure);
  scopes_ = std::move(scopes_->outer);
  if (run_.host_channels().any()) {
    // The block can still serve the channels that it has kept.
    std::unordered_set<const TypedChannel*> kept;
    for_each_channel_held([&](Object& held) {
      for_each_channel(held, [&](TypedChannel& channel) { kept.insert(&channel); });
    });
    for (const Ref<TypedChannel>& channel : held_before) {
      if (!kept.contains(channel.get())) run_.host_channels().note_cut_off(*worker_, *channel);
    }
    run_.host_channels().note_contained_failure();
    run_.nudge(*worker_);
  }
  if (!ip->flag) return;
  // Bypass the memory limit, since reaching it may be the cause of the failure.
  const UnderBudget uncounted(nullptr);
  frame_[ip->a].object = Access::leak(Tensor(std::move(cause)));
}

}  // namespace sluice
