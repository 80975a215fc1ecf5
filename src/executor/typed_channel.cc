#include "executor/typed_channel.h"

#include <algorithm>

#include "base/fail.h"
#include "base/limits.h"
#include "executor/ranks/remote.h"
#include "tensor/type_rules.h"

namespace sluice {

bool TypedChannel::close(runtime::Worker* worker) {
  RemoteEnd* end = Remote::of<RemoteEnd>(*this);
  return end != nullptr ? end->close(worker, *this) : runtime::Channel::close(worker);
}

void TypedChannel::for_each_channel_in(const Word* message,
                                       FunctionRef<void(TypedChannel&)> visit) const {
  if (!origin_->carries_channels) return;
  for (const uint32_t index : origin_->object_words) {
    if (holds_channels(origin_->type.elements()[index]))
      for_each_channel(*message[index].object, visit);
  }
}

void TypedChannel::offer(std::vector<Value> message) {
  const Exclusive exclusive(*this, nullptr);
  attempt_for_host(std::move(message), true);
}

void TypedChannel::discard_oldest() {
  const Exclusive exclusive(*this, nullptr);
  attempt_for_host({}, false);
}

bool TypedChannel::attempt_for_host(std::vector<Value> message, bool sends) {
  std::vector<Word> words(origin_->width);
  for (size_t i = 0; i < message.size(); ++i) {
    words[i] = to_word(std::move(message[i]), origin_->type.elements()[i]);
  }
  const bool done = attempt(nullptr, {{}, nullptr, this, {words.data()}, sends, false}) ==
                    runtime::Outcome::kDone;
  if (sends && done) return true;
  for (const uint32_t index : origin_->object_words) runtime::drop(words[index]);
  return done;
}

void for_each_channel(Object& object, FunctionRef<void(TypedChannel&)> visit) {
  if (typeid(object) == typeid(TypedChannel)) return visit(static_cast<TypedChannel&>(object));
  for (const Value& item : static_cast<detail::ListBody&>(object).items)
    visit(TypedChannel::of(item));
}

uint32_t checked_capacity(int64_t capacity) {
  if (capacity < 0) fail("the capacity {} is negative", capacity);
  if (capacity > limits::kChannelCapacity) {
    fail("the capacity {} is past the limit of {}", capacity, limits::kChannelCapacity);
  }
  return capacity;
}

Value zero_of(const Type& type) {
  if (type.kind() == Type::Kind::kList) return Value::list({});
  if (type.kind() == Type::Kind::kResource) return Access::adopt(type.kind(), nullptr);
  if (type.kind() == Type::Kind::kChannel) {
    auto* channel = new TypedChannel(
        std::make_shared<const ChannelOrigin>(type, "", "the end of another channel"), 0);
    channel->close(nullptr);
    return Access::adopt(type.kind(), channel);
  }
  Shape shape;
  for (const int64_t size : type.shape()) shape.push_back(std::max<int64_t>(size, 0));
  return Tensor::zeros(type.dtype(), shape);
}

Value conform(Value value, const Type& type) {
  if (type.kind() == Type::Kind::kResource) fail("a resource cannot come from outside a run");
  if (!value.has_value()) fail("it holds no value");
  if (value.kind() != type.kind()) {
    fail("it is {}", value.kind() == Type::Kind::kTensor ? "a tensor"
                     : value.kind() == Type::Kind::kList ? "a list"
                                                         : "neither a tensor nor a list");
  }
  if (type.kind() == Type::Kind::kChannel) {
    const Type& given = TypedChannel::of(value).origin().type;
    if (given != type) fail("it is {}", to_string(given));
    return value;
  }
  if (type.kind() == Type::Kind::kList) {
    for (Value& item : writable_items(value)) item = conform(std::move(item), type.elements()[0]);
    return value;
  }
  check_sizes(value, type);
  if (value.tensor().dtype() == type.dtype()) return value;
  return convert_exactly(value.tensor(), type.dtype());
}

}  // namespace sluice
