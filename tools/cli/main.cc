#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <new>

#include "commands.h"
#include "console.h"
#include "watchdog.h"

namespace sluice::cli {
namespace {

constexpr std::string_view kOutOfMemory = "sluice: error: out of memory\n";

// Opens a stand-in for each closed standard stream, or the next file opened would take its
// descriptor and get its output. Writing to the stand-in fails, as it should.
void occupy_closed_streams() {
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);
  }
}

int reported(const std::exception& error, int status) {
  report_error(error.what());
  return status;
}

// Memory may run out where nothing can be thrown, as in a thread that is starting.
void end_plainly_when_out_of_memory() {
  static const std::terminate_handler kUsual = std::set_terminate([] {
    try {
      if (const std::exception_ptr cause = std::current_exception()) std::rethrow_exception(cause);
    } catch (const std::bad_alloc&) {
      write_diagnostic(kOutOfMemory);
      ::_exit(kFailed);
    } catch (...) {
      kUsual();
    }
    kUsual();
  });
}

}  // namespace

int report_failure(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const OutputClosed&) {
    return kSignalled + SIGPIPE;
  } catch (const Cancelled& reason) {
    if (Watchdog::signal() != 0) return Watchdog::report_signal();
    // The signal came to another rank.
    write_diagnostic("sluice: " + std::string(reason.what()) + '\n');
    return kSignalled + SIGINT;
  } catch (const InvalidProgram& error) {
    return reported(error, kBadInput);
  } catch (const InvalidInput& error) {
    return reported(error, kBadInput);
  } catch (const Deadlock& error) {
    return reported(error, kDeadlocked);
  } catch (const TimedOut& error) {
    return reported(error, kTimedOut);
  } catch (const std::bad_alloc&) {
    write_diagnostic(kOutOfMemory);
    return kFailed;
  } catch (const std::exception& error) {
    return reported(error, kFailed);
  }
}

}  // namespace sluice::cli

// Tells libsluice.so that this process makes no other protobuf visible, so it may load faster.
extern "C" const bool sluice_is_the_command = true;

int main(int argc, char** argv) {
  namespace cli = sluice::cli;
  cli::occupy_closed_streams();
  cli::end_plainly_when_out_of_memory();
  try {
    cli::Watchdog watchdog;
    return cli::parse_command_line(argc, argv)(watchdog);
  } catch (const std::exception&) {
    return cli::report_failure(std::current_exception());
  }
}
