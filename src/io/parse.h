#pragma once

#include <string_view>

#include "sluice/value.h"

namespace sluice {

// A tensor or list written as to_string() writes it. A vector needs no brackets, and its strings
// no quotes unless they hold a comma or a bracket. Throws Error with the cause.
Value parse_text(std::string_view text, const Type& type);

}  // namespace sluice
