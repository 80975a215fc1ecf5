#include "kernels/nn/use_onednn.h"

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <cstdlib>
#include <utility>

#include "base/cores.h"
#include "base/fail.h"
#include "base/fork.h"
#include "base/memory.h"
#include "loading/library.h"

namespace sluice::dense {
namespace {

// Unless sluice loads a private copy of oneDNN, exit() destroys oneDNN's generated code, so all
// calls must end before that. Either stop_for_exit() sees the first flag, or use_onednn() sees the
// second.
std::atomic<bool> exit_destroys_onednn{false};
std::atomic<bool> process_is_exiting{false};

void stop_for_exit() {
  process_is_exiting = true;
  if (exit_destroys_onednn) ForkDelay::wait_for_all();
}

// exit() destroys the calling thread's thread_local objects before anything else.
struct MainThreadWatch {
  ~MainThreadWatch() { stop_for_exit(); }
};

[[gnu::constructor]] void watch_main_thread() {
  if (syscall(SYS_gettid) != getpid()) return;
  thread_local const MainThreadWatch kWatch;
}

// exit() runs the newest handler first, and oneDNN adds its own as it meets new kinds of work. So
// ours is registered again whenever the call count reaches a power of two. The core ignores
// atexit(), but not on_exit().
void watch_other_threads() {
  static std::atomic<uint64_t> calls{0};
  if (!std::has_single_bit(++calls)) return;
  on_exit([](int /*status*/, void* /*argument*/) { stop_for_exit(); }, nullptr);
}

Binding binding_for_onednn() {
  const char* shared_name = SLUICE_DNNL_SONAME;
  const bool is_loaded =
      *shared_name != '\0' && dlopen(shared_name, RTLD_LAZY | RTLD_NOLOAD) != nullptr;
  const bool can_be_apart = !host_exports_cxx_library();
  exit_destroys_onednn = is_loaded || !can_be_apart;
  if (can_be_apart) return Binding::kOwnFirst;
  if (!is_loaded && dlsym(RTLD_DEFAULT, "dnnl_version") != nullptr) fail("{}", kHideCxxLibrary);
  return Binding::kProcessFirst;
}

const Onednn& load_onednn() {
  const Binding binding = binding_for_onednn();
  // An OpenMP runtime may bind the thread that loads it to one core.
  const Cores cores = Cores::of_this_thread();
  // The host may share the runtime later, so it is loaded as the host would load it.
  if (const char* openmp = SLUICE_DNNL_OPENMP; *openmp != '\0') {
    load_library(openmp, Binding::kProcessFirst);
  }
  void* library = load_library(SLUICE_ONEDNN, binding);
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
  if (exit_destroys_onednn && process_is_exiting) {
    fail(
        "the process is exiting, which destroys the oneDNN that it shares with sluice; end this "
        "run first");
  }
  thread_local bool has_met_openmp = false;
  if (!std::exchange(has_met_openmp, true)) Cores::of_this_thread().run_this_thread_on();
  try {
    use(onednn);
    if (exit_destroys_onednn) watch_other_threads();
  } catch (const std::exception& error) {
    if (is_out_of_memory(error)) throw;
    fail("oneDNN {}", error.what());
  }
}

}  // namespace sluice::dense
