#include "io/csv/writer.h"

#include "base/text.h"
#include "io/csv/records.h"
#include "tensor/body.h"
#include "tensor/dtype.h"
#include "tensor/number_text.h"

namespace sluice::csv {
namespace {

void append_cell(std::string& out, const std::string& text) {
  out += needs_apostrophe(text) ? "\"'" : "\"";
  for (const char c : text) out.append(c == '"' ? 2 : 1, c);
  out += '"';
}

void append_cell(std::string& out, bool value) { out += value ? "true" : "false"; }

template <class Number>
void append_cell(std::string& out, Number value) {
  append_number(out, value);
}

int64_t row_count(const Tensor& tensor) {
  return tensor.shape().rank() == 0 ? 1 : tensor.shape()[0];
}
int64_t row_width(const Tensor& tensor) {
  return tensor.shape().rank() == 2 ? tensor.shape()[1] : 1;
}

void end_row(std::string& out, char separator) {
  if (out.ends_with(separator)) out.pop_back();
  out += '\n';
}

void append_header(std::string& out, const NamedTensors& columns, char separator) {
  for (const auto& [name, tensor] : columns) {
    for (int64_t i = 0; i < row_width(tensor); ++i) {
      const std::string text = tensor.shape().rank() == 2 ? fmt::format("{}.{}", name, i) : name;
      const bool bare = text.find_first_of("\",;|\t\r\n") == text.npos && !needs_apostrophe(text);
      bare ? void(out += text) : append_cell(out, text);
      out += separator;
    }
  }
  end_row(out, separator);
}

}  // namespace

void append_cells(std::string& out, const Tensor& column, int64_t row, char separator) {
  const int64_t width = row_width(column);
  const int64_t first = column.shape().rank() == 0 ? 0 : row * width;
  visit_any(column.dtype(), [&]<class T>() {
    for (const T& value : std::span(elements<T>(column) + first, width)) {
      append_cell(out, value);
      out += separator;
    }
  });
}

void write_table(OutputFile& output, const NamedTensors& columns, char separator, bool header) {
  constexpr size_t kFlushedBytes = size_t{1} << 16;
  const int64_t rows = columns.empty() ? 0 : row_count(columns[0].second);
  for (const auto& [name, tensor] : columns) {
    if (row_count(tensor) != rows) {
      fail("{} has {}, but {} has {}", quote(name), counted(row_count(tensor), "row"),
           quote(columns[0].first), rows);
    }
  }
  std::string out;
  if (header) append_header(out, columns, separator);
  for (int64_t row = 0; row < rows; ++row) {
    for (const auto& column : columns) append_cells(out, column.second, row, separator);
    end_row(out, separator);
    if (out.size() >= kFlushedBytes) output.write(std::exchange(out, {}));
  }
  output.write(out);
}

}  // namespace sluice::csv
