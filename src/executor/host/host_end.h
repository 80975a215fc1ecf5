#pragma once

#include <list>
#include <memory>
#include <utility>
#include <vector>

#include "executor/typed_channel.h"

namespace sluice {

// How many messages of one channel have passed between one run and others. It changes only while
// the channel is held.
struct Crossings {
  int64_t to_run = 0;
  int64_t from_run = 0;
};

// The probe on each channel that the host made. It tells runs about their traffic on the channel.
class HostEnd final : public runtime::Probe {
 public:
  // Null for a channel that a block made.
  static HostEnd* of(const runtime::Channel& channel) {
    return dynamic_cast<HostEnd*>(channel.probe());
  }
  static Ref<TypedChannel> make_channel(const Type& type, uint32_t capacity);

  void sent(const runtime::Waiter& sender, const Word* message, uint32_t held) override;
  void received(const runtime::Waiter& receiver, uint32_t held) override;

  // Resends a saved message when the run resumes. The caller must hold no lock. Returns false if
  // the channel is full or closed.
  bool put_back(TypedChannel& channel, std::shared_ptr<Crossings> run, std::vector<Value> message);

  // The members below require exclusive use of the channel.

  // The buffer positions of the messages that `run` has sent. Only for a run that is being saved.
  std::vector<uint32_t> sent_by(const Crossings& run) const;
  // Removes the messages that `run` has sent. Returns whether there were any.
  bool take_back(TypedChannel& channel, const Crossings& run);
  std::vector<std::pair<const void*, std::unique_ptr<Probe>>> recorders;  // Keyed by run.

 private:
  int64_t sends_ = 0;
  int64_t receives_ = 0;
  std::list<std::pair<int64_t, std::shared_ptr<Crossings>>> unreceived_;  // By number.
};

}  // namespace sluice
