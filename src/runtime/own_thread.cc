#include "runtime/own_thread.h"

#include <pthread.h>

#include "runtime/scheduler.h"

namespace sluice::runtime {
namespace {

constinit thread_local OwnThread* own_thread = nullptr;

}  // namespace

// exit() destroys the calling thread's thread_local objects before anything else.
struct ExitWatch {
  ~ExitWatch() {
    if (own_thread == nullptr) return;
    own_thread->exiting_ = true;
    // This thread will answer no more visits, and exit() may wait for users of its channels.
    if (Owner* owner = Owner::of_this_thread()) owner->leave();
  }
};

OwnThread::OwnThread(const char* name, const Scheduler& scheduler, const Worker* worker)
    : scheduler(scheduler), worker(worker) {
  thread_local const ExitWatch kWatch;
  own_thread = this;
  pthread_setname_np(pthread_self(), name);
  scheduler.cores().run_this_thread_on();
}

OwnThread::~OwnThread() { own_thread = nullptr; }

// Not inlined, since a fiber may change threads and a compiler may keep a thread_local's address.
[[gnu::noinline]] const OwnThread* OwnThread::current() { return own_thread; }

}  // namespace sluice::runtime
