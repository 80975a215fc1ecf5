#pragma once

#include <functional>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "compiler/plan.h"
#include "executor/snapshot/state.h"

namespace sluice {

class RunState;

// Makes the values of a snapshot, each of them once, so that what was shared is shared again.
// It throws Error for a value that is missing or is not of the type asked for.
class ValueDecoder {
 public:
  using Saved = proto::Snapshot;
  // Returns the origin of the channels that the op at `path` makes, or null. A C++ block may make
  // channels of any type.
  using OriginAt =
      std::function<std::shared_ptr<const ChannelOrigin>(const std::string& path, const Type&)>;

  // It takes what it uses out of `snapshot`.
  ValueDecoder(RunState& run, SnapshotData& snapshot, OriginAt origin_at);

  // Call this first. Maps each of the host's saved channels to its replacement.
  std::vector<Undelivered> host_channels(const Feeds& replies);
  Value value(const Saved::Value& saved, const Type& type);
  Value channel(int64_t number, const Type& type);

 private:
  struct List {
    Value value;
    const Type* made_as = nullptr;
  };

  // `type` is part of the plan.
  Value object(int64_t number, const Type& type);
  Tensor tensor(int64_t number);
  Tensor make_tensor(const Saved::Tensor& saved);
  Value list(int64_t number, const Type& type);
  Value resource(int64_t number, const Type& type);
  Value make_channel(Saved::Channel& saved, const Type& type);
  void for_each_message(Saved::Channel& saved, const ChannelOrigin& origin,
                        FunctionRef<void(std::vector<Value>&)> visit);
  Value message_part(int64_t word, const Type& type);

  RunState& run_;
  Saved& saved_;
  std::vector<Tensor>& buffers_;
  const OriginAt origin_at_;
  std::vector<Value> tensors_;
  std::vector<List> lists_;
  std::vector<Value> channels_;
  // A list that many messages share is checked once.
  std::set<std::pair<int64_t, const Type*>> checked_lists_;
};

}  // namespace sluice
