#include "io/array.h"

#include <algorithm>

#include "tensor/body.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

// Puts elements that are stored with the first index running fastest into row-major order.
Tensor from_column_major(const Tensor& stored) {
  const Shape& shape = stored.shape();
  Tensor result = uninitialized(stored.dtype(), shape);
  Shape strides = shape;
  int64_t stride = 1;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  visit_any(stored.dtype(), [&]<class T>() {
    std::array<int64_t, Shape::kMaxRank> index{};
    int64_t from = 0;
    for (T& element : result.mutable_values<T>()) {
      element = elements<T>(stored)[from];
      for (int axis = shape.rank() - 1; axis >= 0; --axis) {
        from += strides[axis];
        if (++index[axis] < shape[axis]) break;
        from -= strides[axis] * std::exchange(index[axis], 0);
      }
    }
  });
  return result;
}

ArrayHeader read_array_header(InputFile& input) {
  if (starts_like_idx(input.peek(4))) return read_idx_header(input);
  return read_npy_header(input);
}

}  // namespace

ArrayReader::ArrayReader(InputFile input)
    : input_(std::move(input)), header_(read_array_header(input_)), data_offset_(input_.offset()) {
  input_.expect(stored_bytes(input_, header_.type, header_.shape), "the data");
  header_.column_major &= header_.shape.rank() > 1;
}

Tensor ArrayReader::read_all() {
  Tensor tensor = read_stored(input_, header_.type, header_.shape);
  input_.expect_end();
  return header_.column_major ? from_column_major(tensor) : tensor;
}

Tensor ArrayReader::read_rows(int64_t most) {
  if (header_.shape.rank() == 0) input_.refuse("the array is a scalar, which has no rows");
  Shape shape = header_.shape;
  shape[0] = std::min(most, shape[0] - next_row_);
  Tensor rows = header_.column_major ? from_column_major(gather_columns(shape))
                                     : read_stored(input_, header_.type, shape);
  next_row_ += shape[0];
  // On a pipe, the last rows are returned without waiting for it to close; the next read checks the
  // end.
  const bool checks_end = input_.is_pipe() ? shape[0] == 0 : shape[0] > 0;
  if (checks_end && next_row_ == header_.shape[0]) input_.expect_end();
  return rows;
}

// In column-major order, a range of rows is one contiguous run in each column.
Tensor ArrayReader::gather_columns(const Shape& shape) {
  if (!input_.seekable()) {
    input_.refuse("an array in Fortran order cannot be streamed from a gzipped file or a pipe");
  }
  Tensor stored = allocate_for_file(input_, header_.type.dtype().value(), shape);
  for (int64_t column = 0; column * shape[0] < stored.count(); ++column) {
    input_.seek(data_offset_ + (column * header_.shape[0] + next_row_) * header_.type.bytes);
    const Tensor run = read_stored(input_, header_.type, {shape[0]});
    visit_any(run.dtype(), [&]<class T>() {
      std::ranges::copy(run.values<T>(), writable_elements<T>(stored) + column * shape[0]);
    });
  }
  return stored;
}

void ArrayReader::skip_to_row(int64_t row) {
  if (row == 0) return;
  if (header_.shape.rank() == 0 || row < 0 || row > header_.shape[0]) {
    input_.refuse(fmt::format("the array has no row {}", row));
  }
  Shape passed = header_.shape;
  passed[0] = next_row_ = row;
  input_.seek(data_offset_ + stored_bytes(input_, header_.type, passed));
}

}  // namespace sluice
