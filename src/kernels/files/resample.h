// Image resizing.
#pragma once

#include <vector>

#include "kernels/context.h"
#include "kernels/files/image_sizes.h"

namespace sluice {

// For each output pixel along one axis, the run of source pixels that it is computed from. The
// filter is a triangle that widens when shrinking, so that every source pixel contributes.
class Taps {
 public:
  // For `count` output pixels starting at `first`, when an axis of `from` pixels is resized to
  // `to`.
  Taps(int64_t from, int64_t to, bool nearest, int64_t first, int64_t count);

  struct Run {
    int64_t first;
    int64_t count;
    size_t weights;  // Index of the run's first weight.
  };

  const std::vector<Run>& runs() const { return runs_; }
  const float* weights(const Run& run) const { return &weights_[run.weights]; }
  // The range of source pixels that the runs cover.
  int64_t begin() const { return runs_.front().first; }
  int64_t end() const { return runs_.back().first + runs_.back().count; }

 private:
  std::vector<Run> runs_;
  std::vector<float> weights_;
};

// Computes one box of a resized image. A pixel's value does not depend on the choice of box.
class Resampling {
 public:
  // No size may be 0.
  Resampling(const ImageSizes& from, const ImageSizes& to, bool nearest, const ImageBox& box);

  // The source pixels that run() reads.
  ImageBox source() const;
  // `part` holds the source, and `result` has the box's sizes. Both are UINT8, or both FLOAT32.
  void run(KernelHost& host, const ImagePart& part, Tensor& result) const;

 private:
  Taps rows_, columns_;
};

}  // namespace sluice
