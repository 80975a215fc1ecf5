// Images at another size.
#pragma once

#include <vector>

#include "kernels/context.h"
#include "kernels/files/image_sizes.h"

namespace sluice {

// Along one axis: the run of old pixels that makes each of some new ones. The filter is a triangle
// that widens when shrinking, so that every old pixel counts.
class Taps {
 public:
  // For `count` new pixels from `first`, of `to` in all.
  Taps(int64_t from, int64_t to, bool nearest, int64_t first, int64_t count);

  struct Run {
    int64_t first;
    int64_t count;
    size_t weights;  // Where its own start.
  };

  const std::vector<Run>& runs() const { return runs_; }
  const float* weights(const Run& run) const { return &weights_[run.weights]; }
  // In 65,536ths. Those of a run add up to just under 1.
  const uint16_t* fixed_weights(const Run& run) const { return &fixed_weights_[run.weights]; }
  // The old pixels that any run has.
  int64_t begin() const { return runs_.front().first; }
  int64_t end() const { return runs_.back().first + runs_.back().count; }

 private:
  std::vector<Run> runs_;
  std::vector<float> weights_;
  std::vector<uint16_t> fixed_weights_;
};

// Makes one box of a resized image. Its pixels do not depend on which box that is.
class Resampling {
 public:
  // No size is 0.
  Resampling(const ImageSizes& from, const ImageSizes& to, bool nearest, const ImageBox& box);

  // The old pixels that it reads.
  ImageBox source() const;
  // `part` holds the source, and `result` has the box's sizes. Both are UINT8, or both FLOAT32.
  void run(KernelHost& host, const ImagePart& part, Tensor& result) const;

 private:
  Taps rows_, columns_;
  bool suits_fixed_point_;
};

}  // namespace sluice
