#pragma once

#include <chrono>
#include <cstdint>
#include <exception>
#include <string>

namespace sluice {

// Once a run has gone wrong, how long a rank waits for the others to confirm it. They may be dead.
inline constexpr std::chrono::seconds kPatienceAfterFault(3);

// How a run went wrong, in a form that can travel. Every rank throws the same class of exception,
// so that the exit status does not depend on which of them mpirun sees end first.
struct Fault {
  enum Kind : uint8_t {
    kNone,
    kRunError,
    kInvalidProgram,
    kInvalidInput,
    kDeadlock,
    kTimedOut,
    kCancelled
  };

  static Fault of(const std::exception_ptr& failure);

  std::exception_ptr exception() const;
  // With "rank N: " before each line.
  Fault on_rank(int rank) const;
  // This fault as the other ranks report it, given that it came from `rank`.
  Fault heard_from(int rank) const;

  Kind kind = kNone;
  std::string message;
};

}  // namespace sluice
