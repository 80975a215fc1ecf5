#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "io/csv/layout.h"
#include "io/csv/records.h"
#include "io/input.h"
#include "sluice/tensor_files.h"

namespace sluice::csv {

// Columns that become one matrix.
struct Selection {
  std::optional<std::vector<std::string>> names;  // Absent for all the columns.
  DType dtype = DType::kFloat64;
};

// Reads rows in bounded memory. Throws InvalidInput with the file, line and column; after a bad
// row it can go on with the next.
class Reader {
 public:
  // All that a reader knows of its file, and how far it has come.
  struct State {
    CsvOptions options;  // With the decimal mark, once that is known.
    std::optional<Layout> layout;
    int64_t offset = 0;
    int64_t line = 1;
    int64_t rows = 0;
  };

  Reader(InputFile input, const CsvOptions& options);
  // Goes on from where another reader of the same file was.
  Reader(InputFile input, State state);

  InputFile& input() { return input_; }
  const InputFile& input() const { return input_; }
  const State& state() const { return state_; }

  // The first call finds the table, with the help of names that its header is expected to have.
  const Layout& layout(std::span<const std::string> expected = {});
  // Whether some row near the top has a cell with this name. Only before the table is found.
  bool mentions(const std::string& name);
  // The column with exactly this name, or else with it in other capitals.
  size_t column(const std::string& name) const;

  // One matrix per selection. They have fewer than `most` rows only at the end.
  std::vector<Tensor> read(std::span<const Selection> selections, int64_t most);

 private:
  class Matrix;

  std::string_view unread() const { return std::string_view(buffer_).substr(taken_); }
  void fill();
  void fill_sample();
  void take(size_t bytes);
  bool next_record();
  bool next_row();
  void check_row();
  void find_decimal(std::span<const Matrix> matrices);
  template <class T>
  T value(size_t column);
  std::string with_known_decimal(std::string_view text, size_t column);
  [[noreturn]] void refuse_cell(size_t column, std::string_view cause) const;

  InputFile input_;
  State state_;
  std::string buffer_;
  size_t taken_ = 0;
  bool at_end_ = false;  // Whether the buffer reaches the end of the file.
  Record record_;
};

}  // namespace sluice::csv
