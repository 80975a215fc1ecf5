#pragma once

#include <array>
#include <atomic>

#include "runtime/task.h"

namespace sluice::runtime {

using TaskList = List<Task, InQueue>;

// Ready tasks. Only size() is thread-safe.
class RunQueue {
 public:
  enum Lane { kWoken, kSpawned, kYielded, kLanes };

  size_t size() const { return size_.load(std::memory_order_relaxed); }

  void push(Task& task, Lane lane) {
    lanes_[lane].push_back(task);
    size_.store(size() + 1, std::memory_order_relaxed);
  }

  // Woken tasks go first, since others wait for them. Then the newest spawned: a tree of tasks is
  // walked depth first, and so never exists all at once.
  Task* pop() {
    if (!lanes_[kWoken].empty()) return &remove(kWoken, lanes_[kWoken].front());
    if (!lanes_[kSpawned].empty()) return &remove(kSpawned, lanes_[kSpawned].back());
    return lanes_[kYielded].empty() ? nullptr : &remove(kYielded, lanes_[kYielded].front());
  }

  // Takes the oldest task of each lane in rotation. One call per time slice prevents starvation.
  Task* pop_oldest() {
    for (int tries = 0; tries < kLanes; ++tries) {
      turn_ = (turn_ + 1) % kLanes;
      if (!lanes_[turn_].empty()) return &remove(turn_, lanes_[turn_].front());
    }
    return nullptr;
  }

  // Moves everything to the end of the same lanes of `other`.
  void move_to(RunQueue& other) {
    for (int lane = 0; lane < kLanes; ++lane) {
      other.lanes_[lane].splice(other.lanes_[lane].end(), lanes_[lane]);
    }
    other.size_.store(other.size() + size(), std::memory_order_relaxed);
    size_.store(0, std::memory_order_relaxed);
  }

  // Moves half of each lane, rounded up. Tasks woken together tend to be related, so the older half
  // of them moves. Older spawned tasks have larger subtrees, so every second one of those moves.
  void move_half_to(RunQueue& other) {
    constexpr int kMostPerLane = 256;
    for (const Lane lane : {kWoken, kSpawned, kYielded}) {
      const auto end = lanes_[lane].end();
      auto ahead = lanes_[lane].begin();
      for (int moved = 0; moved < kMostPerLane && ahead != end; ++moved) {
        Task& task = lane == kSpawned ? *ahead : lanes_[lane].front();
        if (++ahead != end) ++ahead;
        other.push(remove(lane, task), lane);
      }
    }
  }

 private:
  Task& remove(int lane, Task& task) {
    lanes_[lane].erase(TaskList::s_iterator_to(task));
    size_.store(size() - 1, std::memory_order_relaxed);
    return task;
  }

  int turn_ = 0;
  std::atomic<size_t> size_{0};
  std::array<TaskList, kLanes> lanes_;
};

}  // namespace sluice::runtime
