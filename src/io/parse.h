#pragma once

#include <string_view>

#include "sluice/value.h"

namespace sluice {

// Parses a tensor or list in the format of to_string(). A vector may omit its brackets, and its
// strings may omit their quotes unless they hold a comma or a bracket. Throws Error with the cause.
Value parse_text(std::string_view text, const Type& type);

}  // namespace sluice
