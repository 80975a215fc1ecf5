#pragma once

#include <array>
#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "compiler/plan.h"

namespace sluice {

// An LRU cache of plans, keyed by program content. Feeds, shapes and channels are not part of a
// plan, and so never cause a miss. Thread-safe.
class PlanCache {
 public:
  PlanCache(size_t capacity, bool optimize, bool native_code)
      : capacity_(capacity), optimize_(optimize), native_code_(native_code) {}

  // Throws InvalidProgram.
  std::shared_ptr<const Plan> get(const Program& program);
  int64_t compilations() const { return compilations_; }

 private:
  // A plan keeps its registry alive, so no other registry can reuse that address.
  using Key = std::pair<std::array<uint64_t, 2>, const Registry*>;
  using Entry = std::pair<Key, std::shared_ptr<const Plan>>;

  const size_t capacity_;
  const bool optimize_;
  const bool native_code_;
  std::atomic<int64_t> compilations_{0};
  std::mutex mutex_;
  std::list<Entry> newest_first_;
  std::map<Key, std::list<Entry>::iterator> by_key_;
};

}  // namespace sluice
