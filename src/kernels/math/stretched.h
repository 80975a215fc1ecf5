// Reads a tensor a tile at a time, as if it had been broadcast. Loops can then run over whole
// tiles, however short the rows are.
#pragma once

#include "kernels/math/element_loop.h"
#include "kernels/shape/walk.h"

namespace sluice {

// The loop that copies its operand, which unlike any other's may be repeated.
RowLoop copy_loop(DType dtype);

// Positions are those of the whole shape, which is not empty and has more elements than the tensor.
class StretchedTensor {
 public:
  // `room` holds two tiles, of at least 64 bytes each.
  StretchedTensor(const Tensor& tensor, const Shape& whole, int64_t tile, std::byte* room);

  // How many neighbouring positions have the same element.
  int64_t run() const { return run_; }
  // That element.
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
  int64_t period_;  // After so many positions the elements repeat.
  bool is_laid_out_ = false;
};

}  // namespace sluice
