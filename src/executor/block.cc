#include "executor/block.h"

#include <algorithm>

#include "base/fail.h"
#include "base/limits.h"
#include "executor/function_call.h"
#include "executor/run_state.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

int64_t block_bytes(const BlockPlan& plan) {
  return static_cast<int64_t>(sizeof(Block) + plan.stack_words * sizeof(Word) +
                              runtime::Select::bytes_for(plan.select_cases));
}

}  // namespace

Block::Block(RunState& run, uint32_t block, SiteId started_at)
    : Task(run.scheduler),
      watched_(run.watched()),
      root_block_(block),
      started_at_(started_at),
      run_(run),
      plan_(run.plan()),
      frame_(stack()),
      position_(&plan_.code[plan_.blocks[block].entry]),
      on_done_(position_) {
  waiter_.task = this;
  waiter_.queued = false;
  std::ranges::copy(plan_.blocks[block].frame, frame_);
}

Block::~Block() = default;

Block& Block::make(RunState& run, uint32_t block, SiteId started_at) {
  const int64_t bytes = block_bytes(run.plan().blocks[block]);
  std::unique_ptr<void, decltype([](void* unused) { ::operator delete(unused); })> memory(
      ::operator new(bytes));
  // A block never outlives its scheduler, so it needs no MemoryCharge, which saves space.
  if (MemoryBudget* budget = run.scheduler->memory()) budget->take(bytes);
  return *new (memory.release()) Block(run, block, started_at);
}

runtime::Select& Block::select() {
  if (select_is_wide_) [[unlikely]]
    return wide_select_->select();
  return *reinterpret_cast<runtime::Select*>(stack() + plan_.blocks[root_block_].stack_words);
}

void Block::for_each_frame(FunctionRef<void(const BlockPlan&, Word*, const Instruction*)> visit) {
  Word* frame = frame_;
  const BlockPlan* block = &plan_.blocks[root_block_];
  for (const Instruction* at = position_;;) {
    const auto* caller = static_cast<const Instruction*>(frame[kReturnSlot].pointer);
    if (caller == nullptr) return visit(*block, frame, at);
    const BlockCall& call = plan_.calls[caller->b];
    visit(plan_.blocks[call.callee], frame, at);
    frame -= plan_.blocks[call.caller].frame.size();
    at = caller;
  }
}

void Block::for_each_channel_held(FunctionRef<void(Object&)> visit) {
  for_each_frame([&](const BlockPlan& block, Word* frame, const Instruction* /*unused*/) {
    for (const Slot slot : block.channel_slots) {
      if (frame[slot].object != nullptr) visit(*frame[slot].object);
    }
  });
  if (function_) function_->for_each_channel_held(visit);
}

Block::Next Block::go(Next ip) {
  position_ = ip;
  // A safe point, since a block that starts itself can run forever without a loop.
  if (stops_at(ip, Activity::kIdle)) return nullptr;
  if (run_.live_blocks.as_seen_by(worker_->index()) >= limits::kLiveBlocks) {
    fail("there are {} live blocks already, which is the limit", limits::kLiveBlocks);
  }
  const BlockCall& call = plan_.calls[ip->b];
  Block& started = make(run_, call.callee, call.site);
  const Field* field = plan_.fields.data() + call.first_field;
  for (const Declared& param : plan_.blocks[call.callee].params) {
    started.frame_[param.slot] = runtime::take(frame_, *field++);
  }
  constexpr int64_t kSpawnCost = 24;
  worker_->spend(kSpawnCost);
  run_.enlist(*worker_, started, scopes_ ? *scopes_ : *scope);
  worker_->spawn(started);
  return ip + 1;
}

void Block::enter_call(const Instruction* call) {
  const BlockCall& entered = plan_.calls[call->b];
  frame_ += plan_.blocks[entered.caller].frame.size();
  std::ranges::copy(plan_.blocks[entered.callee].frame, frame_);
  frame_[kReturnSlot].pointer = call;
}

void Block::open_scope(const Instruction* enter) {
  auto opened = std::make_unique<OpenScope>();
  opened->entered_at = enter;
  opened->owner = this;
  opened->frame = frame_;
  opened->outer_catcher = (scopes_ ? *scopes_ : joined_scope()).catcher();
  opened->outer = std::exchange(scopes_, nullptr);
  scopes_ = std::move(opened);
}

Block::Next Block::call(Next ip) {
  const BlockCall& call = plan_.calls[ip->b];
  const BlockPlan& callee = plan_.blocks[call.callee];
  // Calls can take exponential time with no loop at all, so they too must be able to stop.
  if (worker_->spend(0)) [[unlikely]] {
    if (run_.aborted()) return unwind();
    if (!run_.holding()) return yield(ip);
  }
  worker_->spend(std::ssize(callee.frame));
  Word* caller = frame_;
  enter_call(ip);
  const Field* field = plan_.fields.data() + call.first_field;
  for (const Declared& param : callee.params) frame_[param.slot] = runtime::take(caller, *field++);
  return &plan_.code[callee.entry];
}

Block::Next Block::return_from(Next ip) {
  const BlockPlan& block = plan_.blocks[ip->b];
  const auto* caller = static_cast<Next>(frame_[kReturnSlot].pointer);
  if (caller == nullptr) {
    position_ = ip;
    if (started_at_ == kEntry) run_.entry_returned(*worker_, frame_);
    note_pause(Activity::kIdle);
    end();
    return nullptr;
  }
  const BlockCall& call = plan_.calls[caller->b];
  Word* frame = frame_ - plan_.blocks[call.caller].frame.size();
  for (size_t i = 0; i < call.out.size(); ++i) frame[call.out[i]] = frame_[block.results[i].slot];
  frame_ = frame;
  return caller + 1;
}

void Block::end() {
  for_each_frame([](const BlockPlan& block, Word* frame, const Instruction* /*unused*/) {
    for (const Slot slot : block.object_slots) runtime::drop(frame[slot]);
  });
  if (Recorder* recorder = run_.recorder()) recorder->ends(*this);
  run_.items_in_hand().put_down(*this);
  run_.live_blocks.add(worker_->index(), -1);
  if (MemoryBudget* budget = scheduler->memory()) {
    budget->give_back(block_bytes(plan_.blocks[root_block_]));
  }
  scope->leave(*worker_, *this);
  this->~Block();
  ::operator delete(this);
}

bool Block::stops_for_attention(Next ip, Activity waiting) {
  if (cancelled()) return unwind() == nullptr;
  if (run_.holding()) return hold(ip) == nullptr;
  if (run_.exchange() != nullptr) check_link_directions(ip);
  if (scheduler->simulated()) {
    has_turn_ = !has_turn_;
    if (has_turn_) return yield(ip) == nullptr;
  }
  note_pause(waiting);
  return false;
}

void Block::after_open_ended_step() {
  worker_->spend_slice_if_overdue();
  if (!watched_ || !run_.holding()) return;
  worker_->spend_slice();
  run_.checkpointer()->count_step_while_holding();
}

void Block::note_pause(Activity waiting) {
  if (Recorder* recorder = run_.recorder()) recorder->pauses(*this, waiting);
}

Block::Next Block::hold(Next ip) {
  note_pause(Activity::kIdle);
  stand_at(ip);
  phase_ = Phase::kHeld;
  return begin_wait() ? nullptr : unwind();
}

Block::Next Block::yield_at_turn(Next ip) { return run_.holding() ? hold(ip) : yield(ip); }

Block::Next Block::yield(Next ip) {
  note_pause(Activity::kIdle);
  stand_at(ip);
  phase_ = Phase::kBetweenOps;
  outcome = runtime::Outcome::kDone;
  worker_->yield(*this);
  return nullptr;
}

void Block::make_zero(Next ip) {
  position_ = ip;
  frame_[ip->a] = to_word(zero_of(plan_.types[ip->b]), plan_.types[ip->b]);
  after_open_ended_step();
}

void Block::create_channel(Next ip) {
  position_ = ip;
  Ref<TypedChannel> channel = run_.make_channel(run_.origins().get(worker_->index(), ip->c),
                                                checked_capacity(frame_[ip->b].integer));
  channel->give_to(*worker_);
  frame_[ip->a].object = channel.leak();
}

void Block::create_ticker(Next ip) {
  position_ = ip;
  const double period_ms = frame_[ip->b].real;
  check_tick_period(period_ms);
  Ref<TypedChannel> channel = run_.make_channel(plan_.channels[ip->c], 1);
  run_.tickers().start(*worker_, {channel, period_ms, run_.now_ms()});
  frame_[ip->a].object = channel.leak();
}

void Block::check_sizes_of(Next ip) {
  position_ = ip;
  const SizeCheck& check = plan_.checks[ip->b];
  const Object* object = frame_[ip->a].object;
  if (check.type.is_tensor() &&
      sizes_agree(static_cast<const detail::TensorBody*>(object)->shape, check.type.shape())) {
    return;
  }
  try {
    check_sizes(to_value(runtime::take(frame_, {ip->a, Field::Mode::kShare}), check.type),
                check.type);
  } catch (const Error& error) {
    fail("{}: {}", check.complaint, error.what());
  }
  after_open_ended_step();
}

}  // namespace sluice
