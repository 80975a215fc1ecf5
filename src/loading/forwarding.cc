// Linked into each library that may be loaded with Binding::kOwnFirst. It and the libraries that it
// brings along then find these definitions before the C and C++ libraries'.
#include <dlfcn.h>

#include <cstdint>

namespace {

// No forwarded function has more than three parameters, and each fits a register.
using Register = uintptr_t;
using Function = Register(Register, Register, Register);

Function* of_the_process(const char* name) {
  static void* const kProcess = dlopen(nullptr, RTLD_LAZY);
  void* found = dlsym(kProcess, name);
  // A host that is not written in C++ has no operator new.
  return reinterpret_cast<Function*>(found != nullptr ? found : dlsym(RTLD_NEXT, name));
}

}  // namespace

// Memory passes between these libraries and the host, which may have its own allocator. Each
// function is looked up while the library loads, since a later lookup would clear dlerror()'s
// message. The null check is for dependencies whose constructors allocate before that.
#define SLUICE_FORWARD(name)                                                              \
  static Function* target##name = nullptr;                                                \
  [[gnu::constructor]] static void find##name() { target##name = of_the_process(#name); } \
  [[gnu::visibility("default")]] Function forward##name asm(#name);                       \
  Register forward##name(Register first, Register second, Register third) {               \
    if (target##name == nullptr) find##name();                                            \
    return target##name(first, second, third);                                            \
  }

SLUICE_FORWARD(malloc)
SLUICE_FORWARD(calloc)
SLUICE_FORWARD(realloc)
SLUICE_FORWARD(reallocarray)
SLUICE_FORWARD(aligned_alloc)
SLUICE_FORWARD(memalign)
SLUICE_FORWARD(posix_memalign)
SLUICE_FORWARD(malloc_usable_size)
SLUICE_FORWARD(free)

// Every form of operator new and operator delete.
SLUICE_FORWARD(_Znwm)
SLUICE_FORWARD(_Znam)
SLUICE_FORWARD(_ZnwmRKSt9nothrow_t)
SLUICE_FORWARD(_ZnamRKSt9nothrow_t)
SLUICE_FORWARD(_ZnwmSt11align_val_t)
SLUICE_FORWARD(_ZnamSt11align_val_t)
SLUICE_FORWARD(_ZnwmSt11align_val_tRKSt9nothrow_t)
SLUICE_FORWARD(_ZnamSt11align_val_tRKSt9nothrow_t)
SLUICE_FORWARD(_ZdlPv)
SLUICE_FORWARD(_ZdaPv)
SLUICE_FORWARD(_ZdlPvm)
SLUICE_FORWARD(_ZdaPvm)
SLUICE_FORWARD(_ZdlPvRKSt9nothrow_t)
SLUICE_FORWARD(_ZdaPvRKSt9nothrow_t)
SLUICE_FORWARD(_ZdlPvSt11align_val_t)
SLUICE_FORWARD(_ZdaPvSt11align_val_t)
SLUICE_FORWARD(_ZdlPvmSt11align_val_t)
SLUICE_FORWARD(_ZdaPvmSt11align_val_t)
SLUICE_FORWARD(_ZdlPvSt11align_val_tRKSt9nothrow_t)
SLUICE_FORWARD(_ZdaPvSt11align_val_tRKSt9nothrow_t)

// Workers may still be running while the host exits, and the host's own destructors may use sluice.
// So the static objects of these libraries, such as oneDNN's generated code, are never destroyed.
[[gnu::visibility("default")]] Function ignore_destructor asm("__cxa_atexit");
Register ignore_destructor(Register /*function*/, Register /*object*/, Register /*library*/) {
  return 0;
}
