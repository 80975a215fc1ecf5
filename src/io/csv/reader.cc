#include "io/csv/reader.h"

#include <algorithm>
#include <limits>

#include "base/limits.h"
#include "base/text.h"
#include "io/csv/cells.h"
#include "io/number.h"
#include "io/utf8.h"
#include "tensor/body.h"
#include "tensor/dtype.h"

namespace sluice::csv {
namespace {

constexpr size_t kPieceBytes = size_t{1} << 18;

bool is_total_label(std::string_view text) {
  if (text.size() < 5 || text.size() > 12 || (text[0] >= '0' && text[0] <= '9')) return false;
  const std::string word = lower_case(text.substr(0, text.find_last_not_of(": ") + 1));
  return word == "total" || word == "totals" || word == "grand total";
}

bool holds_no_cell(std::string_view text) {
  return text.find_first_not_of(" \t\r\n,;|\"") == std::string_view::npos;
}

int64_t count_lines(std::string_view text) {
  return std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r'));
}

}  // namespace

// Gathers rows whose number is not known beforehand. It grows in pieces, and frees each as it is
// copied to the result, so a large table never needs twice its size.
class Reader::Matrix {
 public:
  Matrix(DType dtype, std::vector<size_t> columns) : dtype(dtype), columns(std::move(columns)) {}

  template <class T>
  T* add_row() {
    constexpr int64_t kMostPerPiece = 1 << 20;
    if (room_ == 0) {
      room_ = std::max<int64_t>(std::min(rows_ + 64, kMostPerPiece / (width() + 1)), 1);
      checked_bytes(dtype, {rows_ + room_, width()});
      pieces_.push_back(uninitialized(dtype, {room_, width()}));
    }
    ++rows_;
    return writable_elements<T>(pieces_.back()) + pieces_.back().count() - room_-- * width();
  }

  Tensor finish() {
    Tensor result = uninitialized(dtype, {rows_, width()});
    visit_any(dtype, [&]<class T>() {
      int64_t done = 0;
      for (Tensor& piece : pieces_) {
        const int64_t count = std::min(piece.count(), result.count() - done);
        T* from = writable_elements<T>(piece);
        std::move(from, from + count, writable_elements<T>(result) + done);
        done += count;
        piece = {};
      }
    });
    return result;
  }

  DType dtype;
  std::vector<size_t> columns;

 private:
  int64_t width() const { return std::ssize(columns); }

  std::vector<Tensor> pieces_;
  int64_t rows_ = 0;
  int64_t room_ = 0;
};

Reader::Reader(InputFile input, const CsvOptions& options)
    : input_(std::move(input)), state_{options} {
  if (options.decimal && options.decimal != '.' && options.decimal != ',') {
    input_.refuse("the option decimal is a point or a comma");
  }
  if (options.separator == '"' || options.separator == '\n' || options.separator == '\r') {
    input_.refuse("the option separator cannot be a quote or a line end");
  }
  if (options.skip_lines < 0) input_.refuse("the option skip_lines cannot be negative");
  if (options.separator && options.aligned == true) {
    input_.refuse("the options separator and aligned exclude each other");
  }
  if (input_.next_is("\xFF\xFE") || input_.next_is("\xFE\xFF")) {
    input_.refuse("the text is UTF-16; save it as UTF-8");
  }
  if (input_.next_is("PK\3\4"))
    input_.refuse("this is a workbook or a zip archive; save it as CSV");
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  state_.offset = input_.next_is(kByteOrderMark) ? std::ssize(kByteOrderMark) : 0;
  input_.seek(state_.offset);
}

Reader::Reader(InputFile input, State state) : input_(std::move(input)), state_(std::move(state)) {
  input_.seek(state_.offset);
}

// At least doubles what is unread, so that splitting a long record again stays linear. From a pipe
// it may read less, once a line end has arrived.
void Reader::fill() {
  buffer_.erase(0, std::exchange(taken_, 0));
  const size_t held = buffer_.size();
  if (held >= limits::kCsvRowBytes) {
    input_.refuse(
        fmt::format("line {}: the row is longer than the limit of {} MiB, or a quote "
                    "never closes",
                    state_.line, limits::kCsvRowBytes >> 20));
  }
  size_t wanted = std::max(held, kPieceBytes);
  // Asks for one byte more than is left, which detects the end and spares a small file a large
  // buffer.
  if (const int64_t left = input_.stored_size() - input_.offset(); input_.seekable() && left > 0) {
    wanted = std::min<size_t>(wanted, left + 1);
  }
  for (size_t known = held; !at_end_ && known < held + wanted; known = buffer_.size()) {
    at_end_ = !input_.append_arrived(buffer_, held + wanted - known);
    // After a CR, any byte shows whether the line has ended.
    if (buffer_.find_first_of("\r\n", known - (known > 0)) != std::string::npos) break;
  }
}

// Reads as large a sample from a pipe as from a file, so that both give the same layout.
void Reader::fill_sample() {
  constexpr int64_t kLeastLines = 4;
  auto enough = [&] {
    if (buffer_.size() < kPieceBytes) return false;
    const int64_t lines = count_lines(buffer_);
    return lines - kLeastLines >= state_.options.skip_lines ||
           (lines > 0 && buffer_.size() >= limits::kCsvRowBytes);
  };
  while (!at_end_ && !enough()) fill();
}

void Reader::take(size_t bytes) {
  taken_ += bytes;
  state_.offset += static_cast<int64_t>(bytes);
}

bool Reader::mentions(const std::string& name) {
  fill_sample();
  try {
    const Finding trial = find_layout(unread(), at_end_, state_.options, {{&name, 1}});
    return std::ranges::count(trial.layout.names, lower_case(name), lower_case) > 0;
  } catch (const Error&) {
    return false;  // find_table() will report any error that remains.
  }
}

void Reader::adopt(const Finding& found) {
  state_.layout = found.layout;
  if (found.quotes_all_text && !state_.options.quotes) state_.options.quotes = true;
  take(found.first_byte);
  state_.line = found.first_line;
}

void Reader::find_table(const Expectation& expected) {
  try {
    adopt(find_layout(unread(), at_end_, state_.options, expected));
  } catch (const Error& error) {
    input_.refuse(error.what());
  }
}

// The next line of a pipe may take long to arrive, so the first row settles the layout if it can.
void Reader::find_table_in_first_rows(const Expectation& expected) {
  constexpr int64_t kMostLinesAwaited = 20;
  for (int64_t lines = 0; !at_end_ && lines - kMostLinesAwaited < state_.options.skip_lines;) {
    const size_t held = buffer_.size();
    fill();
    lines += count_lines(std::string_view(buffer_).substr(held));
    if (lines <= state_.options.skip_lines) continue;
    try {
      const Finding found = find_layout(unread(), at_end_, state_.options, expected);
      if (found.complete) return adopt(found);
    } catch (const Error&) {
      continue;  // More lines may settle it. If not, find_table() reports it.
    }
  }
  find_table(expected);
}

const Layout& Reader::layout(const Expectation& expected) {
  if (!state_.layout) {
    fill_sample();
    find_table(expected);
  }
  return *state_.layout;
}

const ColumnIndex& Reader::index() {
  if (!index_) index_.emplace(*state_.layout);
  return *index_;
}

size_t Reader::column(const std::string& name) {
  try {
    return index().named(name);
  } catch (const Error& error) {
    input_.refuse(error.what());
  }
}

bool Reader::next_record() {
  // Only what follows a row labelled "Total" shows whether it is the last.
  auto may_be_totals = [&] {
    return !at_end_ && holds_no_cell(unread().substr(record_.bytes)) &&
           is_total_label(record_.cells[0].text);
  };
  while (!split_record(unread(), at_end_, state_.layout->dialect, record_) || may_be_totals()) {
    if (at_end_) return false;
    fill();
  }
  take(record_.bytes);
  record_.line = std::exchange(state_.line, state_.line + record_.line_ends);
  return true;
}

// Spreadsheets write a blank line as bare separators. With missing_as_nan, such a line is a row
// instead.
bool Reader::is_blank_line() const {
  if (record_.used() > 0 || record_.flaw != nullptr) return false;
  if (record_.cells.size() == 1) return record_.blank();
  const bool empty_texts =
      state_.layout->holds_only_text && std::ranges::any_of(record_.cells, &Cell::quoted);
  return !empty_texts && !state_.options.missing_as_nan;
}

bool Reader::next_row() {
  while (next_record()) {
    if (is_blank_line()) continue;
    ++state_.rows;
    check_row();
    return true;
  }
  return false;
}

// Files with tabs or bars are often written without quoting. A quote that begins a cell then
// swallows the rows up to the next one, which is detected because each line of that record is a
// complete row.
void Reader::check_for_stray_quotes() const {
  const char separator = state_.layout->dialect.separator;
  if (state_.options.quotes || (separator != '\t' && separator != '|')) return;
  Record line;
  for (std::string_view rest =
           std::string_view(buffer_).substr(taken_ - record_.bytes, record_.bytes);
       split_record(rest, true, {separator, false}, line); rest.remove_prefix(line.bytes)) {
    if (!line.blank() && line.cells.size() != record_.cells.size()) return;
  }
  input_.refuse(fmt::format(
      "lines {} to {}: cannot tell whether these are rows with quotes in their text, or one row "
      "with a quoted cell; set the option quotes to no or yes",
      record_.line, record_.line + record_.line_ends - 1));
}

void Reader::check_row() {
  const Layout& layout = *state_.layout;
  if (record_.flaw != nullptr) refuse_cell(record_.flawed_cell, record_.flaw);
  if (record_.line_ends > 1 && layout.width > 1) check_for_stray_quotes();
  if (record_.cells.size() < layout.width || record_.used() > layout.width) {
    input_.refuse(fmt::format("line {}: {} where {} has {}, with {}", record_.line,
                              counted(std::ssize(record_.cells), "column"),
                              layout.names.empty() ? "the first row" : "the header", layout.width,
                              describe_separator(layout.dialect.separator)));
  }
  if (layout.width > 1 && state_.rows > 2 && is_total_label(record_.cells[0].text) && at_end_ &&
      holds_no_cell(unread())) {
    refuse_cell(0, "the last row looks like totals; remove it, or move it up if it is data");
  }
}

// Looks ahead, since "1,250" can be read only once some other number has shown the mark.
void Reader::find_decimal(std::span<const Matrix> matrices) {
  Record record;
  for (std::string_view rest = unread();
       split_record(rest, at_end_, state_.layout->dialect, record);
       rest.remove_prefix(record.bytes)) {
    for (const Matrix& matrix : matrices) {
      for (const size_t column : matrix.columns) {
        if (matrix.dtype == DType::kString || column >= record.cells.size()) continue;
        state_.options.decimal = proven_decimal(trimmed(record.cells[column].text));
        if (state_.options.decimal) return;
      }
    }
  }
}

std::string Reader::with_known_decimal(std::string_view text, size_t column) {
  const size_t at = text.find_first_of(".,");
  std::optional<char>& decimal = state_.options.decimal;
  if (at == text.npos || holds_aligned_numbers(text)) return std::string(text);
  if (!is_number(text)) {
    if (text.find_first_not_of("+-0123456789.,' \u00A0\u202F") != text.npos)
      return std::string(text);
    refuse_cell(column,
                quote(text) + " is not a plain number; save it without thousands separators");
  }
  // Spreadsheets in locales where a point separates thousands use semicolons between cells.
  const bool customary = text[at] == '.' && state_.layout->dialect.separator != ';';
  if (!decimal && (customary || !may_be_grouped(text))) decimal = text[at];
  if (!decimal) {
    refuse_cell(column, quote(text) +
                            " may have a decimal mark or a thousands separator; set the "
                            "option decimal");
  }
  if (text[at] != decimal) {
    refuse_cell(column, fmt::format("{} does not fit this file's decimal {}; use one decimal mark, "
                                    "and no thousands separators",
                                    quote(text), decimal == '.' ? "point" : "comma"));
  }
  return with_decimal_point(text);
}

// What to add to the message that a cell is not a number.
std::string Reader::advice_for(std::string_view text, size_t column) const {
  if (holds_aligned_numbers(text)) {
    return fmt::format(
        "; if spaces separate the columns, set the option aligned{}",
        may_be_grouped_by_spaces(text) ? ", or else save it without thousands separators" : "");
  }
  if (state_.rows > 1 || !is_word(text)) return "";
  Record next;
  const bool number_follows = split_record(unread(), at_end_, state_.layout->dialect, next) &&
                              column < next.cells.size() && is_number(next.cells[column].text);
  if (!number_follows) return "; read a column of text as STRING, or pick only the other columns";
  return state_.layout->names.empty()
             ? "; if this line is a header, set the option header"
             : "; if a title stands above the header, set the option skip_lines";
}

template <class T>
T Reader::value(size_t column) {
  const Cell& cell = record_.cells[column];
  if constexpr (std::same_as<T, std::string>) {
    if (!is_utf8(cell.text)) refuse_cell(column, "the text is not UTF-8; save the file as UTF-8");
    return cell.unescaped();
  } else {
    T result{};
    const std::string_view text = cell.quoted ? trimmed(cell.text) : cell.text;
    const bool plain = state_.options.decimal == '.' || text.find_first_of(".,") == text.npos;
    if (plain && parse_value(text, result) == Parsed::kOk) return result;
    const Parsed parsed = parse_value(with_known_decimal(text, column), result);
    if (parsed == Parsed::kOk) return result;
    if (!is_missing(text)) {
      refuse_cell(column, explain(parsed, text, kDTypeOf<T>) + advice_for(text, column));
    }
    if (FloatElement<T> && state_.options.missing_as_nan) {
      return std::numeric_limits<T>::quiet_NaN();
    }
    refuse_cell(column, fmt::format("the value is missing ({}){}", quote(text),
                                    FloatElement<T> ? "; the option missing_as_nan reads it as NaN"
                                                    : ", and only floats can be NaN"));
  }
}

void Reader::find_table_for(std::span<const Selection> selections, int64_t most) {
  std::vector<std::string> names;
  bool only_text = true;
  bool by_position = false;
  for (const Selection& selection : selections) {
    if (selection.names)
      names.insert(names.end(), selection.names->begin(), selection.names->end());
    only_text &= selection.dtype == DType::kString;
    by_position |= selection.positions || !selection.dropped.empty();
  }
  // Positions must mean the same columns whatever dtypes are read, so they turn `only_text` off.
  const Expectation expected{names, only_text && !by_position, by_position};
  if (input_.is_pipe() && most < kAllRows) return find_table_in_first_rows(expected);
  fill_sample();
  find_table(expected);
}

std::vector<Tensor> Reader::read(std::span<const Selection> selections, int64_t most) {
  if (!state_.layout) find_table_for(selections, most);
  std::vector<Matrix> matrices;
  try {
    for (const Selection& selection : selections) {
      matrices.emplace_back(selection.dtype, index().select(selection));
    }
  } catch (const Error& error) {
    input_.refuse(error.what());
  }
  if (!state_.options.decimal && state_.rows == 0) find_decimal(matrices);
  MemoryCharge text;
  for (int64_t row = 0; row < most && next_row(); ++row) {
    for (Matrix& matrix : matrices) {
      visit_any(matrix.dtype, [&]<class T>() {
        T* out = matrix.add_row<T>();
        for (const size_t column : matrix.columns) {
          if constexpr (std::same_as<T, std::string>)
            text.add(std::ssize(record_.cells[column].text));
          *out++ = value<T>(column);
        }
      });
    }
  }
  std::vector<Tensor> results(matrices.size());
  std::ranges::transform(matrices, results.begin(), &Matrix::finish);
  return results;
}

void Reader::refuse_cell(size_t column, std::string_view cause) const {
  const std::vector<std::string>& names = state_.layout->names;
  const bool named = column < names.size() && !names[column].empty();
  input_.refuse(fmt::format("line {}, column {}{}: {}", record_.line, column + 1,
                            named ? " (" + quote(names[column]) + ")" : "", cause));
}

}  // namespace sluice::csv
