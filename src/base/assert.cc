#include "base/assert.h"

#include <cstdio>
#include <cstdlib>

namespace sluice {

void broken_invariant(const char* invariant, std::source_location at) {
  std::fprintf(stderr, "%s:%u: broken invariant: %s\n", at.file_name(), at.line(), invariant);
  std::abort();
}

}  // namespace sluice
