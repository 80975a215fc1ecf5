// The core calls libzip and the image libraries through entries. This loads those libraries and
// points the entries at them.
#include <dlfcn.h>

#include "base/fail.h"
#include "base/fork.h"
#include "io/format_libraries.h"
#include "loading/entries.h"
#include "loading/library.h"

namespace sluice {

void load_format_libraries() {
  const ForkDelay delay;
  [[maybe_unused]] static const bool kLoaded = [] {
    // This library has no code of its own, and only links the others.
    void* formats = load_library(SLUICE_FORMATS, Binding::kProcessFirst);
    for (size_t i = 0; i < entries::kNames.size(); ++i) {
      entries::targets[i] = formats == nullptr ? nullptr : dlsym(formats, entries::kNames[i]);
      if (entries::targets[i] == nullptr) {
        fail("sluice's component for images and .npz files cannot be loaded: {}", dlerror());
      }
    }
    return true;
  }();
}

}  // namespace sluice
