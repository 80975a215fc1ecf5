#include "executor/function_ports.h"

#include <bit>
#include <mutex>

#include "base/fail.h"
#include "executor/function_call.h"
#include "executor/host/host_end.h"
#include "tensor/type_rules.h"

namespace sluice {

class FunctionPorts::OpenPort final : public detail::Port {
 public:
  OpenPort(FunctionPorts& ports, Value channel, const std::string* name)
      : Port(*ports.call_), ports_(Ref<FunctionPorts>::share(&ports)) {
    held_.channel = std::move(channel);
    held_.name = name;
    const std::lock_guard lock(ports.lock_);
    ports.held_.push_back(held_);
  }
  OpenPort(const OpenPort&) = delete;
  OpenPort& operator=(const OpenPort&) = delete;
  ~OpenPort() override {
    const std::lock_guard lock(ports_->lock_);
    ports_->held_.erase(decltype(ports_->held_)::s_iterator_to(held_));
    if (std::uncaught_exceptions() > 0 && HostEnd::of(own()) != nullptr) {
      ports_->cut_off_.push_back(std::move(held_.channel));
      ports_->has_cut_off_ = true;
    }
  }

  bool transfer(std::span<detail::Part> message, bool sends) override {
    return call().transfer(own(), message, sends);
  }
  bool close() override { return call().close(own()); }
  int64_t length() override { return call().length(own()); }
  int64_t capacity() const override { return own().capacity(); }
  Value channel() const override { return held_.channel; }
  bool is_for(const Port& same_channel) const override {
    return &own() == &static_cast<const OpenPort&>(same_channel).own();
  }

  FunctionCall& call() const {
    return FunctionCall::checked(ports_->call_.load(std::memory_order_relaxed));
  }
  TypedChannel& own() const { return TypedChannel::of(held_.channel); }

 private:
  const Ref<FunctionPorts> ports_;
  Held held_;
};

Ref<detail::Port> FunctionPorts::open(Value channel, const std::string* name) {
  return Ref<detail::Port>::adopt(new OpenPort(*this, std::move(channel), name));
}

void FunctionPorts::for_each(FunctionRef<void(Object&)> visit) {
  const std::lock_guard lock(lock_);
  for (const Held& held : held_) visit(*Access::object(held.channel));
}

std::vector<Value> FunctionPorts::take_cut_off() {
  const std::lock_guard lock(lock_);
  has_cut_off_ = false;
  return std::exchange(cut_off_, {});
}

const std::string& FunctionPorts::name_of(const runtime::Channel& channel) {
  static const std::string kUnnamed = "channel";
  const std::lock_guard lock(lock_);
  for (const Held& held : held_) {
    if (held.name != nullptr && Access::object(held.channel) == &channel) return *held.name;
  }
  return kUnnamed;
}

TypedChannel& FunctionPorts::channel_of(detail::Port& port) {
  const auto& open = static_cast<OpenPort&>(port);
  open.call();  // Throws if it is another block's.
  return open.own();
}

void FunctionMessages::drop_objects() {
  for (const Owned& owned : objects_) runtime::drop(words_[owned.word]);
  objects_.clear();
}

runtime::Message FunctionMessages::add(const ChannelOrigin& origin, std::span<detail::Part> parts,
                                       bool sends) {
  const std::vector<Type>& elements = origin.type.elements();
  Word* message = &words_[used_];
  Field* fields = origin.object_words.empty() ? nullptr : &fields_[used_];
  for (uint32_t i = 0; fields != nullptr && i < origin.width; ++i)
    fields[i] = {i, Field::Mode::kPlain};
  for (const uint32_t index : origin.object_words) {
    fields[index].mode = Field::Mode::kMove;
    message[index].object = nullptr;
    objects_.push_back({static_cast<uint32_t>(used_ + index), holds_channels(elements[index])});
  }
  used_ += origin.width;
  for (size_t i = 0; sends && i < parts.size(); ++i) {
    try {
      message[i] = word_of_part(parts[i], elements[i]);
    } catch (const OutOfMemory&) {
      throw;
    } catch (const Error& error) {
      fail("value {} of the message must be {}, but {}", i + 1, to_string(elements[i]),
           error.what());
    }
  }
  return {message, fields};
}

void FunctionMessages::deliver(const ChannelOrigin& origin, Word* message,
                               std::span<detail::Part> parts) {
  for (uint32_t i = 0; i < parts.size(); ++i) {
    const Type& type = origin.type.elements()[i];
    const Field::Mode mode = !parts[i].is_boxed || !SlotType(type).is_object ? Field::Mode::kPlain
                             : holds_channels(type)                          ? Field::Mode::kShare
                                                                             : Field::Mode::kMove;
    fill_part(parts[i], runtime::take(message, {i, mode}), type);
  }
}

void FunctionMessages::for_each_channel_held(FunctionRef<void(Object&)> visit) {
  for (const Owned& owned : objects_) {
    if (owned.holds_channels && words_[owned.word].object != nullptr) {
      visit(*words_[owned.word].object);
    }
  }
}

Word word_of_part(detail::Part& part, const Type& type) {
  if (part.is_boxed) return to_word(conform(std::move(part.boxed), type), type);
  return std::bit_cast<Word>(part.bits);
}

void fill_part(detail::Part& part, Word word, const Type& type) {
  if (part.is_boxed) {
    part.boxed = to_value(word, type);
  } else {
    part.bits = std::bit_cast<int64_t>(word);
  }
}

}  // namespace sluice
