#include "executor/tickers.h"

#include <algorithm>
#include <cmath>

#include "executor/run_state.h"

namespace sluice {

class Tickers::Ticker final : public runtime::Task {
 public:
  Ticker(Tickers& all, TickerState state)
      : Task(all.run_.scheduler), state(std::move(state)), all_(all), run_(all.run_) {
    const std::lock_guard lock(all.mutex_);
    listed_ = all.ticking_.insert(all.ticking_.end(), this);
  }

  void run(runtime::Worker& worker) noexcept override {
    try {
      if (std::exchange(has_napped_, true)) nap_.finish(&worker, *this);
      if (!cancelled() && !state.channel->unique() && tick(worker)) {
        // From the beginning and not from the last tick, so that delays do not add up.
        const double due = state.began_ms + static_cast<double>(state.ticks + 1) * state.period_ms;
        constexpr double kNanosecond = 1e-6;
        const double ms = std::max(due - run_.now_ms(), kNanosecond);
        if (nap_.start(worker, *this, true, ms) == runtime::Outcome::kParked) return;
      }
    } catch (const std::exception&) {
      run_.ending().abort(&worker, std::current_exception());
    }
    if (cancelled()) state.channel->close(&worker);
    {
      const std::lock_guard lock(all_.mutex_);
      all_.ticking_.erase(listed_);
    }
    state.channel = {};
    scope->leave(worker, *this);
    delete this;
  }

  TickerState state;

 private:
  // Returns false if the channel is closed.
  bool tick(runtime::Worker& worker) {
    constexpr double kMostTicks = 0x1p62;
    const auto due = static_cast<int64_t>(std::clamp(
        std::floor((run_.now_ms() - state.began_ms) / state.period_ms), 0.0, kMostTicks));
    if (due <= state.ticks) return true;
    state.ticks = due;
    if (run_.checkpointer() != nullptr && run_.checkpointer()->is_final()) return true;
    Word word{.integer = due};
    const runtime::Channel::Exclusive exclusive(*state.channel, &worker);
    return state.channel->attempt(&worker, {{}, this, state.channel.get(), {&word}, true, false}) !=
           runtime::Outcome::kClosed;
  }

  Tickers& all_;
  RunState& run_;
  std::list<Ticker*>::iterator listed_;
  runtime::Select nap_;
  bool has_napped_ = false;
};

void Tickers::start(runtime::Worker& worker, TickerState state) {
  stop_abandoned(worker);
  auto* ticker = new Ticker(*this, std::move(state));
  tasks_.join(worker, *ticker);
  worker.spawn(*ticker);
}

// A ticker notices that it is unused only at its next tick. By then a loop may have made millions.
void Tickers::stop_abandoned(runtime::Worker& worker) {
  constexpr size_t kFew = 64;
  const std::lock_guard lock(mutex_);
  if (++started_since_sweep_ < in_use_at_sweep_ + kFew) return;
  started_since_sweep_ = in_use_at_sweep_ = 0;
  for (Ticker* ticker : ticking_) {
    if (!ticker->state.channel->unique()) {
      ++in_use_at_sweep_;
    } else if (!ticker->cancelled()) {
      runtime::cancel(&worker, *ticker);
    }
  }
}

runtime::Outcome Tickers::stop(runtime::Worker& worker) {
  tasks_.cancel(worker);
  return tasks_.wait(run_);
}

std::vector<const TickerState*> Tickers::in_use() {
  std::vector<const TickerState*> states;
  tasks_.for_each_member([&](runtime::Task& task) {
    const TickerState& state = static_cast<Ticker&>(task).state;
    if (!state.channel->unique()) states.push_back(&state);
  });
  return states;
}

}  // namespace sluice
