// Files that hold one array behind a header: .npy and IDX.
#pragma once

#include "base/function_ref.h"
#include "io/input.h"
#include "io/stored.h"

namespace sluice {

inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

struct ArrayHeader {
  StoredType type;
  Shape shape;
  bool column_major = false;
};

// Both leave the input positioned at the first element.
ArrayHeader read_npy_header(InputFile& input);
ArrayHeader read_idx_header(InputFile& input);

bool starts_like_idx(std::string_view bytes);

// The .npy bytes that precede the elements. The tensor must not be STRING.
std::string npy_header(const Tensor& plain);
void write_npy(FunctionRef<void(std::string_view)> write, const Tensor& tensor);

// Gives an array whole, or a few rows at a time.
class ArrayReader {
 public:
  explicit ArrayReader(InputFile input);

  InputFile& input() { return input_; }
  const InputFile& input() const { return input_; }
  const ArrayHeader& header() const { return header_; }
  int64_t next_row() const { return next_row_; }

  Tensor read_all();
  // Returns fewer than `most` rows only at the end of the array.
  Tensor read_rows(int64_t most);
  void skip_to_row(int64_t row);

 private:
  Tensor gather_columns(const Shape& shape);

  InputFile input_;
  ArrayHeader header_;
  int64_t data_offset_;
  int64_t next_row_ = 0;
};

}  // namespace sluice
