// libFuzzer's entry into the target that SLUICE_FUZZ_TARGET names.
#include <cstddef>

#include "fuzz/targets.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  sluice::fuzz::SLUICE_FUZZ_TARGET({data, size});
  return 0;
}
