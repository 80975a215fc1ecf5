#include "sluice/executor.h"

#include <thread>

#include "base/fail.h"
#include "base/text.h"
#include "executor/engines.h"
#include "executor/ranks/greeting.h"
#include "executor/replay.h"
#include "executor/run_state.h"
#include "executor/run_wait.h"
#include "runtime/own_thread.h"

namespace sluice {

namespace {

void check_not_forked(const Engines& engines) {
  if (engines.process.is_this_one()) return;
  fail(
      "this process was forked after the Executor was made, and so has none of its threads; make "
      "a new Executor in the child");
}

void fit_to_rank(RunOptions& options, const Transport& transport) {
  const CheckpointOptions& checkpoint = options.checkpoint;
  const bool saves = !checkpoint.folder.empty() || checkpoint.resume || checkpoint.every;
  if (saves || !options.replay.empty()) {
    fail<InvalidInput>("a run on {} ranks cannot be {}", transport.rank_count,
                       saves ? "checkpointed or resumed" : "replayed");
  }
  if (transport.rank == 0 || options.trace.empty()) return;
  options.trace.replace_extension(
      fmt::format("rank{}{}", transport.rank, options.trace.extension().string()));
}

}  // namespace

struct Executor::State : Engines {
  using Engines::Engines;

  // `awaited` means that the calling thread waits for the run next, and no other thread sees it.
  static Run start(const std::shared_ptr<State>& self, const Program& program, Feeds feeds,
                   RunOptions options, bool awaited);
};

struct Run::State {
  State(std::shared_ptr<Engines> engines, const Program& program, Feeds feeds, RunOptions options,
        bool awaited)
      : owner(std::move(engines)),
        replay(options.replay.empty() ? std::nullopt : std::optional(parse_replay(options.replay))),
        simulated(replay ? std::make_unique<Engine>(
                               ExecutorOptions{.workers = 1,
                                               .memory_limit = owner->first().memory_limit(),
                                               .log_level = owner->first().log_level(),
                                               .on_log = owner->first().on_log()},
                               true)
                         : nullptr),
        run(simulated ? *simulated : owner->for_new_run(awaited), owner->first().plan_of(program),
            std::move(feeds),
            replay ? options_for(*replay, std::move(options)) : std::move(options)) {
    // Before the launch, since Executor::run() must not throw while blocks are still running.
    if (awaited && starters_wait.emplace(run).refusal()) fail("{}", *starters_wait->refusal());
  }

  void launch() {
    if (replay) {
      replayer = std::jthread([this] { simulate(run, *replay); });
    } else {
      run.launch();
    }
  }

  // Waits for the run to end. If waiting would deadlock, returns the reason instead.
  std::optional<std::string_view> try_to_wait() {
    std::optional<RunWait> wait;
    if (!starters_wait && wait.emplace(run).refusal()) return wait->refusal();
    run.ending().wait_until(runtime::kNever);
    return {};
  }

  RunState& ended_run() {
    if (const std::optional<std::string_view> obstacle = in_this_process().try_to_wait()) {
      fail("{}", *obstacle);
    }
    return run;
  }

  State& in_this_process() {
    check_not_forked(*owner);
    return *this;
  }

  // Calls `inspect` while the world is stopped, or else returns why it cannot.
  std::optional<std::string_view> look_into(FunctionRef<void()> inspect) {
    // A replay's thread is not a worker, and so never pauses.
    if (in_this_process().replay)
      return "a replay cannot be looked into; give it a timeout instead";
    const runtime::OwnThread* thread = runtime::OwnThread::current();
    if (thread != nullptr && thread->worker != nullptr && !thread->worker->in_long_work()) {
      return "a run cannot be looked into by code that saves, restores or releases a resource or a "
             "buffer, or by a callback of a channel or a log";
    }
    run.scheduler->stop_world_from_outside(inspect);
    return {};
  }

  // The pointer stays set meanwhile, since the run's callbacks may still use their Run.
  static void destroy_in(std::unique_ptr<State>& state) noexcept {
    destroy(state.get());
    std::ignore = state.release();
  }

  static void destroy(State* state) noexcept {
    if (state == nullptr) return;
    // In these two cases the run can never end, and so is left as it is.
    const runtime::OwnThread* thread = runtime::OwnThread::current();
    if (!state->owner->process.is_this_one() || (thread != nullptr && thread->is_exiting())) return;
    if (!state->run.ending().wait_until(0)) state->run.cancel();
    // Destroying the run may join the thread that a callback is running on.
    if (!runtime::Readiness::is_in_callback() && !state->try_to_wait()) {
      state->run.ending().wait_for_callback();
      return delete state;
    }
    try {
      std::thread(destroy, state).detach();
    } catch (const std::exception&) {
      // The run has been cancelled, so only its memory leaks.
      return;
    }
  }

  const std::shared_ptr<Engines> owner;
  const std::optional<Replay> replay;
  const std::unique_ptr<Engine> simulated;
  RunState run;
  std::optional<RunWait> starters_wait;
  std::jthread replayer;
};

const Value& Results::operator[](std::string_view name) const {
  for (const Entry& entry : entries_) {
    if (entry.first == name) return entry.second;
  }
  fail("there is no result {}{}", quote(name), suggest(name, entries_, &Entry::first));
}

Run::Run(std::unique_ptr<State> state) : state_(std::move(state)) {}
Run::Run(Run&&) noexcept = default;
Run& Run::operator=(Run&& other) noexcept {
  if (this == &other) return *this;
  State::destroy_in(state_);
  state_ = std::move(other.state_);
  return *this;
}
Run::~Run() { State::destroy_in(state_); }

Results Run::wait() { return state_->ended_run().ending().results(); }

bool Run::wait_for(Seconds limit) {
  const runtime::Time deadline = runtime::after_ms(runtime::steady_time(), limit.count() * 1000);
  return state_->in_this_process().run.ending().wait_until(deadline);
}

bool Run::has_failed() { return state_->in_this_process().run.aborted(); }

int Run::descriptor() { return state_->in_this_process().run.ending().readiness()->descriptor(); }

void Run::on_end(std::function<void()> callback) {
  state_->in_this_process().run.ending().readiness()->set_callback(std::move(callback));
}

// These two may be called in a destructor, and a child of fork() has nothing to stop.
void Run::cancel() {
  if (state_->owner->process.is_this_one()) state_->run.cancel();
}

void Run::save_and_stop() {
  if (state_->owner->process.is_this_one()) state_->run.save_and_stop();
}

bool Run::was_saved() {
  const Checkpointer* checkpointer = state_->ended_run().checkpointer();
  return checkpointer != nullptr && checkpointer->has_written_last();
}

std::string Run::describe() {
  std::string text;
  const auto obstacle = state_->look_into([&] { text = state_->run.describe_stopped_world(); });
  if (obstacle) return std::string(*obstacle);
  return text.empty() ? "no block is running" : text;
}

Stats Run::stats() { return state_->ended_run().recording().stats(); }

Stats Run::stats_so_far() {
  RunState& run = state_->in_this_process().run;
  if (run.ending().has_ended()) return stats();
  Stats so_far;
  const auto obstacle = state_->look_into([&] { so_far = run.recording().stats(run.blocks()); });
  if (obstacle) fail("{}", *obstacle);
  return so_far;
}

Executor::Executor(const ExecutorOptions& options)
    : state_(new State(options), [](const State* state) {
        // A child of fork() has no threads to join.
        if (!state->process.is_this_one()) return;
        // A callback may be running on one of the threads to be joined.
        if (!runtime::Readiness::is_in_callback()) return delete state;
        std::thread([state] { delete state; }).detach();
      }) {}
Executor::Executor(Executor&&) noexcept = default;
Executor& Executor::operator=(Executor&&) noexcept = default;
Executor::~Executor() = default;

Run Executor::State::start(const std::shared_ptr<State>& self, const Program& program, Feeds feeds,
                           RunOptions options, bool awaited) {
  check_not_forked(*self);
  Transport* transport = Transport::of(self->first().communicator);
  auto turn = transport == nullptr ? nullptr : std::make_unique<TransportTurn>(*transport);
  std::unique_ptr<Run::State> run;
  try {
    if (transport != nullptr) fit_to_rank(options, *transport);
    run =
        std::make_unique<Run::State>(self, program, std::move(feeds), std::move(options), awaited);
  } catch (const std::exception&) {
    if (transport != nullptr) refuse_to_start(*transport, std::current_exception());
    throw;
  }
  if (turn) run->run.join_ranks(std::move(turn));
  run->launch();
  return Run(std::move(run));
}

Run Executor::start(const Program& program, Feeds feeds, RunOptions options) {
  return State::start(state_, program, std::move(feeds), std::move(options), /*awaited=*/false);
}

Results Executor::run(const Program& program, Feeds feeds, RunOptions options) {
  return State::start(state_, program, std::move(feeds), std::move(options), /*awaited=*/true)
      .wait();
}

int Executor::workers() const { return state_->first().scheduler.workers(); }

int64_t Executor::compilations() const { return state_->first().plans.compilations(); }

}  // namespace sluice
