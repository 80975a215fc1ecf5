// The ops in which a block may wait, and how the block resumes from each.
#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "executor/block.h"
#include "executor/ranks/remote.h"
#include "executor/reports.h"
#include "executor/run_state.h"

namespace sluice {
namespace {

using runtime::Outcome;

[[noreturn]] void fail_on_closed(bool sends, const std::string& variable,
                                 const runtime::Channel& channel) {
  const Remote* link = Remote::of(channel);
  fail("cannot {} channel {}{}: it is closed{}; name a variable in `ok` to handle that",
       sends ? "send on" : "receive from", quote(variable),
       link ? " (" + link->describe() + ")" : "", sends ? "" : " and empty");
}

std::span<const Value> items_in(Word list) {
  return static_cast<const detail::ListBody*>(list.object)->items;
}

Activity activity_in(const SelectPlan& select) {
  const auto has = [&](SelectPlan::Action action) {
    return std::ranges::count(select.cases, action, &SelectPlan::Case::action) > 0;
  };
  if (has(SelectPlan::Action::kSend) == has(SelectPlan::Action::kRecv)) return Activity::kIdle;
  return has(SelectPlan::Action::kSend) ? Activity::kSending : Activity::kReceiving;
}

}  // namespace

Block::Next Block::resume() {
  switch (phase_) {
    case Phase::kBetweenOps:
      return on_done_;
    case Phase::kInTransfer:
      return transfer_failed(outcome);
    case Phase::kInSelect:
      return select_ended(select().finish(worker_, *this));
    case Phase::kInScope:
      return leave_scope(position_);
    case Phase::kAwaitingThread:
      return outcome == Outcome::kDone ? run_blocking_kernel() : transfer_failed(outcome);
    case Phase::kHeld:
      if (outcome == Outcome::kDone) return on_done_;
      break;
    case Phase::kUnwinding:
      break;
  }
  return unwind();
}

void Block::for_each_waiter(FunctionRef<void(runtime::Waiter&)> visit) {
  if (phase_ == Phase::kInTransfer) return visit(waiter_);
  for (runtime::Waiter& waiter : select().cases()) visit(waiter);
}

Block::Next Block::transfer_failed(Outcome result) {
  if (result == Outcome::kCancelled) {
    waiter_.channel->withdraw(worker_, waiter_);
    return unwind();
  }
  if (position_->opcode == Opcode::kTurnRecv) return position_ + 1;
  if (position_->c != 0) return position_ + position_->c;
  fail_on_closed(waiter_.sends, channel_variable(*this, waiter_), *waiter_.channel);
}

Block::Next Block::close(Next ip) {
  position_ = ip;
  if (stops_at(ip, Activity::kIdle)) return nullptr;
  if (Recorder* recorder = run_.recorder()) recorder->closes(*this);
  const bool was_open = run_.close(*worker_, TypedChannel::of(frame_[ip->a]));
  if (!was_open && !ip->flag) {
    fail("cannot close channel {}: it is closed already",
         quote(plan_.sites[plan_.site_of(ip)].op->channel_close().channel()));
  }
  frame_[ip->b].integer = was_open;
  return ip + 1;
}

double Block::time_left(double ms) {
  Checkpointer* checkpointer = run_.checkpointer();
  return checkpointer == nullptr ? ms : checkpointer->take_time_left(*this).value_or(ms);
}

runtime::Select& Block::new_select() {
  select_is_wide_ = false;
  return *new (&select()) runtime::Select;
}

runtime::Select& Block::new_wide_select(size_t cases) {
  if (!wide_select_) wide_select_ = std::make_unique<runtime::SelectRoom>();
  runtime::Select& made = wide_select_->renew(cases);
  select_is_wide_ = true;
  worker_->spend(static_cast<int64_t>(cases));
  return made;
}

[[gnu::noinline]] runtime::Select& Block::new_select_with_lists(const SelectPlan& plan) {
  size_t cases = 0;
  for (const SelectPlan::Case& each : plan.cases) {
    cases += each.over_list ? items_in(frame_[each.operand]).size() : 1;
  }
  return new_wide_select(cases);
}

Block::Next Block::start_select(Next ip) {
  using Action = SelectPlan::Action;
  position_ = ip;
  const SelectPlan& plan = plan_.selects[ip->b];
  if (stops_at(ip, watched_ ? activity_in(plan) : Activity::kIdle)) return nullptr;
  runtime::Select& choice = plan.has_list ? new_select_with_lists(plan) : new_select();
  // The case to take if no channel is ready in time. A default counts as the earliest timeout.
  const SelectPlan::Case* fallback = nullptr;
  double earliest = 0;
  uint32_t ties = 0;
  for (const SelectPlan::Case& each : plan.cases) {
    if (frame_[each.when].integer == 0) continue;
    if (each.action <= Action::kRecv) {
      const bool sends = each.action == Action::kSend;
      const auto add = [&](TypedChannel& channel) {
        choice.add(this, channel,
                   sends ? runtime::Message{frame_, &plan_.fields[each.message]}
                         : runtime::Message{frame_ + each.message},
                   sends, &each - plan.cases.data());
      };
      if (each.over_list) [[unlikely]] {
        for (const Value& item : items_in(frame_[each.operand])) add(TypedChannel::of(item));
      } else {
        add(TypedChannel::of(frame_[each.operand]));
      }
      continue;
    }
    const double ms =
        each.action == Action::kDefault ? -1 : std::max(0.0, frame_[each.operand].real);
    if (fallback == nullptr || ms < earliest) ties = 0;
    if (ties > 0 && (ms > earliest || plan.prioritized)) continue;
    if (++ties == 1 || worker_->random(ties) == 0) fallback = &each;
    earliest = ms;
  }
  if (watched_) {
    for (const runtime::Waiter& each : choice.cases())
      check_link_direction(*each.channel, each.sends);
    earliest = time_left(earliest);
  }
  phase_ = Phase::kInSelect;
  on_done_ = fallback == nullptr ? nullptr : ip + fallback->on_done;
  worker_->count_message();
  worker_->spend(std::ssize(plan.cases));
  return select_ended(
      choice.start(*worker_, *this, plan.prioritized,
                   fallback == nullptr ? runtime::Select::kNoTimeout : std::max(earliest, 0.0)));
}

Block::Next Block::sleep(Next ip) {
  position_ = ip;
  if (stops_at(ip, Activity::kSleeping)) return nullptr;
  double ms = frame_[ip->a].real;
  if (watched_) ms = time_left(ms);
  if (!(ms > 0)) return yield(ip + 1);
  phase_ = Phase::kInSelect;
  on_done_ = ip + 1;
  return select_ended(new_select().start(*worker_, *this, true, ms));
}

Block::Next Block::select_ended(Outcome result) {
  if (result == Outcome::kParked) return nullptr;
  if (result == Outcome::kCancelled) return unwind();
  if (result == Outcome::kTimedOut) {
    if (watched_ && run_.holding() && run_.checkpointer()->is_final()) return hold(on_done_);
    if (Recorder* recorder = run_.recorder()) recorder->times_out(*this);
    return on_done_;
  }
  const runtime::Select::Case& taken = select().cases()[select().chosen()];
  const SelectPlan::Case& chosen = plan_.selects[position_->b].cases[taken.id];
  if (chosen.over_list) [[unlikely]]
    frame_[chosen.index].integer = select().position_among_like(taken);
  if (result == Outcome::kDone) return position_ + chosen.on_done;
  if (chosen.on_closed != 0) return position_ + chosen.on_closed;
  fail_on_closed(taken.sends, waiters_name(*this, taken), *taken.channel);
}

Block::Next Block::leave_scope(Next ip) {
  position_ = ip;
  if (stops_at(ip, Activity::kIdle)) return nullptr;
  if (ip->flag) scopes_->cancel(*worker_);
  phase_ = Phase::kInScope;
  const Outcome result = scopes_->wait(*this);
  if (result == Outcome::kParked) return nullptr;
  // Its last block may have failed just now.
  if (result == Outcome::kCancelled || scopes_->failed) return unwind();
  scopes_ = std::move(scopes_->outer);
  return ip + 1;
}

}  // namespace sluice
