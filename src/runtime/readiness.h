#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "base/function_ref.h"

namespace sluice::runtime {

// A condition that a host's event loop watches, by polling a descriptor or through a callback.
// Thread-safe.
class Readiness {
 public:
  Readiness() = default;
  Readiness(const Readiness&) = delete;
  Readiness& operator=(const Readiness&) = delete;
  ~Readiness();

  // Readable while the condition holds. Throws Error if none can be opened.
  int descriptor();
  // Waits until no other thread is in the old callback. Calls the new one if the condition holds.
  void set_callback(std::function<void()> callback);
  // Waits until no callback is pending or running. Must not be called from the callback.
  void wait_for_calls();

  // Returns true if the caller must call notify() once it holds no lock. `first` runs before any
  // other thread can see the change.
  [[nodiscard]] bool set(bool ready, FunctionRef<void()> first = [] {});
  void notify() noexcept;

  static bool is_in_callback();

 private:
  bool claim_call();

  std::mutex mutex_;
  std::condition_variable call_ended_;
  bool ready_ = false;
  int descriptor_ = -1;
  std::shared_ptr<const std::function<void()>> callback_;
  // One thread at a time runs the callback, and reruns it for changes that arrive meanwhile. So no
  // other thread waits, and a callback that changes the condition does not recurse.
  std::thread::id caller_;
  bool due_ = false;
  bool is_calling_ = false;
  uint64_t calls_ = 0;  // Calls started so far.
};

// Pending callbacks, which the destructor calls. Destroy this only after releasing all locks.
class Notices {
 public:
  Notices() = default;
  Notices(const Notices&) = delete;
  Notices& operator=(const Notices&) = delete;
  ~Notices() {
    for (const std::shared_ptr<Readiness>& readiness : due_) readiness->notify();
  }

  void update(const std::shared_ptr<Readiness>& readiness, bool ready) {
    if (readiness && readiness->set(ready)) due_.push_back(readiness);
  }

 private:
  std::vector<std::shared_ptr<Readiness>> due_;
};

}  // namespace sluice::runtime
