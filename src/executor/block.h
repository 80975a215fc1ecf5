// One run of one block: its frames, its position, and what it waits for. The members are defined in
// block.cc (life and frames), interpreter.cc, waits.cc, failures.cc, kernel_call.cc,
// function_call.cc and ranks/ops.cc.
#pragma once

#include <memory>

#include "compiler/plan.h"
#include "compiler/shortcut_caller.h"
#include "executor/open_scope.h"
#include "executor/recorder.h"
#include "executor/typed_channel.h"
#include "runtime/select.h"

namespace sluice {

class FunctionCall;
class RunState;

// In memory, a Block is followed by its frames, and then by room for its widest select that has no
// list of channels.
class Block final : public runtime::Task {
 public:
  enum class Phase : uint8_t {
    kBetweenOps,
    kInTransfer,
    kInSelect,  // Or in a sleep.
    kInScope,
    kAwaitingThread,  // For a blocking kernel.
    kHeld,            // At a safe point, for a snapshot.
    kUnwinding,
  };

  static constexpr SiteId kEntry = UINT32_MAX;

  // Makes a block whose params are not yet set. The block deletes itself when it ends.
  static Block& make(RunState& run, uint32_t block, SiteId started_at);
  void run(runtime::Worker& worker) noexcept override;

  RunState& run_state() const { return run_; }
  Word* frame() { return frame_; }

  // These restore a block that has not run yet to its position in a snapshot.
  void enter_call(const Instruction* call);
  void open_scope(const Instruction* enter);
  void stand_at(const Instruction* position) { position_ = on_done_ = position; }

  // The methods below are for use while the world is stopped.
  Phase phase() const { return phase_; }
  bool is_in_channel_op() const {
    return phase_ == Phase::kInTransfer || phase_ == Phase::kInSelect;
  }
  const Instruction* position() const { return position_; }
  uint32_t root_block() const { return root_block_; }
  SiteId started_at() const { return started_at_; }
  OpenScope* innermost_scope() const { return scopes_.get(); }
  OpenScope& joined_scope() const { return static_cast<OpenScope&>(*scope); }
  runtime::Select& select();
  // Null unless it is in a user's C++.
  FunctionCall* function() const { return function_.get(); }
  // Calls `visit` for each frame, innermost first, with the instruction that it stands at.
  void for_each_frame(FunctionRef<void(const BlockPlan&, Word*, const Instruction*)> visit);
  // Calls `visit` for each of its references to a channel or a list of channels.
  void for_each_channel_held(FunctionRef<void(Object&)> visit);
  // The block must be in a transfer or a select.
  void for_each_waiter(FunctionRef<void(runtime::Waiter&)> visit);

  Recorder::Watch watch;
  uint8_t times_found_stuck = 0;

 private:
  friend class BlockHost;
  friend class FunctionCall;

  Block(RunState& run, uint32_t block, SiteId started_at);
  ~Block();
  // NOLINTNEXTLINE(bugprone-pointer-arithmetic-on-polymorphic-object): the class is final.
  Word* stack() { return reinterpret_cast<Word*>(this + 1); }

  // Each of these returns the instruction to go on with. Null means that run() must return without
  // touching the block, which has parked, yielded or ended.
  using Next = const Instruction*;
  void interpret(Next ip);
  // Returns an instruction that the native code has left for the interpreter.
  Next run_native(Next ip);
  Next resume();
  // Called first in each op at which a block can be stopped or saved. Returns true if the block has
  // parked, yielded or ended; the caller must not touch it again.
  bool stops_at(Next ip, Activity waiting) {
    return (cancelled() || watched_) && stops_for_attention(ip, waiting);
  }
  bool stops_for_attention(Next ip, Activity waiting);
  // Called after each step of unbounded duration, such as a kernel. A loop of such steps could
  // otherwise run thousands of iterations before its slice ended.
  void after_open_ended_step();
  void note_pause(Activity waiting);
  Next hold(Next ip);
  Next yield_at_turn(Next ip);
  Next yield(Next ip);
  Next call(Next ip);
  Next return_from(Next ip);
  Next go(Next ip);
  void end();

  // A kernel that throws Cancelled because its block was told to stop has not failed.
  bool gave_up(const std::exception& error) const;
  SiteId site_of_failure(const std::exception& error) const;
  void note_failure(const std::exception& error);
  bool contain(SiteId site, const std::exception& error);
  // Called after a failure or a cancellation. Stops the blocks in this block's scopes, and then
  // either continues after one of its scopes that has failed, or ends the block. Returns null.
  Next unwind();
  OpenScope* scope_to_recover_from();
  Next recover();
  void leave_failed_scope(Next ip);

  Next transfer(Next ip, runtime::Message message, bool sends, Next on_done);
  Next transfer_failed(runtime::Outcome outcome);
  Next close(Next ip);
  // The time that remains of a wait of `ms`, which a snapshot may have interrupted.
  double time_left(double ms);
  runtime::Select& new_select();
  runtime::Select& new_wide_select(size_t cases);
  runtime::Select& new_select_with_lists(const SelectPlan& plan);
  Next start_select(Next ip);
  Next sleep(Next ip);
  Next select_ended(runtime::Outcome outcome);
  Next leave_scope(Next ip);

  SpareTensors& spares() const;
  ShortcutCaller shortcut_caller() const;
  bool take_shortcut(Next ip);
  Next run_kernel(Next ip);
  Next run_blocking_kernel();
  void call_kernel();
  Value take_argument(const Argument& argument);
  void give_back_first(const KernelCall& call, Value& argument);
  std::string line_of(Next ip, std::string label);
  void print(Next ip);
  [[noreturn]] void fail_as_asked(Next ip);
  Next start_function(Next ip);
  void resume_function() noexcept;
  Next finish_function();

  void make_zero(Next ip);
  void create_channel(Next ip);
  void create_ticker(Next ip);
  void open_link(Next ip);
  void check_link_directions(Next ip);
  Next collective(Next ip);
  void check_sizes_of(Next ip);

  Phase phase_ = Phase::kBetweenOps;
  const bool watched_;     // Its run is recorded, simulated or saved, or has links to other ranks.
  bool has_turn_ = false;  // In a simulation: the block has already yielded before this op.
  bool select_is_wide_ = false;
  bool has_lost_a_variable_ = false;  // A failure consumed one, so it cannot be contained.
  uint32_t root_block_;
  SiteId started_at_;
  RunState& run_;
  const Plan& plan_;
  runtime::Worker* worker_ = nullptr;  // While it runs.
  Word* frame_;
  // Stored before anything that can wait or throw, and so stale in between.
  const Instruction* position_;
  const Instruction* on_done_;  // Where to go on if it is between ops, or its transfer succeeds.
  std::unique_ptr<OpenScope> scopes_;
  std::unique_ptr<runtime::SelectRoom> wide_select_;
  std::unique_ptr<FunctionCall> function_;
  runtime::Waiter waiter_;
};

}  // namespace sluice
