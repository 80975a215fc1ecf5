#pragma once

#include <atomic>
#include <cstdint>
#include <cstdlib>
#include <vector>

namespace sluice::runtime {

// A T for each worker, none of which shares a cache line with another.
template <class T>
class PerWorker {
 public:
  explicit PerWorker(int workers) : items_(workers) {}

  int size() const { return static_cast<int>(items_.size()); }
  T& operator[](int worker) { return items_[worker]; }
  const T& operator[](int worker) const { return items_[worker]; }
  auto begin() { return items_.begin(); }
  auto end() { return items_.end(); }
  auto begin() const { return items_.begin(); }
  auto end() const { return items_.end(); }

 private:
  struct alignas(64) Padded : T {};
  std::vector<Padded> items_;
};

// A sharded counter. Each worker updates its own share, and flushes it to the shared total when it
// reaches kBatch in either direction.
class BatchedCount {
 public:
  static constexpr int64_t kBatch = 256;

  explicit BatchedCount(int workers) : shares_(workers) {}

  // Returns true if the worker's share was flushed.
  bool add(int worker, int64_t amount) {
    std::atomic<int64_t>& share = shares_[worker].count;
    const int64_t count = share.load(std::memory_order_relaxed) + amount;
    const bool full = std::abs(count) >= kBatch;
    if (full) [[unlikely]]
      passed_on_.fetch_add(count, std::memory_order_relaxed);
    share.store(full ? 0 : count, std::memory_order_relaxed);
    return full;
  }
  // Off by less than a batch for each other worker.
  int64_t as_seen_by(int worker) const {
    return passed_on_.load(std::memory_order_relaxed) +
           shares_[worker].count.load(std::memory_order_relaxed);
  }
  // Exact if no worker is changing the count.
  int64_t total() const {
    int64_t sum = passed_on_.load(std::memory_order_relaxed);
    for (const Share& share : shares_) sum += share.count.load(std::memory_order_relaxed);
    return sum;
  }

 private:
  struct Share {
    std::atomic<int64_t> count{0};
  };

  PerWorker<Share> shares_;
  std::atomic<int64_t> passed_on_{0};
};

}  // namespace sluice::runtime
