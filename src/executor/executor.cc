#include "sluice/executor.h"

#include "base/fail.h"
#include "base/text.h"
#include "executor/run_state.h"

namespace sluice {

struct Executor::State : Engine {
  using Engine::Engine;
};

struct Run::State {
  State(std::shared_ptr<Executor::State> owner, const Program& program, Feeds feeds,
        RunOptions options)
      : engine(std::move(owner)),
        run(*engine, engine->plans.get(program), std::move(feeds), std::move(options)) {
    run.launch();
  }
  State(const State&) = delete;
  State& operator=(const State&) = delete;
  ~State() {
    if (run.wait_until(0)) return;
    cancel();
    run.wait_until(runtime::kNever);
  }

  void cancel() { run.stop(nullptr, std::make_exception_ptr(Cancelled("the run was cancelled"))); }

  std::shared_ptr<Executor::State> engine;
  RunState run;
};

const Value& Results::operator[](std::string_view name) const {
  for (const Entry& entry : entries_) {
    if (entry.first == name) return entry.second;
  }
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const Entry& entry : entries_) names.push_back(entry.first);
  fail("there is no result {}{}", quote(name), suggest(name, names));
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

void Run::cancel() { state_->cancel(); }

Executor::Executor(const ExecutorOptions& options) : state_(std::make_shared<State>(options)) {}
Executor::Executor(Executor&&) noexcept = default;
Executor& Executor::operator=(Executor&&) noexcept = default;
Executor::~Executor() = default;

Run Executor::start(const Program& program, Feeds feeds, RunOptions options) {
  return Run(std::make_unique<Run::State>(state_, program, std::move(feeds), std::move(options)));
}

Results Executor::run(const Program& program, Feeds feeds, RunOptions options) {
  return start(program, std::move(feeds), std::move(options)).wait();
}

int Executor::workers() const { return state_->scheduler.workers(); }

int64_t Executor::compilations() const { return state_->plans.compilations(); }

}  // namespace sluice
