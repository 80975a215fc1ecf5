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

// The ports behind a call's channel handles. The handles keep this object alive, since they may
// outlive the call. Thread-safe.
class FunctionPorts final : public Object {
 public:
  explicit FunctionPorts(FunctionCall& call) : call_(&call) {}

  // `name` outlives the call, or is null.
  Ref<detail::Port> open(Value channel, const std::string* name);
  void call_ended() { call_ = nullptr; }

  void for_each(FunctionRef<void(Object&)> visit);
  // Returns the host's channels whose last handle was destroyed during stack unwinding.
  std::vector<Value> take_cut_off();
  bool has_cut_off() const { return has_cut_off_.load(std::memory_order_relaxed); }
  const std::string& name_of(const runtime::Channel& channel);
  // `port` must come from open().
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

// Storage for the messages of one op. It owns their objects until the next op.
class FunctionMessages {
 public:
  FunctionMessages() = default;
  FunctionMessages(const FunctionMessages&) = delete;
  FunctionMessages& operator=(const FunctionMessages&) = delete;
  ~FunctionMessages() { drop_objects(); }

  // Drops the previous op's objects, and makes room for this many words.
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
  // Channels also stay in the message, so that the stuck search counts them until they have ports.
  static void deliver(const ChannelOrigin& origin, Word* message, std::span<detail::Part> parts);

  void for_each_channel_held(FunctionRef<void(Object&)> visit);

 private:
  struct Owned {
    uint32_t word;
    bool holds_channels;
  };

  void drop_objects();

  std::vector<Word> words_;
  std::vector<Field> fields_;  // One per word, so that a send clears the objects it takes.
  size_t used_ = 0;
  std::vector<Owned> objects_;
};

// Each takes over its argument's reference. word_of_part() throws Error if the type does not match.
Word word_of_part(detail::Part& part, const Type& type);
void fill_part(detail::Part& part, Word word, const Type& type);

}  // namespace sluice
