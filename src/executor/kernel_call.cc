// Calling out of the interpreter: kernels and print.
#include <boost/container/small_vector.hpp>

#include "base/fail.h"
#include "executor/block.h"
#include "executor/run_state.h"
#include "executor/snapshot/input_files.h"

namespace sluice {

// A block's run as its kernel sees it, on a worker or on a blocking thread.
class BlockHost final : public KernelHost {
 public:
  explicit BlockHost(Block& block) : block_(block), run_(block.run_), engine_(run_.engine()) {}

  uint64_t seed() const override { return run_.seed(); }
  double now_ms() const override { return run_.now_ms(); }
  int workers() const override { return engine_.scheduler.workers(); }
  bool stopping() const override { return run_.aborted() || block_.cancelled(); }
  BufferPool* pool() override { return engine_.pool.get(); }

  void progress(std::string_view line) override {
    if (!on_blocking_thread()) block_.worker_->begin_long_work();
    run_.progress(line);
  }

  void warn(std::string_view message) override {
    const Plan& plan = block_.plan_;
    engine_.log(LogLevel::kWarning,
                plan.sites.message(plan.site_of(block_.position_), "warning", message));
  }

  Workspace& workspace() override {
    return on_blocking_thread() ? *blocking_space_ : engine_.worker_spaces[block_.worker_->index()];
  }

  void reads_file(const std::string& path) override {
    if (InputFiles* inputs = run_.input_files()) inputs->add(path);
  }
  void writes_file(const std::string& path) override {
    if (InputFiles* inputs = run_.input_files()) inputs->forget(path);
  }

  void charge(int64_t work) override {
    constexpr int64_t kElementsPerInstruction = 4;
    if (!on_blocking_thread()) block_.worker_->charge(work / kElementsPerInstruction);
  }

  void parallel_for(int64_t pieces, Piece piece) override {
    if (on_blocking_thread()) {
      for (int64_t i = 0; i < pieces; ++i) piece(i, workspace());
      return;
    }
    runtime::Worker::parallel_for(block_.worker_, block_, pieces,
                                  [&](int64_t i, runtime::Worker& worker) {
                                    piece(i, engine_.worker_spaces[worker.index()]);
                                  });
  }

  void compute(const Kernel& kernel, KernelContext& context) {
    if (kernel.blocking) {
      engine_.blocking.run(block_.worker_, block_, [&] {
        blocking_space_.emplace();
        kernel.compute(context);
      });
    } else if (kernel.unpredictable) {
      constexpr runtime::Time kNanosecondsPerInstruction = 2;
      block_.worker_->begin_long_work();
      const runtime::Time start = engine_.scheduler.now();
      kernel.compute(context);
      block_.worker_->spend((engine_.scheduler.now() - start) / kNanosecondsPerInstruction);
    } else {
      kernel.compute(context);
    }
  }

 private:
  bool on_blocking_thread() const { return blocking_space_.has_value(); }

  Block& block_;
  RunState& run_;
  Engine& engine_;
  std::optional<Workspace> blocking_space_;
};

Value Block::take_argument(const Argument& argument) {
  if (argument.literal.has_value()) return argument.literal;
  return to_value(runtime::take(frame_, plan_.fields[argument.field]), argument.type);
}

Block::Next Block::run_kernel(Next ip) {
  position_ = ip;
  phase_ = Phase::kBetweenOps;
  // A row of long kernels must not keep the worker from its timers, or a failed run from ending.
  if (run_.aborted()) return unwind();
  // While a snapshot is wanted, the spent slice is left for the next loop turn to find.
  if (worker_->spend(0) && !run_.holding()) return yield(ip);
  if (!plan_.kernel_calls[ip->b].kernel->blocking) {
    call_kernel();
    return ip + 1;
  }
  note_pause(Activity::kIdle);
  phase_ = Phase::kAwaitingThread;
  waiter_.channel = &run_.engine().blocking_turns;
  waiter_.message = {frame_ + kScratchSlot};
  waiter_.sends = true;
  const runtime::Outcome result = waiter_.channel->transfer(worker_, waiter_);
  if (result == runtime::Outcome::kParked) return nullptr;
  return result == runtime::Outcome::kDone ? run_blocking_kernel() : transfer_failed(result);
}

Block::Next Block::run_blocking_kernel() {
  phase_ = Phase::kBetweenOps;
  const auto end_turn = [](Block* self) {
    self->waiter_.sends = false;
    self->waiter_.channel->transfer(self->worker_, self->waiter_);
  };
  {
    const std::unique_ptr<Block, decltype(end_turn)> turn(this, end_turn);
    call_kernel();
  }
  return position_ + 1;
}

void Block::call_kernel() {
  constexpr int64_t kCallCost = 48;
  const KernelCall& call = plan_.kernel_calls[position_->b];
  boost::container::small_vector<Value, 8> args;
  boost::container::small_vector<Value, 4> out(call.results.size());
  int64_t elements = 0;
  for (const Argument& argument : call.args) {
    const Value& value = args.emplace_back(take_argument(argument));
    if (value.kind() == Type::Kind::kTensor) elements += Access::body(value.tensor()).count;
  }
  std::optional<Recorder::KernelTimer> timer;
  if (Recorder* recorder = run_.recorder())
    timer.emplace(*recorder, *this, std::span(args.data(), args.size()));
  BlockHost host(*this);
  KernelContext context(host, call.attrs, {args.data(), args.size()}, {out.data(), out.size()});
  worker_->spend(kCallCost);
  host.charge(elements);
  bool succeeded = true;
  try {
    host.compute(*call.kernel, context);
  } catch (const std::exception& error) {
    if (!call.ok || gave_up(error)) throw;
    host.warn(describe_failure(plan_, plan_.site_of(position_), error));
    for (size_t i = 0; i < out.size(); ++i) out[i] = zero_of(call.results[i].type);
    succeeded = false;
  }
  if (timer) timer->stop({out.data(), out.size()});
  args.clear();
  worker_->end_long_work();
  for (size_t i = 0; i < out.size(); ++i) {
    frame_[call.results[i].slot] = to_word(std::move(out[i]), call.results[i].type);
  }
  if (call.ok) frame_[*call.ok].integer = succeeded;
}

void Block::print(Next ip) {
  position_ = ip;
  phase_ = Phase::kBetweenOps;
  std::string line = plan_.sites[plan_.site_of(ip)].op->print().label();
  bool first = line.empty();
  for (const Argument& argument : plan_.prints[ip->b]) {
    if (!std::exchange(first, false)) line += ' ';
    line += to_string(take_argument(argument));
  }
  constexpr int64_t kPrintCost = 1000;
  worker_->spend(kPrintCost);
  // Whoever reads the output may be slow.
  worker_->begin_long_work();
  run_.print(line);
  worker_->end_long_work();
}

}  // namespace sluice
