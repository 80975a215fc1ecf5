// The threads that sluice starts call the host's code, which may call sluice in turn.
#pragma once

namespace sluice::runtime {

class Scheduler;
class Worker;

// Marks a thread that sluice started. Lives on that thread's stack while it serves.
class OwnThread {
 public:
  // `worker` is null on a thread for blocking calls.
  OwnThread(const char* name, const Scheduler& scheduler, const Worker* worker);
  OwnThread(const OwnThread&) = delete;
  OwnThread& operator=(const OwnThread&) = delete;
  ~OwnThread();

  // Null on the host's threads.
  static const OwnThread* current();

  // Whether a kernel or callback on this thread has called exit(), and so will never return.
  bool is_exiting() const { return exiting_; }

  const Scheduler& scheduler;
  const Worker* const worker;

 private:
  friend struct ExitWatch;
  bool exiting_ = false;
};

}  // namespace sluice::runtime
