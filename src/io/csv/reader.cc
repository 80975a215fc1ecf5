#include "io/csv/reader.h"

#include <algorithm>
#include <limits>
#include <numeric>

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

std::string list_of_names(std::span<const std::string> names) {
  constexpr size_t kMostListed = 12;
  std::vector<std::string> shown;
  for (const std::string& name : names.first(std::min(names.size(), kMostListed))) {
    shown.push_back(quote(name));
  }
  return join(shown) + (names.size() > kMostListed ? ", ..." : "");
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
  const std::string_view start = input_.peek(4);
  if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF")) {
    input_.refuse("the text is UTF-16; save it as UTF-8");
  }
  if (start == "PK\3\4") input_.refuse("this is a workbook or a zip archive; save it as CSV");
  state_.offset = std::ssize(start) - std::ssize(without_bom(start));
  input_.seek(state_.offset);
}

Reader::Reader(InputFile input, State state) : input_(std::move(input)), state_(std::move(state)) {
  input_.seek(state_.offset);
}

// At least doubles what is unread, so that splitting a long record again stays linear.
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
  // One more than is left finds the end, and a small file needs no large buffer.
  if (const int64_t left = input_.stored_size() - input_.offset(); input_.seekable() && left > 0) {
    wanted = std::min<size_t>(wanted, left + 1);
  }
  buffer_.resize(held + wanted);
  buffer_.resize(held + input_.read_some(buffer_.data() + held, wanted));
  at_end_ = buffer_.size() < held + wanted;
}

void Reader::fill_sample() {
  constexpr int64_t kLeastLines = 4;
  auto enough = [&] {
    const int64_t lines =
        std::max(std::ranges::count(buffer_, '\n'), std::ranges::count(buffer_, '\r'));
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
    const Layout trial = find_layout(unread(), at_end_, state_.options, {&name, 1});
    return std::ranges::count(trial.names, lower_case(name), lower_case) > 0;
  } catch (const Error&) {
    return false;  // Finding the table without the name reports whatever is still wrong.
  }
}

const Layout& Reader::layout(std::span<const std::string> expected) {
  if (state_.layout) return *state_.layout;
  fill_sample();
  try {
    state_.layout = find_layout(unread(), at_end_, state_.options, expected);
  } catch (const Error& error) {
    input_.refuse(error.what());
  }
  take(state_.layout->first_byte);
  state_.line = state_.layout->first_line;
  return *state_.layout;
}

size_t Reader::column(const std::string& name) const {
  const std::vector<std::string>& names = state_.layout->names;
  if (names.empty()) input_.refuse("there is no header to find " + quote(name) + " in");
  std::vector<size_t> found;
  for (const bool exactly : {true, false}) {
    for (size_t i = 0; i < names.size(); ++i) {
      if (exactly ? names[i] == name : lower_case(names[i]) == lower_case(trimmed(name))) {
        found.push_back(i);
      }
    }
    if (found.size() == 1) return found[0];
    if (found.empty()) continue;
    input_.refuse(fmt::format("columns {} and {} are both named {}", found[0] + 1, found[1] + 1,
                              quote(name)));
  }
  if (!std::ranges::all_of(names, is_utf8))
    input_.refuse("the header is not UTF-8; save it as UTF-8");
  const std::string nearest = suggest(name, names);
  input_.refuse(
      fmt::format("no column {}{}", quote(name),
                  nearest.empty() ? "; the header has " + list_of_names(names) : nearest));
}

bool Reader::next_record() {
  while (!split_record(unread(), at_end_, state_.layout->separator, record_)) {
    if (at_end_) return false;
    fill();
  }
  take(record_.bytes);
  record_.line = std::exchange(state_.line, state_.line + record_.line_ends);
  return true;
}

// Spreadsheets write a blank line as bare separators. Once cells may be missing, that is a row.
bool Reader::next_row() {
  while (next_record()) {
    const bool spacer = record_.used() == 0 && record_.cells.size() > 1 && record_.flaw == nullptr;
    if (record_.blank() || (spacer && !state_.options.missing_as_nan)) continue;
    ++state_.rows;
    check_row();
    return true;
  }
  return false;
}

void Reader::check_row() {
  const Layout& layout = *state_.layout;
  if (record_.flaw != nullptr) refuse_cell(record_.flawed_cell, record_.flaw);
  if (record_.cells.size() < layout.width || record_.used() > layout.width) {
    input_.refuse(fmt::format("line {}: {} where {} has {}, with {} as the separator", record_.line,
                              counted(std::ssize(record_.cells), "column"),
                              layout.names.empty() ? "the first row" : "the header", layout.width,
                              quote({&layout.separator, 1})));
  }
  if (layout.width > 1 && state_.rows > 2 && is_total_label(record_.cells[0].text) && at_end_ &&
      unread().find_first_not_of(" \t\r\n,;|\"") == std::string_view::npos) {
    refuse_cell(0, "the last row looks like totals; remove it, or move it up if it is data");
  }
}

// Looks ahead, since "1,250" can be read only once some other number has shown the mark.
void Reader::find_decimal(std::span<const Matrix> matrices) {
  Record record;
  for (std::string_view rest = unread();
       split_record(rest, at_end_, state_.layout->separator, record);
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
  if (at == text.npos) return std::string(text);
  if (!is_number(text)) {
    if (text.find_first_not_of("+-0123456789.,' \u00A0\u202F") != text.npos)
      return std::string(text);
    refuse_cell(column,
                quote(text) + " is not a plain number; save it without thousands separators");
  }
  // Where a point may separate thousands, spreadsheets put semicolons between the cells.
  const bool customary = text[at] == '.' && state_.layout->separator != ';';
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
      const bool maybe_header = state_.rows == 1 && state_.layout->names.empty() && is_word(text);
      refuse_cell(column,
                  explain(parsed, text, kDTypeOf<T>) +
                      (maybe_header ? "; if this line is a header, set the option header"
                       : state_.rows == 1
                           ? "; if a title stands above the header, set the option skip_lines"
                           : ""));
    }
    if (std::floating_point<T> && state_.options.missing_as_nan) {
      return std::numeric_limits<T>::quiet_NaN();
    }
    refuse_cell(column,
                fmt::format("the value is missing ({}){}", quote(text),
                            std::floating_point<T> ? "; the option missing_as_nan reads it as NaN"
                                                   : ", and only floats can be NaN"));
  }
}

std::vector<Tensor> Reader::read(std::span<const Selection> selections, int64_t most) {
  std::vector<std::string> expected;
  for (const Selection& selection : selections) {
    if (selection.names)
      expected.insert(expected.end(), selection.names->begin(), selection.names->end());
  }
  const size_t width = layout(expected).width;
  std::vector<Matrix> matrices;
  for (const Selection& selection : selections) {
    std::vector<size_t> columns(selection.names ? selection.names->size() : width);
    for (size_t i = 0; i < columns.size(); ++i) {
      columns[i] = selection.names ? column((*selection.names)[i]) : i;
    }
    matrices.emplace_back(selection.dtype, std::move(columns));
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
