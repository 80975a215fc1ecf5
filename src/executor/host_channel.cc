#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "executor/forked_channels.h"
#include "executor/typed_channel.h"
#include "runtime/thread_transfer.h"
#include "sluice/channel.h"

namespace sluice {
namespace {

bool holds_resource(const Type& type) {
  return type.kind() == Type::Kind::kResource ||
         std::ranges::any_of(type.elements(), holds_resource);
}

Channel::Status transfer_for_host(TypedChannel& channel, std::vector<Word>& words, bool sends,
                                  Channel::Timeout timeout) {
  const auto ms = timeout ? std::optional(timeout->count() * 1000) : std::nullopt;
  switch (runtime::transfer_on_thread(channel, {words.data()}, sends, ms)) {
    case runtime::Outcome::kDone:
      return Channel::Status::kOk;
    case runtime::Outcome::kClosed:
      return Channel::Status::kClosed;
    default:
      return Channel::Status::kTimedOut;
  }
}

}  // namespace

Channel::Channel(std::vector<Type> elements, int64_t capacity) {
  const Type type = Type::channel(std::move(elements));
  try {
    if (holds_resource(type)) fail("a resource cannot leave a run");
    handle_ = Access::adopt(
        type.kind(), new TypedChannel(std::make_shared<const ChannelOrigin>(type, "", "the host"),
                                      checked_capacity(capacity)));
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
  const std::vector<Type>& elements = type().elements();
  if (values.size() != elements.size()) {
    fail<InvalidInput>("a message on a {} has {}, not {}", to_string(type()),
                       counted(std::ssize(elements), "value"), values.size());
  }
  for (size_t i = 0; i < values.size(); ++i) {
    try {
      values[i] = conform(std::move(values[i]), elements[i]);
    } catch (const Error& error) {
      fail<InvalidInput>("value {} of the message must be {}, but {}", i + 1,
                         to_string(elements[i]), error.what());
    }
  }
  TypedChannel& channel = TypedChannel::of(handle_);
  check_usable_after_fork(channel);
  std::vector<Word> words(channel.origin().width);
  for (size_t i = 0; i < values.size(); ++i) words[i] = to_word(std::move(values[i]), elements[i]);
  const Status status = transfer_for_host(channel, words, true, timeout);
  if (status != Status::kOk) {
    for (const uint32_t index : channel.origin().object_words) runtime::drop(words[index]);
  }
  return status;
}

Channel::Received Channel::recv(Timeout timeout) const {
  TypedChannel& channel = TypedChannel::of(handle_);
  check_usable_after_fork(channel);
  std::vector<Word> words(channel.origin().width);
  Received received{transfer_for_host(channel, words, false, timeout), {}};
  for (size_t i = 0; received && i < type().elements().size(); ++i) {
    received.values.push_back(to_value(words[i], type().elements()[i]));
  }
  return received;
}

bool Channel::close() const {
  // It may be called in a destructor, and a child of fork() has nobody to tell.
  TypedChannel& channel = TypedChannel::of(handle_);
  return is_usable_after_fork(channel) && channel.close(nullptr);
}

const Type& Channel::type() const { return TypedChannel::of(handle_).origin().type; }

int64_t Channel::capacity() const { return TypedChannel::of(handle_).capacity(); }

}  // namespace sluice
