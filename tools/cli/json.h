#pragma once

#include "sluice/executor.h"

namespace sluice::cli {

// Writes {"results": {NAME: VALUE, ...}} to standard output, with tensors whole, as nested arrays.
// JSON has no such numbers as "NaN", "Infinity" and "-Infinity", so those are strings.
// "stats" follows if statistics were collected, and is the only member if there are no results.
void print_json(const std::optional<Results>& results, const std::optional<Stats>& stats);

}  // namespace sluice::cli
