#include "kernels/nn/use_onednn.h"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <utility>

#include "base/cores.h"
#include "base/fail.h"
#include "base/fork.h"
#include "base/memory.h"
#include "loading/library.h"

namespace sluice::dense {
namespace {

// If the host loaded oneDNN first, exit() destroys its generated code, so the calls must end before
// that. Either ~MainThreadWatch sees the first flag, or use_onednn() sees the second.
std::atomic<bool> onednn_is_the_hosts{false};
std::atomic<bool> main_thread_is_exiting{false};

// exit() destroys the calling thread's thread_local objects before anything else.
struct MainThreadWatch {
  ~MainThreadWatch() {
    main_thread_is_exiting = true;
    if (onednn_is_the_hosts) ForkDelay::wait_for_all();
  }
};

[[gnu::constructor]] void watch_main_thread() {
  if (syscall(SYS_gettid) != getpid()) return;
  thread_local const MainThreadWatch kWatch;
}

const Onednn& load_onednn() {
  onednn_is_the_hosts = dlopen(SLUICE_DNNL_SONAME, RTLD_LAZY | RTLD_NOLOAD) != nullptr;
  // An OpenMP runtime may bind the thread that loads it to one core.
  const Cores cores = Cores::of_this_thread();
  // The host may share the runtime later, so it is loaded as the host would load it.
  if (const char* openmp = SLUICE_DNNL_OPENMP; *openmp != '\0') {
    load_library(openmp, Binding::kProcessFirst);
  }
  void* library = load_library(SLUICE_ONEDNN, Binding::kOwnFirst);
  void* entry = library == nullptr ? nullptr : dlsym(library, kGetOnednn);
  const std::string cause = entry == nullptr ? dlerror() : "";
  cores.run_this_thread_on();
  if (entry == nullptr) fail("sluice's oneDNN component cannot be loaded: {}", cause);
  return *reinterpret_cast<GetOnednn*>(entry)();
}

}  // namespace

void use_onednn(FunctionRef<void(const Onednn&)> use) {
  // oneDNN takes locks while it generates code, which a child process could never take again.
  const ForkDelay delay;
  static const Onednn& onednn = load_onednn();
  if (onednn_is_the_hosts && main_thread_is_exiting) {
    fail(
        "the process is exiting, which destroys the oneDNN that it shares with sluice; end this "
        "run before main() returns");
  }
  thread_local bool has_met_openmp = false;
  if (!std::exchange(has_met_openmp, true)) Cores::of_this_thread().run_this_thread_on();
  try {
    use(onednn);
  } catch (const std::exception& error) {
    if (is_out_of_memory(error)) throw;
    fail("oneDNN {}", error.what());
  }
}

}  // namespace sluice::dense
