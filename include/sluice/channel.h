#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include "sluice/value.h"

#pragma GCC visibility push(default)
namespace sluice {

/// The host's handle on a channel: pass it as a feed or inside a message, and use it from any
/// ordinary thread, before, during and after runs. Copies refer to the same channel.
///
/// A block that waits on a channel which the host holds is never reported as deadlocked. A wait on
/// the host's side ends only by a transfer, a close or its timeout, except that a run which fails,
/// deadlocks, times out or is cancelled closes the channels that it was fed: after a close, ask
/// Run::wait() whether the data really ended.
///
/// If the process forks while a run that was fed channels is under way, then in the child send()
/// and recv() of older channels throw Error, and close() does nothing.
class Channel {
 public:
  using Timeout = std::optional<std::chrono::duration<double>>;

  enum class Status { kOk, kClosed, kTimedOut };

  struct Received {
    Status status;
    std::vector<Value> values;  ///< One per element, if the status is kOk.
    explicit operator bool() const { return status == Status::kOk; }
  };

  /// With capacity 0, a send waits for its receiver. Throws InvalidInput for a negative capacity,
  /// or for an element that is a resource.
  explicit Channel(std::vector<Type> elements, int64_t capacity = 0);
  /// The channel that a result or a received value holds; throws Error if it holds none.
  static Channel from(const Value& value);
  operator Value() const { return handle_; }

  /// Values are converted as feeds are; throws InvalidInput if they do not fit the elements.
  Status send(std::vector<Value> values, Timeout timeout = {}) const;
  /// A closed channel first yields what it still holds.
  Received recv(Timeout timeout = {}) const;
  /// Wakes everything that waits on it. Returns false if it was closed already.
  bool close() const;

  const Type& type() const;
  int64_t capacity() const;

 private:
  Channel() = default;

  Value handle_;
};

}  // namespace sluice
#pragma GCC visibility pop
