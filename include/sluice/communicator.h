#pragma once

#include <exception>
#include <memory>

#pragma GCC visibility push(default)
namespace sluice {

namespace detail {
class Transport;
}

/// The processes, called ranks, that run a program together. Give it to an Executor through
/// ExecutorOptions. Copies refer to the same ranks, and serve one run at a time between them.
/// docs/distributed.md has the rules; sluice/mpi.h makes one from a host's own MPI communicator.
class Communicator {
 public:
  /// Rank 0 of 1. It does not use MPI.
  Communicator() = default;

  /// The ranks that mpirun or srun started, or rank 0 of 1 if this process is not one of several.
  /// Only in the first case does it load sluice's MPI component and initialise MPI, which is
  /// finalised with the last copy: so every rank calls it once, and on the thread that will destroy
  /// that copy. Throws InvalidInput if the component is missing or does not fit the launcher.
  static Communicator world();

  int rank() const;
  int rank_count() const;

  /// For a rank that cannot get as far as Executor::start(), as when its input is missing: call
  /// this instead. It tells the other ranks, whose start() then throws, and throws `cause` under
  /// this rank's number.
  [[noreturn]] void refuse_run(const std::exception_ptr& cause) const;

 private:
  friend class detail::Transport;
  std::shared_ptr<detail::Transport> transport_;
};

}  // namespace sluice
#pragma GCC visibility pop
