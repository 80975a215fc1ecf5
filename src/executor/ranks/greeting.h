// How the ranks agree to start a run, or not to. Each greets every other, so all decide alike.
#pragma once

#include <exception>

#include "compiler/plan.h"
#include "executor/ranks/transport.h"
#include "sluice/executor.h"

namespace sluice {

// The right to use a transport. Throws InvalidInput if another run has it, or it is lost.
class TransportTurn {
 public:
  explicit TransportTurn(Transport& transport);
  TransportTurn(const TransportTurn&) = delete;
  TransportTurn& operator=(const TransportTurn&) = delete;
  ~TransportTurn() { transport_.in_use = false; }

 private:
  Transport& transport_;
};

// Waits for the others. Throws if one refuses, or has another program, entry or seed.
void agree_to_start(Transport& transport, const Plan& plan, const RunOptions& options);

[[noreturn]] void refuse_to_start(Transport& transport, const std::exception_ptr& cause);

}  // namespace sluice
