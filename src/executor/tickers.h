#pragma once

#include <list>
#include <mutex>
#include <vector>

#include "executor/typed_channel.h"
#include "runtime/scope.h"

namespace sluice {

class RunState;

struct TickerState {
  Ref<TypedChannel> channel;
  double period_ms;
  double began_ms;  // On the run's clock.
  int64_t ticks = 0;
};

// The tasks that fill a run's ticker channels. They are not blocks, so no scope waits for them and
// they never count as leaks. Each holds its channel, so a block that waits on it is not stuck.
class Tickers {
 public:
  explicit Tickers(RunState& run) : run_(run) {}

  void start(runtime::Worker& worker, TickerState state);
  // Call once no block is left to see the channels close. Returns as Scope::wait() does.
  runtime::Outcome stop(runtime::Worker& worker);
  // The tickers whose channels something else holds. The world must be stopped.
  std::vector<const TickerState*> in_use();

 private:
  class Ticker;

  void stop_abandoned(runtime::Worker& worker);

  RunState& run_;
  runtime::Scope tasks_;
  std::mutex mutex_;
  std::list<Ticker*> ticking_;  // Each still has its channel.
  size_t in_use_at_sweep_ = 0;
  size_t started_since_sweep_ = 0;
};

}  // namespace sluice
