#include "sluice/channel.h"

#include <algorithm>
#include <deque>

#include "base/fail.h"
#include "base/text.h"
#include "executor/host/forked_channels.h"
#include "executor/host/host_end.h"
#include "runtime/thread_transfer.h"

namespace sluice {
namespace {

bool holds_resource(const Type& type) {
  return type.kind() == Type::Kind::kResource ||
         std::ranges::any_of(type.elements(), holds_resource);
}

TypedChannel& usable(const Value& handle) {
  TypedChannel& channel = TypedChannel::of(handle);
  check_usable_after_fork(channel);
  return channel;
}

std::optional<double> in_ms(Channel::Timeout timeout) {
  return timeout ? std::optional(timeout->count() * 1000) : std::nullopt;
}

Channel::Status status_of(runtime::Outcome outcome) {
  if (outcome == runtime::Outcome::kDone) return Channel::Status::kOk;
  return outcome == runtime::Outcome::kClosed ? Channel::Status::kClosed
                                              : Channel::Status::kTimedOut;
}

// The words of one message, which own their objects until those are taken.
class HostMessage {
 public:
  explicit HostMessage(const TypedChannel& channel)
      : origin_(channel.origin()), words_(origin_.width) {}
  HostMessage(const HostMessage&) = delete;
  HostMessage& operator=(const HostMessage&) = delete;
  ~HostMessage() {
    for (const uint32_t index : origin_.object_words) runtime::drop(words_[index]);
  }

  runtime::Message place() { return {words_.data()}; }

  void fill(std::vector<Value> values) {
    const std::vector<Type>& elements = origin_.type.elements();
    if (values.size() != elements.size()) {
      fail<InvalidInput>("a message on a {} has {}, not {}", to_string(origin_.type),
                         counted(std::ssize(elements), "value"), values.size());
    }
    for (size_t i = 0; i < values.size(); ++i) {
      try {
        words_[i] = to_word(conform(std::move(values[i]), elements[i]), elements[i]);
      } catch (const Error& error) {
        fail<InvalidInput>("value {} of the message must be {}, but {}", i + 1,
                           to_string(elements[i]), error.what());
      }
    }
  }
  // The channel has taken the objects, without clearing the words.
  void was_sent() { std::ranges::fill(words_, Word{}); }

  std::vector<Value> take() {
    std::vector<Value> values;
    values.reserve(words_.size());
    for (const Type& element : origin_.type.elements()) {
      values.push_back(to_value(std::exchange(words_[values.size()], {}), element));
    }
    return values;
  }

 private:
  const ChannelOrigin& origin_;
  std::vector<Word> words_;
};

}  // namespace

Channel::Channel(std::vector<Type> elements, int64_t capacity) {
  const Type type = Type::channel(std::move(elements));
  try {
    if (holds_resource(type)) fail("a resource cannot leave a run");
    handle_ =
        Access::adopt(type.kind(), HostEnd::make_channel(type, checked_capacity(capacity)).leak());
  } catch (const Error& error) {
    fail<InvalidInput>("cannot make a {}: {}", to_string(type), error.what());
  }
}

Channel Channel::from(const Value& value) {
  if (value.kind() != Type::Kind::kChannel || !value.has_value()) {
    fail("the value is not a channel");
  }
  Channel channel;
  channel.handle_ = value;
  return channel;
}

Channel::Status Channel::send(std::vector<Value> values, Timeout timeout) const {
  TypedChannel& channel = usable(handle_);
  HostMessage message(channel);
  message.fill(std::move(values));
  const Status status =
      status_of(runtime::transfer_on_thread(channel, message.place(), true, in_ms(timeout)));
  if (status == Status::kOk) message.was_sent();
  return status;
}

Channel::Received Channel::recv(Timeout timeout) const {
  TypedChannel& channel = usable(handle_);
  HostMessage message(channel);
  const Status status =
      status_of(runtime::transfer_on_thread(channel, message.place(), false, in_ms(timeout)));
  return {status, status == Status::kOk ? message.take() : std::vector<Value>()};
}

Channel::Selected Channel::select(std::vector<Case> cases, Timeout timeout, SelectOptions options) {
  if (cases.empty() && !timeout) fail<InvalidInput>("a select without a case would wait for ever");
  runtime::SelectRoom room;
  runtime::Select& choice = room.renew(cases.size());
  std::deque<HostMessage> messages;
  for (Case& each : cases) {
    TypedChannel& channel = usable(each.channel.handle_);
    HostMessage& message = messages.emplace_back(channel);
    if (each.op == Op::kSend) message.fill(std::move(each.values));
    choice.add(nullptr, channel, message.place(), each.op == Op::kSend, messages.size() - 1);
  }
  const Status status =
      status_of(runtime::select_on_thread(choice, options.prioritized, in_ms(timeout)));
  if (status == Status::kTimedOut) return {status, cases.size(), {}};
  Selected selected{status, choice.chosen(), {}};
  if (selected && cases[selected.index].op == Op::kSend) messages[selected.index].was_sent();
  if (selected && cases[selected.index].op == Op::kRecv)
    selected.values = messages[selected.index].take();
  return selected;
}

int Channel::descriptor(Op op) const {
  return usable(handle_).readiness(op == Op::kSend)->descriptor();
}

void Channel::on_ready(Op op, std::function<void()> callback) const {
  usable(handle_).readiness(op == Op::kSend)->set_callback(std::move(callback));
}

void Channel::mark_shared() const { TypedChannel::of(handle_).is_marked_shared = true; }

bool Channel::close() const {
  // This may run in a destructor, so it does nothing in a child of fork() rather than throw.
  TypedChannel& channel = TypedChannel::of(handle_);
  return is_usable_after_fork(channel) && channel.close(nullptr);
}

const Type& Channel::type() const { return TypedChannel::of(handle_).origin().type; }

int64_t Channel::capacity() const { return TypedChannel::of(handle_).capacity(); }

int64_t Channel::length() const { return usable(handle_).length(nullptr); }

bool Channel::operator==(const Channel& other) const {
  return Access::object(handle_) == Access::object(other.handle_);
}

}  // namespace sluice
