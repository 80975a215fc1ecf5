#include "runtime/readiness.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "base/fail.h"
#include "base/owner.h"

namespace sluice::runtime {
namespace {

constinit thread_local int open_callbacks = 0;

}  // namespace

Readiness::~Readiness() {
  if (descriptor_ >= 0) close(descriptor_);
}

int Readiness::descriptor() {
  const std::lock_guard lock(mutex_);
  if (descriptor_ < 0) descriptor_ = eventfd(ready_ ? 1 : 0, EFD_CLOEXEC | EFD_NONBLOCK);
  if (descriptor_ < 0) fail("cannot open a descriptor to poll: {}", std::strerror(errno));
  return descriptor_;
}

void Readiness::set_callback(std::function<void()> callback) {
  // The old callback is destroyed outside the lock.
  std::shared_ptr<const std::function<void()>> other;
  if (callback) other = std::make_shared<const std::function<void()>>(std::move(callback));
  std::unique_lock lock(mutex_);
  // Swap before waiting, or a stream of new calls could keep this thread waiting.
  callback_.swap(other);
  const uint64_t calls_before = calls_;
  const bool must_call = ready_ && claim_call();
  call_ended_.wait(lock, [&] {
    return caller_ == std::this_thread::get_id() || !is_calling_ || calls_ != calls_before;
  });
  lock.unlock();
  if (must_call) notify();
}

void Readiness::wait_for_calls() {
  std::unique_lock lock(mutex_);
  call_ended_.wait(lock, [&] { return caller_ == std::thread::id(); });
}

bool Readiness::set(bool ready, FunctionRef<void()> first) {
  const std::lock_guard lock(mutex_);
  first();
  if (std::exchange(ready_, ready) == ready) return false;
  if (descriptor_ >= 0) {
    eventfd_t count = 1;
    ready ? eventfd_write(descriptor_, count) : eventfd_read(descriptor_, &count);
  }
  return ready && claim_call();
}

bool Readiness::claim_call() {
  due_ = callback_ != nullptr;
  if (!due_ || caller_ != std::thread::id()) return false;
  caller_ = std::this_thread::get_id();
  return true;
}

void Readiness::notify() noexcept {
  const Lending lending;
  ++open_callbacks;
  std::unique_lock lock(mutex_);
  while (std::exchange(due_, false) && callback_) {
    std::shared_ptr<const std::function<void()>> callback = callback_;
    is_calling_ = true;
    ++calls_;
    lock.unlock();
    (*callback)();
    callback.reset();
    lock.lock();
    is_calling_ = false;
    call_ended_.notify_all();
  }
  caller_ = {};
  call_ended_.notify_all();
  --open_callbacks;
}

bool Readiness::is_in_callback() { return open_callbacks > 0; }

}  // namespace sluice::runtime
