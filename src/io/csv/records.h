// Splits CSV text into records and cells. Lines end in LF, CRLF or CR.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sluice::csv {

// As a separator, this stands for any run of spaces and tabs. A newline can never be a real
// separator.
inline constexpr char kAligned = '\n';

struct Dialect {
  char separator = ',';
  bool quotes = true;  // If false, a quote is an ordinary character.
};

// For messages, such as: "," as the separator.
std::string describe_separator(char separator);

struct Cell {
  // For a quoted cell, the text between the quotes, with inner quotes still doubled. Otherwise the
  // text without surrounding spaces.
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
  int64_t line_ends = 0;  // Including those inside quotes.
  // Set for misplaced quotes, which matter only if the record turns out to be part of the table.
  const char* flaw = nullptr;
  size_t flawed_cell = 0;

  // The number of cells, not counting empty ones at the end.
  size_t used() const;
  bool blank() const { return cells.size() == 1 && cells[0].empty(); }
};

// Parses the first record of `text`, leaving `record.line` unchanged. Returns false if there is
// none, or if it may continue past `text` and `is_all` is false.
bool split_record(std::string_view text, bool is_all, Dialect dialect, Record& record);

// Whether a spreadsheet would run the text as a formula. Such text is written after an apostrophe,
// which Cell::unescaped() takes off again.
bool needs_apostrophe(std::string_view text);

}  // namespace sluice::csv
