#include "watchdog.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <system_error>

#include "commands.h"
#include "console.h"

namespace sluice::cli {
namespace {

constexpr std::chrono::milliseconds kGrace(500);
// `timeout` and some job schedulers signal both a process and its group, which is one request.
constexpr std::chrono::milliseconds kEcho(100);

// A handler can reach nothing but globals. The descriptor stays open, since a signal may come late.
std::atomic<int> first_signal = 0;
std::atomic<bool> signalled_again = false;
std::atomic<bool> asked_to_describe = false;
std::atomic<int> wake_descriptor = -1;
std::atomic<int> own_rank = -1;
std::atomic<int> expected_status = 0;

std::string rank_label() { return own_rank < 0 ? "" : "rank " + std::to_string(own_rank) + ": "; }

void wake() { ::eventfd_write(wake_descriptor, 1); }

void on_signal(int number) {
  const int saved = errno;
  int none = 0;
  if (number == SIGQUIT) {
    asked_to_describe = true;
  } else if (!first_signal.compare_exchange_strong(none, number)) {
    signalled_again = true;
  }
  wake();
  errno = saved;
}

void sleep_until_woken(std::optional<std::chrono::steady_clock::time_point> deadline) {
  int64_t limit = -1;
  if (deadline) {
    const auto left = *deadline - std::chrono::steady_clock::now();
    limit = std::clamp<int64_t>(std::chrono::ceil<std::chrono::milliseconds>(left).count(), 0,
                                INT32_MAX);
  }
  pollfd woken{wake_descriptor, POLLIN, 0};
  eventfd_t count = 0;
  if (::poll(&woken, 1, static_cast<int>(limit)) == 1) ::eventfd_read(wake_descriptor, &count);
}

[[noreturn]] void exit_now() {
  if (expected_status != 0) ::_exit(expected_status);
  // Standard error may be the very pipe that is stuck.
  pollfd writable{STDERR_FILENO, POLLOUT, 0};
  if (::poll(&writable, 1, 0) == 1) {
    first_signal != 0 ? void(Watchdog::report_signal())
                      : report_error(rank_label() +
                                     "timed out while a kernel, or reading a file, was still busy");
  }
  ::_exit(first_signal != 0 ? kSignalled + first_signal : kTimedOut);
}

}  // namespace

Watchdog::Watchdog() {
  wake_descriptor = ::eventfd(0, EFD_CLOEXEC);
  if (wake_descriptor < 0) throw std::system_error(errno, std::generic_category(), "eventfd");
  struct sigaction action{};
  action.sa_handler = on_signal;
  action.sa_flags = SA_RESTART;
  ::sigaction(SIGINT, &action, nullptr);
  ::sigaction(SIGTERM, &action, nullptr);
  ::sigaction(SIGQUIT, &action, nullptr);
  // With these ignored, a closed pipe or a file size limit is a write that fails.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    thread_ = std::thread([this] { watch(); });
  } catch (const std::system_error& error) {
    throw Error(std::string("cannot start a thread: ") + error.what());
  }
  // The handler then runs on the watchdog's thread alone, never on a fiber's small stack: threads
  // made from here on inherit this mask.
  sigset_t signals;
  ::sigemptyset(&signals);
  ::sigaddset(&signals, SIGINT);
  ::sigaddset(&signals, SIGTERM);
  ::sigaddset(&signals, SIGQUIT);
  ::pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

Watchdog::~Watchdog() {
  {
    const std::lock_guard lock(mutex_);
    finished_ = true;
  }
  wake();
  thread_.join();
}

int Watchdog::signal() { return first_signal; }

int Watchdog::report_signal() {
  write_diagnostic("sluice: " + rank_label() +
                   (first_signal == SIGINT ? "interrupted\n" : "terminated\n"));
  return kSignalled + first_signal;
}

void Watchdog::set_timeout(std::optional<Seconds> timeout) {
  constexpr Seconds kLongest = std::chrono::years(100);  // More would overflow the clock.
  const std::lock_guard lock(mutex_);
  if (!timeout && !deadline_) return;
  deadline_.reset();
  if (timeout) {
    deadline_ = Clock::now() + std::chrono::ceil<Clock::duration>(std::min(*timeout, kLongest)) +
                2 * kGrace;
  }
  wake();
}

void Watchdog::set_rank(int rank) { own_rank = rank; }

void Watchdog::expect_exit(int status) {
  expected_status = status;
  set_timeout(Seconds(1));
}

void Watchdog::describe_if_asked() {
  if (!responses_.describe || !asked_to_describe.exchange(false)) return;
  // A request that arrives while the previous one is being answered waits for it.
  describing_ = std::async(std::launch::async, [before = std::move(describing_),
                                                describe = responses_.describe]() mutable {
    before = {};
    describe();
  });
}

void Watchdog::watch() {
  std::optional<Clock::time_point> signalled;
  std::unique_lock lock(mutex_);
  while (!finished_) {
    if (first_signal != 0 && !signalled) {
      signalled = Clock::now();
      if (responses_.stop) responses_.stop();
    }
    if (signalled && signalled_again.exchange(false) && Clock::now() > *signalled + kEcho)
      exit_now();
    describe_if_asked();
    const std::optional<Clock::time_point> deadline =
        signalled && !responses_.stops_slowly ? *signalled + kGrace : deadline_;
    if (deadline && Clock::now() >= *deadline) exit_now();
    lock.unlock();
    sleep_until_woken(deadline);
    lock.lock();
  }
}

Watchdog::Stopper::Stopper(Watchdog& watchdog, Responses responses) : watchdog_(watchdog) {
  const std::lock_guard lock(watchdog.mutex_);
  watchdog.responses_ = std::move(responses);
  if (first_signal != 0) watchdog.responses_.stop();
  if (asked_to_describe) wake();
}

Watchdog::Stopper::~Stopper() {
  std::future<void> describing;  // Waited for after the lock is released.
  const std::lock_guard lock(watchdog_.mutex_);
  watchdog_.responses_.stop = watchdog_.responses_.describe = nullptr;
  describing = std::move(watchdog_.describing_);
}

}  // namespace sluice::cli
