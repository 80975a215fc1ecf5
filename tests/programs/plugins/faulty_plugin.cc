// Built twice: as a plugin of another release, and as one that throws halfway.
#include "sluice/kernels.h"

#ifdef SLUICE_OTHER_RELEASE
extern "C" int sluice_plugin_interface() { return sluice::kPluginInterface + 1; }
#else
SLUICE_PLUGIN(kernels) {
  kernels.add("first", [] {});
  throw std::runtime_error("no licence file");
}
#endif
