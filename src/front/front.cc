// A process looks symbols up in one list of all the libraries that it was linked with, so two
// versions of protobuf in that list call into each other. The core and its libraries therefore
// stay out of the list: hosts link this small library, which loads them.
#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <exception>
#include <string>

#include "loading/entries.h"
#include "loading/library.h"
#include "sluice/error.h"

namespace sluice::front {
namespace {

// Symbols that exist in every version of the libraries whose versions share names but not layouts.
constexpr std::array kClashingFunctions{
    "_ZN6google8protobuf23ShutdownProtobufLibraryEv",
    "_ZN6google8protobuf8internal13OnShutdownRunEPFvPKvES3_",
    "_ZN6google8protobuf14DescriptorPool14generated_poolEv",
    "_ZN5boost6fibers7context6activeEv",
};

bool host_has_another_version(const char* function) {
  const void* hosts = dlsym(dlopen(nullptr, RTLD_LAZY), function);
#ifdef SLUICE_BUNDLED
  // The core loads its renamed copy even if the host has the same version, and the two would then
  // initialize one set of variables twice.
  if (hosts != nullptr) return true;
#endif
  const auto defines_it = [&](const char* dependency) {
    void* library = dlopen(dependency, RTLD_LAZY | RTLD_NOLOAD);
    return library != nullptr && dlsym(library, function) == hosts;
  };
  return hosts != nullptr && std::ranges::none_of(entries::kDependencies, defines_it);
}

const std::string* load_failure = nullptr;

// Replaces every function if loading fails, since a library constructor cannot throw to the host.
[[noreturn]] void throw_load_failure() { throw Error(*load_failure); }

bool is_the_command() { return dlsym(RTLD_DEFAULT, "sluice_is_the_command") != nullptr; }

Binding binding_for_this_process() {
  // The usual binding is kept where it is safe, since profilers and sanitizers rely on it.
  if (std::ranges::any_of(kClashingFunctions, host_has_another_version)) return Binding::kOwnFirst;
  return is_the_command() ? Binding::kProcessFirstLazily : Binding::kProcessFirst;
}

// A plugin may export a static libstdc++ too. If that plugin was the first to load the shared
// libstdc++, the shared one now calls into it, and any library that cannot see the plugin would mix
// the two.
void reveal_plugin_that_exports_cxx_library() {
  void* shared = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
  if (shared == nullptr) return;
  const auto handler_of_shared =
      reinterpret_cast<decltype(&std::get_terminate)>(dlsym(shared, "_ZSt13get_terminatev"))();
  Dl_info owner{};
  if (handler_of_shared == __gnu_cxx::__verbose_terminate_handler &&
      dladdr(reinterpret_cast<void*>(handler_of_shared), &owner) != 0 &&
      dlopen(owner.dli_fname, RTLD_LAZY | RTLD_NOLOAD) != shared) {
    dlopen(owner.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_GLOBAL);
  }
}

[[gnu::constructor]] void load_core() {
  if (!is_the_command()) reveal_plugin_that_exports_cxx_library();
  const Binding binding = binding_for_this_process();
  if (binding == Binding::kOwnFirst && host_exports_cxx_library()) {
    load_failure = new std::string(kHideCxxLibrary);
  }
  void* core = load_failure == nullptr ? load_library(SLUICE_CORE, binding) : nullptr;
  for (size_t i = 0; i < entries::kNames.size(); ++i) {
    entries::targets[i] = core == nullptr ? nullptr : dlsym(core, entries::kNames[i]);
    if (entries::targets[i] != nullptr) continue;
    if (load_failure == nullptr) {
      load_failure = new std::string(std::string("sluice is not installed whole: ") + dlerror());
    }
    entries::targets[i] = reinterpret_cast<void*>(&throw_load_failure);
  }
}

}  // namespace
}  // namespace sluice::front
