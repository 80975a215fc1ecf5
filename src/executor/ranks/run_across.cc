// The parts of RunState that only a run on several ranks has.
#include "executor/ranks/exchange.h"
#include "executor/ranks/fault.h"
#include "executor/run_state.h"

namespace sluice {

void RunState::join_ranks(std::unique_ptr<TransportTurn> turn) {
  Transport& transport = *Transport::of(engine_.communicator);
  agree_to_start(transport, *plan_, options_);
  exchange_ = std::make_unique<Exchange>(*this, transport, std::move(turn));
  exchange_->start();
}

void RunState::fail_across_ranks(std::exception_ptr reason) {
  abort_with(nullptr, std::move(reason), true);
}

void RunState::time_out_with_peer(std::string message) {
  std::unique_lock lock(ending_mutex_);
  if (results_) {
    lock.unlock();
    return fail_across_ranks(std::make_exception_ptr(TimedOut(message)));
  }
  // Only a worker can say where the blocks are, and it must do so before they are told to stop.
  peer_timeout_ = std::move(message);
  lock.unlock();
  runtime::cancel(nullptr, *this);
}

void RunState::describe_for_peer_timeout(runtime::Worker& worker) {
  std::unique_lock lock(ending_mutex_);
  std::string message = peer_timeout_;
  lock.unlock();
  if (message.empty()) return;
  scheduler->stop_world(worker, [&] { message += '\n' + describe_stopped_world(); });
  abort_with(&worker, std::make_exception_ptr(TimedOut(message)), true);
}

void RunState::all_ranks_ended() {
  const Fault fault = Fault::of(failure());
  {
    const std::lock_guard lock(ending_mutex_);
    failure_ = fault.on_rank(engine_.communicator.rank()).exception();
    out_of_memory_at_.reset();
  }
  ended_.set();
}

}  // namespace sluice
