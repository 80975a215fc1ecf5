// Finds the table in the first part of a CSV file: its separator, its header and where it begins.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/tensor_files.h"

namespace sluice::csv {

struct Layout {
  char separator = ',';
  size_t width = 0;                // Columns, not counting wholly empty ones at the end.
  std::vector<std::string> names;  // One per column, or none without a header.
  size_t first_byte = 0;           // Of the rows below the header.
  int64_t first_line = 1;
};

// `expected` are names that the header should have; finding them settles where it is. `is_all` says
// whether the sample is the whole file. Throws Error with the line and the cause.
Layout find_layout(std::string_view sample, bool is_all, const CsvOptions& options,
                   std::span<const std::string> expected);

}  // namespace sluice::csv
