// Convolution by its definition, for FLOAT64, which oneDNN lacks.
#include <algorithm>

#include "kernels/nn/conv_method.h"

namespace sluice::dense {
namespace {

// Calls term(x, w, y) with the three indices of every product.
template <class Term>
void for_each_product(const ConvSize& size, const Term& term) {
  const int64_t channels = size.in.channels / size.groups, filters = size.filters() / size.groups;
  const int64_t pixels = size.out.height * size.out.width, taps = size.taps();
  for (int64_t pixel = 0; pixel < size.out.count * pixels; ++pixel) {
    const int64_t window =
        pixel / pixels * size.in.image_size() +
        size.window_offset(pixel % pixels / size.out.width, pixel % size.out.width);
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t x = window + size.tap_offset(tap);
      for (int64_t filter = 0; filter < size.filters(); ++filter) {
        const int64_t first = x + filter / filters * channels;
        for (int64_t c = 0; c < channels; ++c) {
          term(first + c, (filter * channels + c) * taps + tap, pixel * size.filters() + filter);
        }
      }
    }
  }
}

class LoopConv final : public ConvForward<double>, public ConvBackward<double> {
 public:
  LoopConv(const ConvSize& size, const double* weights) : size_(size), weights_(weights) {}

  void run(const double* x, double* y, Workspace& /*workspace*/) const override {
    std::fill_n(y, size_.out.count * size_.out.image_size(), 0);
    for_each_product(size_, [&](int64_t i, int64_t w, int64_t j) { y[j] += x[i] * weights_[w]; });
  }

  int64_t sums_size() const override { return size_.filters() * size_.filter_size(); }
  void run(const Call& call, Workspace& /*workspace*/) const override {
    if (call.dx != nullptr) std::fill_n(call.dx, size_.in.count * size_.in.image_size(), 0);
    for_each_product(size_, [&](int64_t i, int64_t w, int64_t j) {
      call.sums[w] += call.grad[j] * call.x[i];
      if (call.dx != nullptr) call.dx[i] += call.grad[j] * weights_[w];
    });
  }
  void unpack(const double* sums, double* dw, Workspace& /*workspace*/) const override {
    std::copy_n(sums, sums_size(), dw);
  }

 private:
  ConvSize size_;
  const double* weights_;
};

}  // namespace

std::unique_ptr<ConvForward<double>> loop_forward(const ConvSize& size, const double* weights) {
  return std::make_unique<LoopConv>(size, weights);
}

std::unique_ptr<ConvBackward<double>> loop_backward(const ConvSize& size, const double* weights) {
  return std::make_unique<LoopConv>(size, weights);
}

}  // namespace sluice::dense
