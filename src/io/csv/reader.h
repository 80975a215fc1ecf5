#pragma once

#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "io/csv/columns.h"
#include "io/csv/layout.h"
#include "io/csv/records.h"
#include "io/input.h"
#include "sluice/tensor_files.h"

namespace sluice::csv {

inline constexpr int64_t kAllRows = std::numeric_limits<int64_t>::max();

// Reads rows in bounded memory. Throws InvalidInput with the file, line and column; after a bad
// row it can go on with the next.
class Reader {
 public:
  // All that a reader knows of its file, and how far it has come.
  struct State {
    CsvOptions options;  // Includes the decimal mark and quoting, once detected.
    std::optional<Layout> layout;
    int64_t offset = 0;
    int64_t line = 1;
    int64_t rows = 0;
  };

  Reader(InputFile input, const CsvOptions& options);
  // Resumes from the state of another reader of the same file.
  Reader(InputFile input, State state);

  InputFile& input() { return input_; }
  const InputFile& input() const { return input_; }
  const State& state() const { return state_; }

  // The first call detects the table's layout, guided by `expected`.
  const Layout& layout(const Expectation& expected = {});
  // Whether some row near the top has a cell with this name. Call it only before the layout is
  // detected.
  bool mentions(const std::string& name);
  // Call these two only after the layout is detected. They match names as ColumnIndex does.
  size_t column(const std::string& name);
  bool has_column(const std::string& name) { return index().has_exactly(name); }

  // Returns one matrix per selection, with fewer than `most` rows only at the end of the file. On a
  // pipe it returns as soon as those rows have arrived.
  std::vector<Tensor> read(std::span<const Selection> selections, int64_t most);

 private:
  class Matrix;

  std::string_view unread() const { return std::string_view(buffer_).substr(taken_); }
  void fill();
  void fill_sample();
  void find_table(const Expectation& expected);
  void find_table_in_first_rows(const Expectation& expected);
  void find_table_for(std::span<const Selection> selections, int64_t most);
  void adopt(const Finding& found);
  const ColumnIndex& index();
  void take(size_t bytes);
  bool next_record();
  bool next_row();
  bool is_blank_line() const;
  void check_row();
  void check_for_stray_quotes() const;
  void find_decimal(std::span<const Matrix> matrices);
  template <class T>
  T value(size_t column);
  std::string advice_for(std::string_view text, size_t column) const;
  std::string with_known_decimal(std::string_view text, size_t column);
  [[noreturn]] void refuse_cell(size_t column, std::string_view cause) const;

  InputFile input_;
  State state_;
  std::string buffer_;
  size_t taken_ = 0;
  bool at_end_ = false;  // Whether the buffer reaches the end of the file.
  Record record_;
  std::optional<ColumnIndex> index_;
};

}  // namespace sluice::csv
