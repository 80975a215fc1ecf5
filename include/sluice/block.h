// What a C++ function works with when Kernels::add_block() has made it a block.
//
// It runs on a fiber of its own, and holds no thread while it waits. So it may be on another thread
// after any channel op or sleep: keep no mutex locked, and no address of a thread_local, across
// one.
#pragma once

#include <array>
#include <cstddef>
#include <functional>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "sluice/detail/block_runtime.h"
#include "sluice/detail/select_options.h"
#include "sluice/error.h"

#pragma GCC visibility push(default)
namespace sluice {

/// Thrown by the next send, receive, select or sleep of a block that is told to stop, so that its
/// stack unwinds. Do not swallow it. It does not derive from std::exception, so handlers for
/// std::exception let it through. During stack unwinding, those ops do not throw: they do nothing
/// and report a closed channel.
struct BlockStopped {};

/// A block's handle on a channel. Only that block may use or copy it; to give it to another, send
/// it. Destroying it does not close the channel.
class ChannelHandle {
 public:
  /// Returns false if it was closed already. It never waits or stops, so a destructor may call it.
  bool close() const { return port().close(); }
  /// How many messages it holds just now.
  int64_t length() const { return port().length(); }
  int64_t capacity() const { return port().capacity(); }
  bool operator==(const ChannelHandle& other) const { return port().is_for(other.port()); }

 protected:
  ChannelHandle() = default;
  explicit ChannelHandle(detail::Ref<detail::Port> port) : port_(std::move(port)) {}

  detail::Port& port() const {
    if (!port_) throw Error("the handle has no channel");
    return *port_;
  }

 private:
  friend class BlockCase;
  template <class>
  friend struct detail::Carried;

  detail::Ref<detail::Port> port_;
};

/// Sends messages of one value for each T: a scalar of an Element type, a Tensor, a Sender, a
/// Receiver, or a std::vector of one of those.
template <class... T>
class Sender : public ChannelHandle {
 public:
  /// The value itself if there is one T, and otherwise a tuple.
  using Message = typename detail::Several<T...>::Type;

  Sender() = default;
  explicit Sender(detail::Ref<detail::Port> port) : ChannelHandle(std::move(port)) {}

  /// Returns false if the channel is closed. Throws Error for a Tensor of the wrong type.
  bool send(T... values) const {
    std::array<detail::Part, sizeof...(T)> parts{detail::to_part<T>(std::move(values))...};
    return port().transfer(parts, true);
  }
};

/// Receives such messages. A range-for over it ends once the channel is closed and empty.
template <class... T>
class Receiver : public ChannelHandle {
 public:
  using Message = typename detail::Several<T...>::Type;

  struct Iterator {
    Message& operator*() { return *message; }
    Iterator& operator++() {
      message.reset();
      message = receiver->recv();
      return *this;
    }
    bool operator==(std::default_sentinel_t /*end*/) const { return !message; }

    const Receiver* receiver;
    std::optional<Message> message;
  };

  Receiver() = default;
  explicit Receiver(detail::Ref<detail::Port> port) : ChannelHandle(std::move(port)) {}

  /// Nothing if the channel is closed and empty.
  std::optional<Message> recv() const {
    std::array<detail::Part, sizeof...(T)> parts{detail::part_for<T>()...};
    detail::Port& from = port();
    if (!from.transfer(parts, false)) return std::nullopt;
    return detail::Several<T...>::from_parts(parts.data(), from.runtime);
  }

  Iterator begin() const { return {this, recv()}; }
  std::default_sentinel_t end() const { return {}; }
};

/// One case of BlockContext::select(), with what to call if it is taken.
class BlockCase {
 public:
  /// `then` receives std::nullopt if the channel is closed and empty.
  template <class... T>
  static BlockCase recv(
      const Receiver<T...>& channel,
      std::function<void(std::optional<typename Receiver<T...>::Message>)> then = {}) {
    const auto deliver = [then = std::move(then)](detail::Alternative& taken, bool open) {
      if (!then) return;
      if (!open) return then(std::nullopt);
      then(detail::Several<T...>::from_parts(taken.message.data(), taken.port->runtime));
    };
    return BlockCase({shared(channel), false, {detail::part_for<T>()...}, {}, deliver});
  }
  /// `then` takes false if the channel is closed.
  template <class... T>
  static BlockCase send(const Sender<T...>& channel, typename Sender<T...>::Message message,
                        std::function<void(bool)> then = {}) {
    const auto parts = detail::Several<T...>::to_parts(std::move(message));
    const auto report = [then = std::move(then)](detail::Alternative& /*taken*/, bool open) {
      if (then) then(open);
    };
    return BlockCase({shared(channel), true, {parts.begin(), parts.end()}, {}, report});
  }
  static BlockCase timeout(Seconds time, std::function<void()> then = {}) {
    BlockCase result = otherwise(std::move(then));
    result.alternative_.timeout = time;
    return result;
  }
  /// The default: taken if no channel is ready.
  static BlockCase otherwise(std::function<void()> then = {}) {
    return BlockCase({.then = [then = std::move(then)](detail::Alternative& /*taken*/, bool) {
      if (then) then();
    }});
  }

 private:
  friend class BlockContext;
  explicit BlockCase(detail::Alternative alternative) : alternative_(std::move(alternative)) {}
  static detail::Ref<detail::Port> shared(const ChannelHandle& handle) {
    return detail::Ref<detail::Port>::share(&handle.port());
  }

  detail::Alternative alternative_;
};

/// A block's access to select, sleep, new channels and the clock. A function that needs it declares
/// a BlockContext& as its first parameter.
class BlockContext {
 public:
  explicit BlockContext(detail::BlockRuntime& runtime) : runtime_(runtime) {}

  /// As the select op. Calls the function of the case that was taken, then returns the index of
  /// that case.
  size_t select(std::vector<BlockCase> cases, SelectOptions options = {}) {
    std::vector<detail::Alternative> all;
    all.reserve(cases.size());
    for (BlockCase& one : cases) all.push_back(std::move(one.alternative_));
    const auto taken = runtime_.select(all, options.prioritized);
    if (!taken) return cases.size();
    all[taken->first].then(all[taken->first], taken->second);
    return taken->first;
  }
  void sleep(Seconds time) { runtime_.sleep(time); }
  /// Lets other blocks run, and this one be stopped or saved. For a loop without channel ops.
  void yield() { sleep(Seconds(0)); }

  /// Both ends of a new channel. `tensors` has the type of each Tensor among the T, in order.
  template <class... T>
  std::pair<Sender<T...>, Receiver<T...>> channel(int64_t capacity = 0,
                                                  const std::vector<Type>& tensors = {}) {
    const auto port = runtime_.port_for(
        runtime_.make_channel(detail::Carried<Sender<T...>>::type(), tensors, capacity));
    return {Sender<T...>(port), Receiver<T...>(port)};
  }

  /// Since the run began, by its clock, which is virtual in explore().
  Seconds now() const { return runtime_.now(); }
  uint64_t seed() const { return runtime_.seed(); }
  /// Whether the next op that may wait will throw BlockStopped.
  bool stopping() const { return runtime_.stopping(); }

 private:
  detail::BlockRuntime& runtime_;
};

namespace detail {

template <class... T>
struct Carried<Sender<T...>> {
  static BlockType type() {
    return {.form = BlockType::Form::kSender, .elements = Several<T...>::types()};
  }
  static Value box(const Sender<T...>& handle) { return handle.port().channel(); }
  static Sender<T...> unbox(Value channel, BlockRuntime& runtime) {
    return Sender<T...>(runtime.port_for(std::move(channel)));
  }
};

template <class... T>
struct Carried<Receiver<T...>> {
  static BlockType type() {
    return {.form = BlockType::Form::kReceiver, .elements = Several<T...>::types()};
  }
  static Value box(const Receiver<T...>& handle) { return handle.port().channel(); }
  static Receiver<T...> unbox(Value channel, BlockRuntime& runtime) {
    return Receiver<T...>(runtime.port_for(std::move(channel)));
  }
};

}  // namespace detail
}  // namespace sluice
#pragma GCC visibility pop
