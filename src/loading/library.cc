#include "loading/library.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>

namespace sluice {

bool host_exports_cxx_library() {
  // Every program that links libstdc++ has this function.
  constexpr const char* kFunction = "_ZN9__gnu_cxx27__verbose_terminate_handlerEv";
  void* shared = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
  const void* visible = dlsym(dlopen(nullptr, RTLD_LAZY), kFunction);
  return shared != nullptr && visible != nullptr && visible != dlsym(shared, kFunction);
}

void* load_library(const char* name, Binding binding) {
  // A sanitizer's dlopen() ignores the caller's run path. It also refuses RTLD_DEEPBIND, for fear
  // of a second allocator, which the forwarding rules out. So this calls the C library's own.
  void* system = dlopen(LIBDL_SO, RTLD_LAZY);
  auto* const open = reinterpret_cast<decltype(&dlopen)>(dlsym(system, "dlopen"));
  const int flags = (binding == Binding::kProcessFirst ? RTLD_NOW : RTLD_LAZY) |
                    (binding == Binding::kOwnFirst ? RTLD_DEEPBIND : 0);
  // Volatile prevents a tail call, since dlopen() finds the run path by its return address.
  void* volatile library = open(name, flags | RTLD_LOCAL | RTLD_NODELETE);
  return library;
}

}  // namespace sluice
