// The item of a stream that each block is working on, so that a failure or a hang can name it.
#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "sluice/value.h"

namespace sluice {

class Block;

// Thread-safe. Only the stages of a loader report to it.
class ItemsInHand {
 public:
  // `item` is the item's id, followed by the values that identify it.
  void take_up(const Block& block, std::vector<Value> item);
  void put_down(const Block& block) {
    if (is_used_.load(std::memory_order_relaxed)) erase(block);
  }

  // Each returns lines to append to a message, starting with a newline, or an empty string.
  std::string note_for(const Block& block) const;
  std::string notes_for_all() const;

 private:
  struct Held {
    std::vector<Value> item;
    std::chrono::steady_clock::time_point since;
  };

  void erase(const Block& block);

  std::atomic<bool> is_used_{false};
  mutable std::mutex mutex_;
  std::unordered_map<const Block*, Held> held_;
};

}  // namespace sluice
