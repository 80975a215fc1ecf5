#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "sluice/detail/select_options.h"
#include "sluice/value.h"

#pragma GCC visibility push(default)
namespace sluice {

/// The host's handle on a channel: pass it as a feed or inside a message, and use it from any
/// ordinary thread, before, during and after runs. Copies refer to the same channel.
///
/// A block that waits on a channel which the host holds is never reported as deadlocked. So that
/// the host does not wait in vain, a run closes these, unless they are marked as shared:
///   - The channels that it was fed, if it fails, deadlocks, times out or is cancelled. After a
///     close, ask Run::wait() whether the data really ended.
///   - A channel that came in a message, if the run ends and has neither used it since nor given it
///     as a result; or if a block held it, or had it queued, as it was stopped.
///   - Either, if a scope has contained a failure that leaves no block to serve it.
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

  enum class Op { kRecv, kSend };
  struct Case;
  struct Selected {
    Status status;
    size_t index;               ///< Of the case that was taken, unless the status is kTimedOut.
    std::vector<Value> values;  ///< What a receive got.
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

  /// Waits until one of the cases can proceed, and performs only that, as the select op does.
  static Selected select(std::vector<Case> cases, Timeout timeout = {}, SelectOptions options = {});

  /// For poll() or epoll: readable for as long as `op` would not have to wait, which includes a
  /// closed channel. Another thread may get there first, so perform the op with a timeout of 0. The
  /// descriptor belongs to the channel: never read or close it. Throws Error if the process is out
  /// of descriptors.
  int descriptor(Op op = Op::kRecv) const;
  /// Calls `callback` each time the channel becomes ready for `op`, and immediately if it is ready
  /// now. As with edge-triggered epoll, repeat the op until it times out before expecting another
  /// call. Calls come one at a time, on the thread that made the change, often a worker: be brief,
  /// never wait, and do not throw. It replaces any earlier callback, and waits for calls of that
  /// callback on other threads to finish. A callback that holds a copy of the channel keeps the
  /// channel alive until it is replaced.
  void on_ready(Op op, std::function<void()> callback) const;

  /// Declares that several runs use the channel, so that no run closes it by failing or ending.
  void mark_shared() const;

  const Type& type() const;
  int64_t capacity() const;
  /// How many messages it holds just now.
  int64_t length() const;
  bool operator==(const Channel& other) const;

 private:
  Channel() = default;

  Value handle_;
};

/// One case of Channel::select().
struct Channel::Case {
  static Case recv(const Channel& channel) { return {channel, Op::kRecv, {}}; }
  static Case send(const Channel& channel, std::vector<Value> values) {
    return {channel, Op::kSend, std::move(values)};
  }

  Channel channel;
  Op op;
  std::vector<Value> values;
};

}  // namespace sluice
#pragma GCC visibility pop
