// Splits CSV text into records and cells. Lines end in LF, CRLF or CR.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sluice::csv {

// As a separator, this stands for any run of spaces and tabs. A line end can never be one itself.
inline constexpr char kAligned = '\n';

struct Dialect {
  char separator = ',';
  bool quotes = true;  // If not, a quote is text like any other.
};

// For messages, such as: "," as the separator.
std::string describe_separator(char separator);

struct Cell {
  // Between its quotes, where a quote is still doubled; or else without the spaces around it.
  std::string_view text;
  bool quoted = false;

  bool empty() const { return text.empty() && !quoted; }
  std::string unescaped() const;
};

// Its cells point into the text that it was split from.
struct Record {
  std::vector<Cell> cells;
  int64_t line = 0;       // Where it begins, from 1.
  size_t bytes = 0;       // With its line end.
  int64_t line_ends = 0;  // Those inside quotes too.
  // Set for misplaced quotes, which matter only if the record turns out to be part of the table.
  const char* flaw = nullptr;
  size_t flawed_cell = 0;

  // The number of cells, not counting empty ones at the end.
  size_t used() const;
  bool blank() const { return cells.size() == 1 && cells[0].empty(); }
};

// Splits off the first record, leaving `line` alone. Returns false if there is none, or if it may
// go on past `text` and `text` is not all that is left.
bool split_record(std::string_view text, bool is_all, Dialect dialect, Record& record);

// Whether a spreadsheet would run the text as a formula. Such text is written after an apostrophe,
// which Cell::unescaped() takes off again.
bool needs_apostrophe(std::string_view text);

}  // namespace sluice::csv
