#pragma once

#include <string>

#include "sluice/program.h"

namespace sluice::fuzz {

// Writes a valid program as source and reads it back. Returns both as protobuf text if they differ
// by more than the spelling of constants and capacities, and otherwise nothing.
std::string changes_through_source(const Program& program);

}  // namespace sluice::fuzz
