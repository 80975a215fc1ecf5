#pragma once

#include "sluice/executor.h"

namespace sluice::cli {

// Writes {"results": {NAME: VALUE, ...}} to standard output, with tensors whole, as nested arrays.
// JSON has no such numbers as "NaN", "Infinity" and "-Infinity", so those are strings.
void print_json(const Results& results);

}  // namespace sluice::cli
