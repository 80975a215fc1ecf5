// Loading the parts of sluice that are shared libraries of their own.
#pragma once

#include <cstdint>

namespace sluice {

// Where a loaded library, and each library that it brings along, looks for a symbol first.
enum class Binding : uint8_t {
  kProcessFirst,
  // Loads faster, but a library that the process makes visible later may capture its calls.
  kProcessFirstLazily,
  // For a library that links loading/forwarding.cc.
  kOwnFirst,
};

// A host that links libstdc++ statically may export it. The shared libstdc++ then mixes symbols
// from both copies, and a library loaded with kOwnFirst would see a different mix.
bool host_exports_cxx_library();
inline constexpr const char* kHideCxxLibrary =
    "the host exports its static C++ library, so sluice cannot keep its own dependencies apart "
    "from "
    "the host's other versions of them; link the host with -Wl,--exclude-libs,libstdc++.a";

// Returns a handle for dlsym(), or null with the cause in dlerror(). `name` is looked for as the
// caller's own dependencies are. Nothing that this loads is visible to the rest of the process.
void* load_library(const char* name, Binding binding);

}  // namespace sluice
