// Finds the table in the first part of a CSV file: its separator, its header and where it begins.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "io/csv/records.h"
#include "sluice/tensor_files.h"

namespace sluice::csv {

struct Layout {
  Dialect dialect;
  size_t width = 0;                // Columns, not counting wholly empty ones at the end.
  std::vector<std::string> names;  // One per column, or none without a header.
  // Whether "","" is a row of empty strings. In a table with numbers it is a blank line.
  bool holds_only_text = false;
};

// What the caller is about to read, which resolves some ambiguities in the file.
struct Expectation {
  std::span<const std::string> names;  // Expected in the header.
  bool only_text = false;              // If so, spaces between numbers are not separators.
  bool by_position = false;            // If so, a header could be silently misread as a row.
};

struct Finding {
  Layout layout;
  size_t first_byte = 0;  // Where the rows below the header begin.
  int64_t first_line = 1;
  bool quotes_all_text = false;  // Such a file has no stray quotes.
  bool complete = false;         // Whether the sample had a row, and any names that were expected.
};

// `is_all` says whether the sample is the whole file. Throws Error with the line and the cause.
Finding find_layout(std::string_view sample, bool is_all, const CsvOptions& options,
                    const Expectation& expected);

}  // namespace sluice::csv
