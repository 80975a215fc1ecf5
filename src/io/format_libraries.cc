#include "io/format_libraries.h"

namespace sluice {

// For the tests, which link the libraries. The core has loading/formats.cc instead.
[[gnu::weak]] void load_format_libraries() {}

}  // namespace sluice
