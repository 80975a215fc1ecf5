// Per-channel work on channels-last floats. Several pixels make one row, so that a loop over a row
// runs in whole vectors however few the channels are.
#pragma once

#include <numeric>
#include <span>
#include <vector>

#include "kernels/nn/statistics.h"

namespace sluice::dense {

class WideRows {
 public:
  // `channels` must be at least 1.
  WideRows(int64_t pixels, int64_t channels)
      : count_(pixels * channels), channels_(channels), width_(channels) {
    constexpr int64_t kRow = 512, kVector = 16;
    if (channels < kRow) width_ *= round_up(kRow / channels, kVector / std::gcd(channels, kVector));
  }

  int64_t width() const { return width_; }

  // Repeats one value per channel across a whole row.
  std::vector<float> repeated(const float* each) const {
    std::vector<float> row(width_);
    for (int64_t at = 0; at < width_; at += channels_) std::copy_n(each, channels_, &row[at]);
    return row;
  }

  // Calls row(first element, count) for every row, and then finish() while they are in the cache.
  void for_each(KernelHost& host, FunctionRef<void(int64_t, int64_t)> row, Finish finish) const;

  struct Row {
    int64_t first, count;
    float *a, *b;  // Accumulators for the two sums, one row each.
    float* room;   // The requested scratch rows, aligned for vectors.
  };
  // The two sums for each channel. Pieces have sums of their own, which are added in order.
  ChannelSums sum(KernelHost& host, FunctionRef<void(const Row&)> add, int64_t room = 0) const;

 private:
  int64_t count_, channels_, width_;
};

// The sum of each channel of images, as the gradient of a bias.
void sum_pixels(KernelHost& host, const Tensor& images, float* sums);

}  // namespace sluice::dense
