// Short texts that the views share.
#pragma once

#include <string>
#include <string_view>

#include "sluice/attribute.h"

namespace sluice {

// Cut between characters, and ending in "...", if it is too long to read.
std::string abridged(std::string_view text);

// As `3`, `[1, 2]`, `"text"` or `FLOAT32`.
std::string attribute_text(const Attribute& attribute);

}  // namespace sluice
