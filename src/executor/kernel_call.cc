// Calling out of the interpreter: kernels, print and fail.
#include <boost/container/small_vector.hpp>

#include "base/fail.h"
#include "executor/block.h"
#include "executor/calling_run.h"
#include "executor/reports.h"
#include "executor/run_state.h"
#include "executor/snapshot/input_files.h"

namespace sluice {
namespace {

void release_values(std::span<Value> values, SpareTensors& spares) {
  for (Value& value : values) {
    if (value.has_value()) spares.release(Access::leak(std::move(value)));
  }
}

// Strings grow after their tensor is made, so they are counted once the kernel has ended.
void charge_new_text(std::span<const Value> results) {
  for (const Value& result : results) {
    if (result.kind() != Type::Kind::kTensor || !result.has_value()) continue;
    const Tensor& tensor = result.tensor();
    if (tensor.dtype() == DType::kString && Access::body(tensor).unique()) {
      charge_text(tensor, text_bytes(tensor));
    }
  }
}

}  // namespace

// A block's run as its kernel sees it, on a worker or on a blocking thread.
class BlockHost final : public KernelHost {
 public:
  explicit BlockHost(Block& block) : block_(block), run_(block.run_), engine_(run_.engine()) {}

  uint64_t seed() const override { return run_.seed(); }
  double now_ms() const override { return run_.now_ms(); }
  int workers() const override { return engine_.scheduler.workers(); }
  bool mixed_precision() const override { return engine_.mixed_precision; }
  int rank() const override { return engine_.communicator.rank(); }
  int rank_count() const override { return engine_.communicator.rank_count(); }
  bool stopping() const override { return run_.aborted() || block_.cancelled(); }
  BufferPool* pool() override { return engine_.pool.get(); }

  SpareTensors* spares() override { return on_blocking_thread() ? nullptr : &block_.spares(); }

  void cannot_reuse(const Tensor& argument) override {
    if (timer_ != nullptr) timer_->cannot_reuse(argument);
  }

  void progress(std::string_view line) override {
    if (!on_blocking_thread()) block_.worker_->begin_long_work();
    run_.output().progress(line);
  }

  void warn(std::string_view message) override {
    warn_at(block_.plan_.site_of(block_.position_), message);
  }

  Workspace& workspace() override {
    return on_blocking_thread() ? *blocking_space_ : engine_.worker_spaces[block_.worker_->index()];
  }

  void reads_file(const std::string& path) override {
    if (Checkpointer* checkpointer = run_.checkpointer()) checkpointer->input_files().add(path);
  }
  void takes_standard_input() override {
    if (!run_.has_taken_standard_input.exchange(true)) return;
    fail("standard input has been opened before, and a reader reads ahead; pass that one on");
  }
  void writes_file(const std::string& path) override {
    if (Checkpointer* checkpointer = run_.checkpointer()) checkpointer->input_files().forget(path);
  }
  void appends_to_file(const std::string& path, bool empties_it) override {
    writes_file(path);
    if (Checkpointer* checkpointer = run_.checkpointer()) {
      checkpointer->output_files().add(path, empties_it);
    }
  }
  void prevents_snapshot(FunctionRef<std::string()> reason) override {
    if (run_.holding()) run_.checkpointer()->give_up(reason());
  }

  void works_on(std::span<const Value> item) override {
    if (item.empty()) return run_.items_in_hand().put_down(block_);
    run_.items_in_hand().take_up(block_, {item.begin(), item.end()});
  }

  void print(std::string_view line) override { run_.output().print(line); }

  Fill fill_of(const Value& value) override {
    TypedChannel& channel = TypedChannel::of(value);
    block_.worker_->end_long_work();
    return {channel.length(block_.worker_), channel.capacity()};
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

  // Returns false if the kernel failed and its op has `ok`; the results are then zeros.
  bool try_compute(const KernelCall& call, std::span<Value> args, std::span<Value> out) {
    try {
      compute(call.bound, args, out);
      return true;
    } catch (const std::exception& error) {
      if (call.gives_back_first) block_.give_back_first(call, args[0]);
      if (!call.ok || block_.gave_up(error) || is_out_of_memory(error)) throw;
      const SiteId site = block_.site_of_failure(error);
      warn_at(site, describe_failure(block_.plan_, site, error));
      for (size_t i = 0; i < out.size(); ++i) out[i] = zero_of(call.results[i].type);
      return false;
    }
  }

  bool compute_recorded(const KernelCall& call, std::span<Value> args, std::span<Value> out) {
    Recorder::KernelTimer timer(*run_.recorder(), block_, args);
    timer_ = &timer;
    const bool succeeded = try_compute(call, args, out);
    std::exchange(timer_, nullptr)->stop();
    return succeeded;
  }

 private:
  void warn_at(SiteId site, std::string_view message) {
    engine_.log(LogLevel::kWarning, block_.plan_.sites.message(site, "warning", message));
  }

  void compute(const ir::BoundKernel& bound, std::span<Value> args, std::span<Value> out) {
    const Kernel& kernel = bound.kernel();
    if (kernel.blocking) {
      engine_.blocking.run(block_.worker_, block_, [&] {
        blocking_space_.emplace();
        compute_noting_the_run(bound, args, out);
      });
    } else if (kernel.unpredictable) {
      constexpr runtime::Time kNanosecondsPerInstruction = 2;
      block_.worker_->begin_long_work();
      const runtime::Time start = engine_.scheduler.now();
      compute_noting_the_run(bound, args, out);
      block_.worker_->spend((engine_.scheduler.now() - start) / kNanosecondsPerInstruction);
    } else {
      bound.run(*this, args, out);
    }
  }

  void compute_noting_the_run(const ir::BoundKernel& bound, std::span<Value> args,
                              std::span<Value> out) {
    std::optional<CallingRun> calling;
    if (bound.kernel().is_users) calling.emplace(run_);
    bound.run(*this, args, out);
  }

  bool on_blocking_thread() const { return blocking_space_.has_value(); }

  Block& block_;
  RunState& run_;
  Engine& engine_;
  Recorder::KernelTimer* timer_ = nullptr;
  std::optional<Workspace> blocking_space_;
};

inline Value Block::take_argument(const Argument& argument) {
  if (argument.literal.has_value()) return argument.literal;
  const Word word = runtime::take(frame_, plan_.fields[argument.field]);
  return argument.type.is_object ? Access::adopt(argument.type.kind, word.object)
                                 : to_value(word, argument.type);
}

Block::Next Block::run_kernel(Next ip) {
  position_ = ip;
  phase_ = Phase::kBetweenOps;
  // A row of long kernels must not keep the worker from its timers, or a failed run from ending.
  if (run_.aborted()) return unwind();
  // While a snapshot is pending, do not yield here: the next loop safe point sees the spent slice.
  if (worker_->spend(0) && !run_.holding()) return yield(ip);
  if (!plan_.kernel_calls[ip->b].bound.kernel().blocking) {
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
    self->worker_->end_long_work();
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
  boost::container::small_vector<Value, 12> values;
  int64_t work = 0;
  for (const Argument& argument : call.args) {
    if (argument.type.is_object) {
      const Value& value = values.emplace_back(take_argument(argument));
      if (value.kind() == Type::Kind::kTensor) work += Access::body(value.tensor()).count;
    } else {
      const Word word = frame_[plan_.fields[argument.field].slot];
      values.emplace_back(
          Access::adopt(Type::Kind::kTensor, spares().box(word, argument.type.dtype)));
      ++work;
    }
  }
  for (size_t i = 0; i < call.results.size(); ++i) values.emplace_back();
  const std::span<Value> args(values.data(), call.args.size());
  const std::span<Value> out(values.data() + args.size(), call.results.size());

  BlockHost host(*this);
  worker_->spend(kCallCost);
  host.charge(work);
  const bool succeeded = run_.recorder() != nullptr ? host.compute_recorded(call, args, out)
                                                    : host.try_compute(call, args, out);
  // The kernel may have returned on another worker.
  release_values(args, spares());
  if (scheduler->memory() != nullptr) [[unlikely]] {
    has_lost_a_variable_ = call.gives_back_first;
    charge_new_text(out);
    has_lost_a_variable_ = false;
  }
  worker_->end_long_work();
  for (size_t i = 0; i < out.size(); ++i) {
    const KernelCall::Result& result = call.results[i];
    frame_[result.slot] = result.is_object
                              ? Word{.object = Access::leak(std::move(out[i]))}
                              : load_word(result.type.dtype(), elements(out[i].tensor()));
  }
  release_values(out, spares());
  if (call.ok) frame_[*call.ok].integer = succeeded;
  after_open_ended_step();
}

void Block::give_back_first(const KernelCall& call, Value& argument) {
  Word& variable = frame_[plan_.fields[call.args[0].field].slot];
  if (variable.object != nullptr) return;  // It was shared.
  worker_->end_long_work();
  variable.object = Access::leak(std::move(argument));
  has_lost_a_variable_ = variable.object == nullptr;
}

std::string Block::line_of(Next ip, std::string label) {
  position_ = ip;
  phase_ = Phase::kBetweenOps;
  std::vector<Value> values;
  for (const Argument& argument : plan_.prints[ip->b]) values.push_back(take_argument(argument));
  // The values may be large.
  worker_->begin_long_work();
  bool first = label.empty();
  for (const Value& value : values) {
    if (!std::exchange(first, false)) label += ' ';
    label += to_string(value);
  }
  return label;
}

void Block::print(Next ip) {
  constexpr int64_t kPrintCost = 1000;
  worker_->spend(kPrintCost);
  // This too is long work, since whoever reads the output may be slow.
  run_.output().print(line_of(ip, plan_.sites[plan_.site_of(ip)].op->print().label()));
  worker_->end_long_work();
  after_open_ended_step();
}

void Block::fail_as_asked(Next ip) {
  throw Error(line_of(ip, plan_.sites[plan_.site_of(ip)].op->fail().message()));
}

}  // namespace sluice
