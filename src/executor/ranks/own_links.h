#pragma once

#include <deque>
#include <map>
#include <mutex>
#include <vector>

#include "base/function_ref.h"
#include "executor/typed_channel.h"

namespace sluice {

// A run's links to its own rank. Both ends of one are the same plain channel, which waits here from
// the first opening to the second. Thread-safe.
class OwnLinks {
 public:
  // `make` gives the channel, unless the other end has been opened already.
  Ref<TypedChannel> open(uint32_t link, bool sends, FunctionRef<Ref<TypedChannel>()> make);

  struct Half {
    bool sends;  // Which end has been opened.
    Value channel;
  };
  // The half-open ends, oldest first within each link.
  std::vector<Half> half_open() const;

 private:
  mutable std::mutex mutex_;
  std::map<uint32_t, std::deque<Half>> half_open_;
};

}  // namespace sluice
