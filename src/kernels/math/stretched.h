// Reads a tensor a tile at a time, as if it had been broadcast. Loops can then run over whole
// tiles, however short the rows are.
#pragma once

#include "kernels/math/element_loop.h"
#include "kernels/shape/walk.h"

namespace sluice {

// A loop that copies its operand. Unlike in other loops, the only operand may be repeated.
RowLoop copy_loop(DType dtype);

// Positions index the whole shape, which must have more elements than the tensor.
class StretchedTensor {
 public:
  // `room` is scratch space for two tiles, of at least 64 bytes each.
  StretchedTensor(const Tensor& tensor, const Shape& whole, int64_t tile, std::byte* room);

  // How many neighbouring positions have the same element.
  int64_t run() const { return run_; }
  // The element at that position.
  const std::byte* element(int64_t position) const;
  // At most a tile of elements, valid until the next call.
  const std::byte* elements(int64_t first, int64_t count);

 private:
  const std::byte* gather(int64_t first, int64_t count, bool must_copy) const;
  void lay_out_periods();

  int64_t run_ = 1;
  Walk walk_;  // Over the runs.
  const std::byte* data_;
  DType dtype_;
  size_t bytes_;
  int64_t tile_;
  int64_t end_;
  std::byte* room_;
  int64_t period_;  // The elements repeat with this period.
  bool is_laid_out_ = false;
};

}  // namespace sluice
