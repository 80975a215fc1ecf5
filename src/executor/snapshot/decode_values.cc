#include "executor/snapshot/decode_values.h"

#include <bit>

#include "base/fail.h"
#include "base/text.h"
#include "executor/run_state.h"
#include "kernels/registry.h"
#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

[[noreturn]] void fail_as_not(const Type& type) {
  fail("a value is not the {} that it should be", to_string(type));
}

int checked_number(int64_t number, size_t count, std::string_view kind) {
  if (number < 0 || std::cmp_greater_equal(number, count)) fail("a {} is missing", kind);
  return static_cast<int>(number);
}

Tensor checked_tensor(Tensor tensor, const Type& type) {
  if (!same_but_for_sizes(Type(tensor.dtype(), tensor.shape()), type)) fail_as_not(type);
  return tensor;
}

}  // namespace

ValueDecoder::ValueDecoder(RunState& run, SnapshotData& snapshot, OriginAt origin_at)
    : run_(run),
      saved_(snapshot.message),
      buffers_(snapshot.buffers),
      origin_at_(std::move(origin_at)),
      tensors_(saved_.tensors_size()),
      lists_(saved_.lists_size()),
      channels_(saved_.channels_size()) {}

Value ValueDecoder::value(const Saved::Value& saved, const Type& type) {
  if (saved.has_object()) return object(saved.object(), type);
  if (saved.has_tensor()) return checked_tensor(make_tensor(saved.tensor()), type);
  if (!SlotType(type).is_object) {
    const bool real = is_float(type.dtype());
    if (real && saved.has_real()) return to_value({.real = saved.real()}, type);
    if (!real && saved.has_integer()) return to_value({.integer = saved.integer()}, type);
  } else if (type.kind() == Type::Kind::kChannel && saved.has_channel()) {
    return channel(saved.channel(), type);
  } else if (type.kind() == Type::Kind::kList && saved.has_list()) {
    std::vector<Value> items;
    for (const auto& item : saved.list().values()) items.push_back(value(item, type.elements()[0]));
    return Value::list(std::move(items));
  } else if (type.kind() == Type::Kind::kResource) {
    if (!saved.has_resource()) return zero_of(type);
    std::vector<Tensor> parts;
    for (const auto& part : saved.resource().values()) parts.push_back(make_tensor(part.tensor()));
    return run_.plan().kernels->resource(type.resource_kind())(parts);
  }
  fail_as_not(type);
}

Value ValueDecoder::object(int64_t number, const Type& type) {
  switch (type.kind()) {
    case Type::Kind::kTensor:
      return checked_tensor(tensor(number), type);
    case Type::Kind::kChannel:
      return channel(number, type);
    case Type::Kind::kList:
      return list(number, type);
    case Type::Kind::kResource:
      break;
  }
  return resource(number, type);
}

Tensor ValueDecoder::tensor(int64_t number) {
  const int index = checked_number(number, tensors_.size(), "tensor");
  if (!tensors_[index].has_value()) tensors_[index] = make_tensor(saved_.tensors(index));
  return tensors_[index].tensor();
}

Tensor ValueDecoder::make_tensor(const Saved::Tensor& saved) {
  Tensor& buffer = buffers_[checked_number(saved.buffer(), buffers_.size(), "buffer")];
  if (!buffer.has_value()) fail("a resource's buffer is used twice");
  const Shape shape(std::span(saved.shape().data(), saved.shape_size()));
  checked_bytes(buffer.dtype(), shape);
  // The first tensor that spans a buffer takes it over, and so needs no view.
  if (shape.count() == buffer.count() && Access::body(buffer).unique()) {
    buffer = view(std::move(buffer), shape, saved.first());
    return buffer;
  }
  return view(buffer, shape, saved.first());
}

Value ValueDecoder::list(int64_t number, const Type& type) {
  const int index = checked_number(number, lists_.size(), "list");
  if (lists_[index].made_as == nullptr) {
    std::vector<Value> items;
    items.reserve(saved_.lists(index).words_size());
    for (const int64_t item : saved_.lists(index).words()) {
      items.push_back(object(item, type.elements()[0]));
    }
    lists_[index] = {Value::list(std::move(items)), &type};
  }
  const List& made = lists_[index];
  if (!made.value.items().empty() && !same_but_for_sizes(*made.made_as, type)) fail_as_not(type);
  return made.value;
}

Value ValueDecoder::resource(int64_t number, const Type& type) {
  if (number == kEmptyResource) return zero_of(type);
  const auto& numbers =
      saved_.resources(checked_number(number, saved_.resources_size(), "resource")).words();
  std::vector<Tensor> parts;
  for (const int64_t part : numbers) {
    parts.push_back(tensor(part));
    // A resource usually copies what it restores, so let its parts be freed right afterwards.
    const auto buffer = static_cast<int>(saved_.tensors(static_cast<int>(part)).buffer());
    if (!saved_.buffers(buffer).for_resource()) continue;
    tensors_[part] = {};
    buffers_[buffer] = {};
  }
  return run_.plan().kernels->resource(type.resource_kind())(parts);
}

Value ValueDecoder::channel(int64_t number, const Type& type) {
  const int index = checked_number(number, channels_.size(), "channel");
  if (!channels_[index].has_value()) {
    channels_[index] = make_channel(*saved_.mutable_channels(index), type);
  }
  return conform(channels_[index], type);
}

std::vector<Undelivered> ValueDecoder::host_channels(const Feeds& replies) {
  std::vector<std::pair<int, HostChannels::Entry*>> restored;
  std::set<std::string_view> reply_names;
  for (int i = 0; i < saved_.channels_size(); ++i) {
    const Saved::Channel& saved = saved_.channels(i);
    if (!saved.has_host()) continue;
    const auto given = replies.find(saved.host().name());
    HostChannels::Entry& entry = run_.host_channels().restore(
        host_side_of(saved), given == replies.end() ? nullptr : &given->second);
    entry.owed = saved.host().owed() ? 1 : 0;
    entry.closed_by_run = saved.closed();
    if (!saved.host().is_fed()) reply_names.insert(saved.host().name());
    channels_[i] = Access::adopt(Type::Kind::kChannel, Ref(entry.channel).leak());
    restored.emplace_back(i, &entry);
  }
  for (const auto& [name, channel] : replies) {
    if (!reply_names.contains(name)) fail("it has no reply channel {}", quote(name));
  }
  std::vector<Undelivered> all;
  for (const auto& [index, entry] : restored) {
    Undelivered& some = all.emplace_back(Undelivered{entry, {}, entry->closed_by_run});
    for_each_message(*saved_.mutable_channels(index), entry->channel->origin(),
                     [&](std::vector<Value>& parts) { some.messages.push_back(std::move(parts)); });
    const int64_t room = entry->channel->capacity() - entry->channel->length(nullptr);
    if (std::ssize(some.messages) > room) {
      fail("{} needs room for the {} that the host has yet to receive", quote(entry->name),
           counted(some.messages.size(), "message"));
    }
  }
  return all;
}

Value ValueDecoder::make_channel(Saved::Channel& saved, const Type& type) {
  if (saved.created_by().empty()) return zero_of(type);
  const std::shared_ptr<const ChannelOrigin> origin = origin_at_(saved.created_by(), type);
  if (!origin || origin->type != type) fail("a channel does not fit {}", saved.created_by());
  Ref<TypedChannel> made = run_.make_channel(origin, checked_capacity(saved.capacity()));
  const std::vector<Type>& elements = origin->type.elements();
  std::vector<Word> words(origin->width);
  for_each_message(saved, *origin, [&](std::vector<Value>& parts) {
    if (made->size() == made->capacity()) fail("a channel does not fit {}", saved.created_by());
    for (size_t i = 0; i < parts.size(); ++i) words[i] = to_word(std::move(parts[i]), elements[i]);
    made->attempt(nullptr, {{}, nullptr, made.get(), {words.data()}, true, false});
  });
  if (saved.closed()) made->close(nullptr);
  return Access::adopt(type.kind(), made.leak());
}

void ValueDecoder::for_each_message(Saved::Channel& saved, const ChannelOrigin& origin,
                                    FunctionRef<void(std::vector<Value>&)> visit) {
  const std::vector<Type>& elements = origin.type.elements();
  std::vector<Value> parts;
  const auto add_message = [&](FunctionRef<Value(int, const Type&)> part) {
    parts.clear();
    for (int i = 0; i < std::ssize(elements); ++i) parts.push_back(part(i, elements[i]));
    visit(parts);
  };
  for (const Saved::Values& message : saved.messages()) {
    if (message.values_size() != std::ssize(elements)) fail("a message is incomplete");
    add_message([&](int i, const Type& element) {
      Value part = value(message.values(i), element);
      check_sizes(part, element);
      return part;
    });
  }
  // Swapped out, so that its memory is freed as soon as the channel has been refilled.
  Saved::Words held;
  held.Swap(saved.mutable_held());
  const auto width = static_cast<int>(origin.width);
  if (held.words_size() % width != 0) fail("a message is incomplete");
  for (int first = 0; first < held.words_size(); first += width) {
    add_message(
        [&](int i, const Type& element) { return message_part(held.words(first + i), element); });
  }
}

Value ValueDecoder::message_part(int64_t word, const Type& type) {
  if (!SlotType(type).is_object) return to_value(std::bit_cast<Word>(word), type);
  Value part = object(word, type);
  if (type.kind() != Type::Kind::kList || checked_lists_.emplace(word, &type).second) {
    check_sizes(part, type);
  }
  return part;
}

}  // namespace sluice
