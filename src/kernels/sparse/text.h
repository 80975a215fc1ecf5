// Stored rows as text: a line for each, of its key and its floats, separated by spaces.
#pragma once

#include <filesystem>

#include "io/input.h"
#include "kernels/sparse/table.h"

namespace sluice {

// Replaces the file atomically. The lines are in the order of their keys.
void write_row_text(const std::filesystem::path& file, const RowRules& rules,
                    const RowTensors& rows);

// Throws InvalidInput, naming the file and the line.
RowTensors read_row_text(InputFile file, const RowRules& rules);

}  // namespace sluice
