// A row is never skipped on a guess. Lines count as a title only above a header. A row counts as a
// header only if the options say so, it holds the expected names, or it is plainly unlike the rows
// below it.
#include "io/csv/layout.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/fail.h"
#include "base/text.h"
#include "io/csv/cells.h"
#include "io/csv/records.h"
#include "io/number.h"
#include "io/utf8.h"

namespace sluice::csv {
namespace {

constexpr size_t kSampledRows = 200;

// The text in which to look for the table.
struct Source {
  std::string_view text;
  bool is_all;
  bool quotes;
  size_t first_byte = 0;
  int64_t first_line = 1;
};

// The first non-empty rows, as split by one separator.
struct Sample {
  char separator;
  std::vector<Record> rows;
  std::vector<size_t> ends;  // The byte offset of each row's end.
  size_t width = 1;          // The most common row width above 1.
  size_t agreeing = 0;       // Rows of that width.
  std::optional<size_t> named_row;
};

bool any_cell(const Record& row, bool (*test)(std::string_view)) {
  return std::ranges::any_of(row.cells, test, &Cell::text);
}

bool all_quoted(const Record& row) { return std::ranges::all_of(row.cells, &Cell::quoted); }

std::string column_name(const Record& row, size_t column) {
  std::string name(trimmed(row.cells[column].unescaped()));
  // NumPy writes a header as a comment.
  return column == 0 && name.starts_with("# ") ? name.substr(2) : name;
}

bool has_names(const Record& row, std::span<const std::string> expected) {
  std::set<std::string> names;
  for (size_t i = 0; i < row.cells.size(); ++i) names.insert(lower_case(column_name(row, i)));
  return std::ranges::all_of(
      expected, [&](const std::string& name) { return names.contains(lower_case(trimmed(name))); });
}

Sample take_sample(const Source& source, char separator, std::span<const std::string> expected) {
  Sample sample{separator};
  std::map<size_t, size_t> widths;
  Record row{.line = source.first_line};
  for (size_t at = source.first_byte;
       sample.rows.size() < kSampledRows &&
       split_record(source.text.substr(at), source.is_all, {separator, source.quotes}, row);
       row.line += row.line_ends) {
    at += row.bytes;
    // The "#" before a header that NumPy wrote is not a column.
    if (separator == kAligned && row.cells[0].text == "#" && !any_cell(row, is_number)) {
      row.cells.erase(row.cells.begin());
    }
    if (row.used() == 0) continue;
    if (row.cells.size() > 1 && row.flaw == nullptr &&
        ++widths[row.cells.size()] > sample.agreeing) {
      sample.width = row.cells.size();
      ++sample.agreeing;
    }
    sample.rows.push_back(row);
    sample.ends.push_back(at);
  }
  // A title may hold a column's name too, so a row that is as wide as the table is preferred.
  for (size_t i = 0; i < sample.rows.size() && !expected.empty(); ++i) {
    const bool wider = !sample.named_row || (sample.rows[*sample.named_row].used() < sample.width &&
                                             sample.rows[i].used() >= sample.width &&
                                             sample.rows[*sample.named_row].used() == 1);
    if (wider && has_names(sample.rows[i], expected)) sample.named_row = i;
  }
  return sample;
}

// On a tie the comma loses, since decimal commas split every row evenly too.
Sample best_sample(const Source& source, std::string_view separators,
                   std::span<const std::string> expected) {
  auto merit = [](const Sample& sample) {
    const bool splits_first = sample.agreeing > 0 && sample.rows[0].cells.size() == sample.width;
    return std::tuple(sample.named_row.has_value(), sample.agreeing, splits_first);
  };
  std::optional<Sample> best;
  for (const char separator : separators) {
    Sample sample = take_sample(source, separator, expected);
    // A single column that no separator splits counts as comma-separated.
    const bool by_default = best && best->agreeing == 0 && separator == ',';
    if (!best || merit(sample) > merit(*best) || (by_default && merit(sample) == merit(*best))) {
      best = std::move(sample);
    }
  }
  return *best;
}

// Spaces also occur inside cells, so they count as separators only on clear evidence: only they
// give the expected names, or they split most rows into numbers and no other separator comes close.
bool is_aligned(const Source& source, const Sample& aligned, const Sample& separated,
                bool only_text) {
  if (aligned.rows.empty() || separated.named_row) return false;
  if (aligned.agreeing <= 2 * separated.agreeing) return false;
  if (aligned.named_row) {
    return aligned.rows.size() > 1 &&
           aligned.rows[*aligned.named_row].cells.size() == aligned.width;
  }
  if (only_text || !has_adjacent_numbers(aligned.rows.back())) return false;
  size_t rows_of_numbers = 0;
  bool may_be_thousands = true;
  for (size_t i = 0; i < aligned.rows.size(); ++i) {
    const Record& row = aligned.rows[i];
    if (!has_adjacent_numbers(row)) continue;
    ++rows_of_numbers;
    const std::string_view line = source.text.substr(aligned.ends[i] - row.bytes, row.bytes);
    may_be_thousands &= may_be_grouped_by_spaces(line.substr(0, line.find_first_of("\r\n")));
  }
  return 2 * rows_of_numbers >= aligned.rows.size() && !may_be_thousands;
}

bool holds_only_names(const Record& row) {
  return any_cell(row, is_word) && !any_cell(row, is_number);
}

bool stands_out(const Sample& sample, size_t index) {
  const Record& row = sample.rows[index];
  const auto below = std::span(sample.rows).subspan(index + 1);
  if (!holds_only_names(row)) return false;
  // This is how sluice writes a table of only text: bare names above quoted cells.
  if (!row.cells[0].quoted && std::ranges::all_of(below, all_quoted)) return true;
  return below.empty() || std::ranges::any_of(below, [&](const Record& other) {
           for (size_t i = 0; i < std::min(row.cells.size(), other.cells.size()); ++i) {
             if (is_word(row.cells[i].text) && is_number(other.cells[i].text)) return true;
           }
           return false;
         });
}

// pandas numbers the columns of a table that has no names.
bool may_be_column_numbers(const Sample& sample) {
  if (sample.rows.size() < 2 || sample.width < 2) return false;
  for (size_t i = 0; i < sample.rows[0].cells.size(); ++i) {
    if (sample.rows[0].cells[i].text != std::to_string(i)) return false;
  }
  return std::ranges::all_of(
      sample.rows[1].cells, [](const Cell& cell) { return cell.text.find('.') != cell.text.npos; });
}

// Whether the cells after the first count up in ones, as years or pandas' column numbers do.
bool counts_up(const Record& row) {
  int64_t first = 0;
  if (row.cells.size() < 3 || parse_value(row.cells[1].text, first) != Parsed::kOk) return false;
  for (size_t i = 1; i < row.cells.size(); ++i) {
    if (row.cells[i].text != std::to_string(static_cast<uint64_t>(first) + i - 1)) return false;
  }
  return true;
}

// Such as "0,1,label" above numbers, or "country,2019,2020".
bool may_name_columns_by_numbers(const Sample& sample, size_t index) {
  if (index + 1 == sample.rows.size()) return false;
  const Record& row = sample.rows[index];
  const auto below = std::span(sample.rows).subspan(index + 1);
  for (size_t i = 0; i < row.cells.size(); ++i) {
    auto has_number = [i](const Record& other) {
      return i < other.cells.size() && is_number(other.cells[i].text);
    };
    if (is_word(row.cells[i].text) && std::ranges::all_of(below, has_number)) return true;
  }
  return !is_number(row.cells[0].text) && counts_up(row) && !counts_up(below[0]);
}

// The first row that is as wide as the table; a title is narrower, or padded with empty cells.
size_t first_full_row(const Sample& sample) {
  size_t used = 0;
  for (const Record& row : sample.rows) {
    if (row.cells.size() == sample.width) used = std::max(used, row.used());
  }
  const auto full =
      std::ranges::find_if(sample.rows, [&](const Record& row) { return row.used() == used; });
  return full == sample.rows.end() ? 0 : full - sample.rows.begin();
}

std::optional<size_t> find_header(const Sample& sample, std::optional<bool> header,
                                  const Expectation& expected) {
  if (header == false) return {};
  if (sample.named_row) return sample.named_row;
  const size_t full = first_full_row(sample);
  const Record& first = sample.rows[0];
  if (stands_out(sample, full)) return full;
  if (header == true || !expected.names.empty()) {
    // Among rows of text, a short first row could be either a damaged header or a title.
    const bool titled = first.used() == 1 && holds_only_names(sample.rows[full]);
    return titled ? full : 0;
  }
  if (first.cells.size() == sample.width && stands_out(sample, 0)) return 0;
  const bool may_be_names =
      holds_only_names(sample.rows[full]) && !any_cell(sample.rows[full], holds_aligned_numbers);
  if (may_be_names || may_be_column_numbers(sample) ||
      (expected.by_position && may_name_columns_by_numbers(sample, full))) {
    fail("line {}: cannot tell whether this is a header or data; set the option header",
         sample.rows[full].line);
  }
  return {};
}

void check_title(const Sample& sample, size_t header) {
  // A name that was asked for may also be a value in some row.
  const bool evident = stands_out(sample, header);
  for (const Record& row : std::span(sample.rows).first(header)) {
    const bool like_a_row =
        row.used() >= sample.rows[header].used() && (!evident || is_number(row.cells[0].text));
    if (like_a_row || (any_cell(row, is_number) && !any_cell(row, is_word))) {
      fail(
          "line {}: this looks like data, but line {} looks like the header; set the option "
          "skip_lines or header",
          row.line, sample.rows[header].line);
    }
  }
}

// Reading the first row would fail too, but with a less helpful message.
void check_first_width(const Sample& sample) {
  const Record& first = sample.rows[0];
  for (const Record& row : sample.rows) {
    if (row.used() <= first.cells.size() || row.flaw != nullptr) continue;
    fail(
        "line {}: {} columns where line {} has {}, with {}; the option skip_lines "
        "passes over a title, and separator settles decimal commas",
        row.line, row.used(), first.line, first.cells.size(), describe_separator(sample.separator));
  }
}

// Skips the lines that the options say to skip, and a line such as "sep=;", which Excel obeys.
// Returns the separator, if that line or the options give it.
std::optional<char> skip_lead(Source& source, const CsvOptions& options) {
  const std::string_view text = source.text;
  auto skip_line = [&] {
    const size_t end = text.find_first_of("\r\n", source.first_byte);
    if (end == text.npos && !source.is_all) {
      fail("the option skip_lines passes over too much of the file");
    }
    source.first_byte = end == text.npos ? text.size() : end + 1 + (text.substr(end, 2) == "\r\n");
    ++source.first_line;
  };
  for (int64_t i = 0; i < options.skip_lines && source.first_byte < text.size(); ++i) skip_line();
  const std::optional<char> given = options.aligned == true ? kAligned : options.separator;
  const std::string_view hint = text.substr(source.first_byte, 6);
  if (!hint.starts_with("sep=") || hint.find_first_of("\r\n") != 5) return given;
  skip_line();
  return given.value_or(hint[4]);
}

Sample sample_table(Source& source, const CsvOptions& options, const Expectation& expected) {
  if (const std::optional<char> separator = skip_lead(source, options)) {
    return take_sample(source, *separator, expected.names);
  }
  Sample separated = best_sample(source, "\t;,|", expected.names);
  if (options.aligned == false) return separated;
  Sample aligned = take_sample(source, kAligned, expected.names);
  return std::move(is_aligned(source, aligned, separated, expected.only_text) ? aligned
                                                                              : separated);
}

// Notes what the rows below the header hold.
void note_content(const Record* header, std::span<const Record> rows, Finding& found) {
  auto has_number = [](const Record& row) { return any_cell(row, is_number); };
  auto has_bare_text = [](const Record& row) {
    return std::ranges::any_of(row.cells,
                               [](const Cell& cell) { return !cell.quoted && is_word(cell.text); });
  };
  // Where names are bare and every cell is quoted, the quotes say that digits are text too.
  const bool marks_text =
      header != nullptr && !all_quoted(*header) && std::ranges::all_of(rows, all_quoted);
  found.layout.holds_only_text = marks_text || std::ranges::none_of(rows, has_number);
  // A cell of several lines proves nothing, since stray quotes also produce such cells.
  auto has_quoted_line = [](const Record& row) {
    return std::ranges::any_of(row.cells, [](const Cell& cell) {
      return cell.quoted && cell.text.find_first_of("\r\n") == std::string_view::npos;
    });
  };
  found.quotes_all_text =
      std::ranges::any_of(rows, has_quoted_line) && std::ranges::none_of(rows, has_bare_text);
}

}  // namespace

Finding find_layout(std::string_view text, bool is_all, const CsvOptions& options,
                    const Expectation& expected) {
  Source source{text, is_all, options.quotes.value_or(true)};
  const Sample sample = sample_table(source, options, expected);
  if (sample.rows.empty()) fail("the file is empty: it has neither a header nor a row");
  const std::optional<size_t> header = find_header(sample, options.header, expected);
  const Record& first = sample.rows[header.value_or(0)];
  const auto rows = std::span(sample.rows).subspan(header ? *header + 1 : 0);

  Finding found{.layout = {.dialect = {sample.separator, source.quotes}},
                .first_byte = source.first_byte,
                .first_line = source.first_line,
                .complete = !rows.empty() && (expected.names.empty() || sample.named_row)};
  Layout& layout = found.layout;
  for (const Record& row : std::span(sample.rows).subspan(header.value_or(0))) {
    layout.width = std::max(layout.width, std::min(row.used(), first.cells.size()));
  }
  note_content(header ? &first : nullptr, rows, found);
  if (!header) {
    check_first_width(sample);
    return found;
  }
  check_title(sample, *header);
  if (first.flaw != nullptr) {
    fail("line {}, column {}: {}", first.line, first.flawed_cell + 1, first.flaw);
  }
  for (size_t i = 0; i < layout.width; ++i) layout.names.push_back(column_name(first, i));
  found.first_byte = sample.ends[*header];
  found.first_line = first.line + first.line_ends;
  return found;
}

}  // namespace sluice::csv
