// What a C++ block holds outside its frame. The search for stuck blocks must count all of it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "executor/typed_channel.h"
#include "runtime/list.h"
#include "sluice/detail/block_runtime.h"

namespace sluice {

class FunctionCall;

// The ports behind a call's handles. They keep it alive, since a handle may outlive the call.
// Thread-safe.
class FunctionPorts final : public Object {
 public:
  explicit FunctionPorts(FunctionCall& call) : call_(&call) {}

  // `name` outlives the call, or is null.
  Ref<detail::Port> open(Value channel, const std::string* name);
  void call_ended() { call_ = nullptr; }

  void for_each(FunctionRef<void(Object&)> visit);
  // The host's channels whose last handle has gone while an exception was on its way.
  std::vector<Value> take_cut_off();
  bool has_cut_off() const { return has_cut_off_.load(std::memory_order_relaxed); }
  const std::string& name_of(const runtime::Channel& channel);
  // Of one of these.
  static TypedChannel& channel_of(detail::Port& port);

 private:
  struct Held : runtime::Link<FunctionPorts> {
    Value channel;
    const std::string* name;
  };
  class OpenPort;

  std::atomic<FunctionCall*> call_;
  std::atomic<bool> has_cut_off_{false};
  SpinLock lock_;
  runtime::List<Held, FunctionPorts> held_;
  std::vector<Value> cut_off_;
};

// The words of the messages of one op, which own their objects until the next.
class FunctionMessages {
 public:
  FunctionMessages() = default;
  FunctionMessages(const FunctionMessages&) = delete;
  FunctionMessages& operator=(const FunctionMessages&) = delete;
  ~FunctionMessages() { drop_objects(); }

  // Drops the last op's, and makes room for this many words.
  void renew(size_t words) {
    used_ = 0;
    if (!objects_.empty()) drop_objects();
    if (words <= words_.size()) return;
    fields_.resize(words);
    words_.resize(words);
  }
  // Room for a message, which is filled from `parts` if it is to be sent. Throws Error if they do
  // not fit.
  runtime::Message add(const ChannelOrigin& origin, std::span<detail::Part> parts, bool sends);
  // Channels stay in the message too, where they are counted until they have their ports.
  static void deliver(const ChannelOrigin& origin, Word* message, std::span<detail::Part> parts);

  void for_each_channel_held(FunctionRef<void(Object&)> visit);

 private:
  struct Owned {
    uint32_t word;
    bool holds_channels;
  };

  void drop_objects();

  std::vector<Word> words_;
  std::vector<Field> fields_;  // For each, so that a send clears the objects that it takes.
  size_t used_ = 0;
  std::vector<Owned> objects_;
};

// Each takes the reference that its argument holds. The first throws Error if it does not fit.
Word word_of_part(detail::Part& part, const Type& type);
void fill_part(detail::Part& part, Word word, const Type& type);

}  // namespace sluice
