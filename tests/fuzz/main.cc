// libFuzzer's entries, into the functions that SLUICE_FUZZ_TARGET and SLUICE_FUZZ_MUTATOR name.
#include <cstddef>

#include "fuzz/targets.h"

// NOLINTBEGIN(readability-identifier-naming): the names are libFuzzer's.
extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  sluice::fuzz::SLUICE_FUZZ_TARGET({data, size});
  return 0;
}

#ifdef SLUICE_FUZZ_MUTATOR
extern "C" size_t LLVMFuzzerMutate(char* data, size_t size, size_t room);

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t room, unsigned seed) {
  const std::optional<std::string> next = sluice::fuzz::SLUICE_FUZZ_MUTATOR({data, size}, seed);
  return next && next->size() <= room ? next->copy(data, room) : LLVMFuzzerMutate(data, size, room);
}
#endif
// NOLINTEND(readability-identifier-naming)
