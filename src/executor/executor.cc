#include "sluice/executor.h"

#include <thread>

#include "base/fail.h"
#include "base/text.h"
#include "executor/ranks/greeting.h"
#include "executor/replay.h"
#include "executor/run_state.h"

namespace sluice {

namespace {

// Describes a run from one of its workers.
class Describer final : public runtime::Task {
 public:
  explicit Describer(RunState& run) : Task(run.scheduler), run_(run) {}

  void run(runtime::Worker& worker) noexcept override {
    try {
      if (!scheduler->stop_world(worker, [&] { text = run_.describe_stopped_world(); })) {
        worker.spend(runtime::Worker::kSlice);
        return worker.yield(*this);
      }
    } catch (const std::exception& error) {
      text = error.what();
    }
    done.set();
  }

  std::string text;
  runtime::Event done;

 private:
  RunState& run_;
};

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

struct Executor::State : Engine {
  using Engine::Engine;
};

struct Run::State {
  State(const std::shared_ptr<Executor::State>& owner, const Program& program, Feeds feeds,
        RunOptions options)
      : replay(options.replay.empty() ? std::nullopt : std::optional(parse_replay(options.replay))),
        engine(replay ? std::make_shared<Executor::State>(
                            ExecutorOptions{.workers = 1,
                                            .memory_limit = owner->memory_limit(),
                                            .log_level = owner->log_level()},
                            true)
                      : owner),
        run(*engine, owner->plan_of(program), std::move(feeds), std::move(options)) {}
  void launch() {
    if (replay) {
      replayer = std::jthread([this] { simulate(run, replay->schedule, replay->max_steps); });
    } else {
      run.launch();
    }
    launched = true;
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    if (!launched || run.wait_until(0)) return;
    run.cancel();
    run.wait_until(runtime::kNever);
  }

  std::optional<Replay> replay;
  std::shared_ptr<Executor::State> engine;
  RunState run;
  std::jthread replayer;
  bool launched = false;
};

const Value& Results::operator[](std::string_view name) const {
  for (const Entry& entry : entries_) {
    if (entry.first == name) return entry.second;
  }
  fail("there is no result {}{}", quote(name), suggest(name, entries_, &Entry::first));
}

Run::Run(std::unique_ptr<State> state) : state_(std::move(state)) {}
Run::Run(Run&&) noexcept = default;
Run& Run::operator=(Run&&) noexcept = default;
Run::~Run() = default;

Results Run::wait() {
  state_->run.wait_until(runtime::kNever);
  return state_->run.results();
}

bool Run::wait_for(Seconds limit) {
  return state_->run.wait_until(runtime::after_ms(runtime::steady_time(), limit.count() * 1000));
}

void Run::cancel() { state_->run.cancel(); }

void Run::save_and_stop() { state_->run.save_and_stop(); }

std::string Run::describe() {
  // Anything more on its worker would change the schedule.
  if (state_->replay) return "a replay cannot be looked into; give it a timeout instead";
  Describer describer(state_->run);
  describer.scheduler->inject(describer);
  describer.done.wait_until(runtime::kNever, false);
  return describer.text.empty() ? "no block is running" : describer.text;
}

Stats Run::stats() {
  state_->run.wait_until(runtime::kNever);
  return state_->run.stats();
}

Executor::Executor(const ExecutorOptions& options) : state_(std::make_shared<State>(options)) {}
Executor::Executor(Executor&&) noexcept = default;
Executor& Executor::operator=(Executor&&) noexcept = default;
Executor::~Executor() = default;

Run Executor::start(const Program& program, Feeds feeds, RunOptions options) {
  Transport* transport = Transport::of(state_->communicator);
  auto turn = transport == nullptr ? nullptr : std::make_unique<TransportTurn>(*transport);
  std::unique_ptr<Run::State> run;
  try {
    if (transport != nullptr) fit_to_rank(options, *transport);
    run = std::make_unique<Run::State>(state_, program, std::move(feeds), std::move(options));
  } catch (const std::exception&) {
    if (transport != nullptr) refuse_to_start(*transport, std::current_exception());
    throw;
  }
  if (turn) run->run.join_ranks(std::move(turn));
  run->launch();
  return Run(std::move(run));
}

Results Executor::run(const Program& program, Feeds feeds, RunOptions options) {
  return start(program, std::move(feeds), std::move(options)).wait();
}

int Executor::workers() const { return state_->scheduler.workers(); }

int64_t Executor::compilations() const { return state_->plans.compilations(); }

}  // namespace sluice
