#include "base/fork.h"

#include <pthread.h>

#include <array>
#include <atomic>
#include <thread>

namespace sluice {
namespace {

std::atomic<uint32_t> forks_so_far{0};
std::atomic<int> forks_waiting{0};

// Threads are spread over several counts, so that they do not contend for one cache line.
struct alignas(64) DelayCount {
  std::atomic<int> count{0};
};
std::array<DelayCount, 64> delays;

std::atomic<int>& own_delay_count() {
  static std::atomic<size_t> threads{0};
  thread_local std::atomic<int>& own = delays[threads++ % delays.size()].count;
  return own;
}

void before_fork() {
  ++forks_waiting;
  for (const DelayCount& delay : delays) {
    while (delay.count > 0) std::this_thread::yield();
  }
}

void after_fork_in_child() {
  ++forks_so_far;
  forks_waiting = 0;
  for (DelayCount& delay : delays) delay.count = 0;
}

[[gnu::constructor]] void watch_for_forks() {
  pthread_atfork(before_fork, [] { --forks_waiting; }, after_fork_in_child);
}

}  // namespace

MakingProcess::MakingProcess() : forks_(forks_so_far.load(std::memory_order_relaxed)) {}

bool MakingProcess::is_this_one() const {
  return forks_ == forks_so_far.load(std::memory_order_relaxed);
}

ForkDelay::ForkDelay() {
  // Either this thread sees the waiting fork, or before_fork() sees the count.
  std::atomic<int>& count = own_delay_count();
  for (++count; forks_waiting > 0; ++count) {
    --count;
    while (forks_waiting > 0) std::this_thread::yield();
  }
}

ForkDelay::~ForkDelay() { --own_delay_count(); }

void ForkDelay::wait_for_all() {
  before_fork();
  --forks_waiting;
}

}  // namespace sluice
