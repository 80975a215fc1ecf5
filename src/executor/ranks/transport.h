// All that sluice asks of MPI. It is implemented in src/mpi, a library of its own that only a run
// on several ranks loads.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include "base/limits.h"
#include "sluice/communicator.h"

namespace sluice {

// Moves bytes between ranks without blocking. Between two ranks, each lane keeps its order. One
// thread at a time uses it, and a fault throws Error.
class detail::Transport {
 public:
  // Names of links and collectives travel inside messages, so these are the only MPI tags.
  enum class Lane : uint8_t { kGreeting, kFrames, kElements };
  enum class Request : uint64_t {};
  struct Arrival {
    int from;
    size_t bytes;
  };

  // The size limit of one message.
  static constexpr size_t kMostBytes = limits::kRankMessageBytes;

  // Null for rank 0 of 1.
  static Transport* of(const Communicator& communicator) { return communicator.transport_.get(); }
  static Communicator wrap(std::shared_ptr<Transport> transport) {
    Communicator communicator;
    if (transport->rank_count > 1) communicator.transport_ = std::move(transport);
    return communicator;
  }

  virtual ~Transport() = default;

  // The bytes belong to the transport until done() has returned true, which it may do only once.
  virtual Request send(int to, Lane lane, std::span<const std::byte> bytes) = 0;
  virtual Request receive(int from, Lane lane, std::span<std::byte> bytes) = 0;
  virtual bool done(Request& request) = 0;
  // The next message that no receive has been posted for; from any rank if `from` is absent.
  virtual std::optional<Arrival> probe(std::optional<int> from, Lane lane) = 0;

  int rank = 0;
  int rank_count = 1;
  int ranks_on_these_cores = 1;  // Itself included.

  std::atomic<bool> in_use{false};
  // Set if some rank never answered. Messages are left over, so the transport cannot be used again.
  std::atomic<bool> lost{false};
};

using detail::Transport;

// What the MPI library exports for Communicator::world(), under the name below.
using JoinWorld = void(Communicator& world);
inline constexpr const char* kJoinWorld = "sluice_mpi_join_world";

}  // namespace sluice
