#pragma once

#include <atomic>
#include <memory>

#include "base/function_ref.h"
#include "compiler/plan.h"
#include "runtime/channel.h"
#include "tensor/body.h"

namespace sluice {

using detail::Object;

// The object behind every channel variable.
class TypedChannel final : public runtime::Channel {
 public:
  TypedChannel(std::shared_ptr<const ChannelOrigin> origin, uint32_t capacity)
      : runtime::Channel(origin->width, capacity), origin_(std::move(origin)) {}
  ~TypedChannel() override { drop_messages(origin_->object_words); }

  static TypedChannel& of(Word word) { return *static_cast<TypedChannel*>(word.object); }
  static TypedChannel& of(const Value& value) { return of(Word{.object = Access::object(value)}); }

  const ChannelOrigin& origin() const { return *origin_; }

  // Like runtime::Channel::close(), but for a link it also tells the other end.
  bool close(runtime::Worker* worker);  // NOLINT(bugprone-derived-method-shadowing-base-method)

  int64_t length(runtime::Worker* worker) {
    const Exclusive exclusive(*this, worker);
    return size();
  }
  // Calls `visit` for each channel in a message of its type, those in lists included.
  void for_each_channel_in(const Word* message, FunctionRef<void(TypedChannel&)> visit) const;

  // For a thread that is not a worker. Neither waits, and a message that does not fit is dropped.
  void offer(std::vector<Value> message);
  void discard_oldest();
  // Tries a send or a receive, and returns whether it succeeded. The caller holds the channel.
  bool attempt_for_host(std::vector<Value> message, bool sends);

  std::atomic<bool> is_marked_shared{false};  // No run closes it for the host.

 private:
  std::shared_ptr<const ChannelOrigin> origin_;
};

// Calls `visit` for the object if it is a channel, and for its items if it is a list of channels.
void for_each_channel(Object& object, FunctionRef<void(TypedChannel&)> visit);

// Throws Error if the capacity is negative or past the limit.
uint32_t checked_capacity(int64_t capacity);

// What a closed channel or a failed kernel leaves in a variable of this type.
Value zero_of(const Type& type);

// Converts a value from the host to `type`. Throws Error with the cause if it does not fit.
Value conform(Value value, const Type& type);

}  // namespace sluice
