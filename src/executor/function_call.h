#pragma once

#include <exception>
#include <optional>
#include <vector>

#include "executor/block.h"
#include "executor/function_ports.h"
#include "kernels/user/block.h"
#include "runtime/own_fiber.h"
#include "runtime/stretch_timer.h"

namespace sluice {

// One call of a user's C++ block, on a fiber of its own.
//
// A parked task may resume at once on another worker, so it must have left that fiber before it
// parks. An op that has to wait therefore leaves the fiber first, and go_on() parks the block just
// as the interpreter would. The rest of the executor sees a block in a transfer or a select.
class FunctionCall final : public detail::BlockRuntime {
 public:
  // The block must be at a kFunction instruction. Throws OutOfMemory.
  FunctionCall(Block& block, const FunctionPlan& plan);
  ~FunctionCall();

  // Returns true once the function has ended; otherwise the block has parked or yielded.
  bool go_on();
  // Call once the function has ended. Rethrows its failure, or returns false if it was stopped.
  bool finish();

  // These three are for when the world is stopped.
  void for_each_channel_held(FunctionRef<void(Object&)> visit);
  const std::string& name_of(const runtime::Channel& channel) const {
    return ports_->name_of(channel);
  }
  // Brings the params in the frame up to date. Throws Error.
  void save_params();

  // The user's function calls the methods below. checked() throws Error unless the calling thread
  // is running `call`.
  static FunctionCall& checked(FunctionCall* call);
  bool transfer(TypedChannel& channel, std::span<detail::Part> message, bool sends);
  bool close(TypedChannel& channel);
  int64_t length(TypedChannel& channel);

  void take_params(std::span<detail::Part> params) override;
  void* resource(size_t param) override;
  void on_save(std::function<void(std::span<detail::Part>)> save) override;
  void give_results(std::span<detail::Part> results) override;
  Ref<detail::Port> port_for(Value channel) override;
  Value make_channel(const detail::BlockType& type, const std::vector<Type>& tensors,
                     int64_t capacity) override;
  std::optional<std::pair<size_t, bool>> select(std::span<detail::Alternative> cases,
                                                bool prioritized) override;
  void sleep(Seconds time) override;
  Seconds now() const override;
  uint64_t seed() const override;
  bool stopping() const override;

 private:
  class InRuntime;
  using Outcome = runtime::Outcome;

  void run_body() noexcept;
  void begin_op(size_t words);
  void note_cut_off();
  // Runs `step` outside the fiber, where it may park the block. The default is the block's
  // transfer.
  Outcome outside_fiber(std::optional<FunctionRef<Outcome()>> step);
  bool pass_safe_point(Activity waiting, bool must_yield = false);
  Outcome hold();
  Outcome wait_in(runtime::Select& choice, bool prioritized, double timeout_ms);
  bool stop();

  Block& block_;
  const FunctionPlan& plan_;
  const BlockPlan& ports_plan_;
  const Ref<FunctionPorts> ports_;
  FunctionMessages messages_;
  std::function<void(std::span<detail::Part>)> save_;
  std::optional<FunctionRef<Outcome()>> step_;
  std::exception_ptr failure_;  // Thrown by the step, or finally by the function.
  bool was_stopped_ = false;
  runtime::StretchTimer stretches_;
  MemoryCharge charge_;
  std::optional<runtime::OwnFiber> fiber_;
};

}  // namespace sluice
