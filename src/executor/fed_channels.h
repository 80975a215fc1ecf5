#pragma once

#include <optional>
#include <span>
#include <vector>

#include "compiler/plan.h"
#include "executor/forked_channels.h"
#include "runtime/worker.h"

namespace sluice {

// The host's channels among a run's arguments.
class FedChannels {
 public:
  // With a `cannot_be`, such as "saved", throws InvalidInput if there are any.
  FedChannels(const BlockPlan& entry, std::span<const Value> arguments, std::string_view cannot_be);

  // Whether the host can reach any of the run's channels. It stays so after release().
  bool any() const { return any_; }
  std::span<const Value> held() const { return channels_; }

  void run_launched();
  // A run that ends badly closes them, so that the host does not wait for ever.
  void release(runtime::Worker& worker, bool close);

 private:
  std::vector<Value> channels_;
  bool any_ = false;
  std::optional<SharingChannels> sharing_;
};

}  // namespace sluice
