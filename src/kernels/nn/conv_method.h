// The ways to compute a convolution. Each works on the calling thread, on a few channels-last
// images that are padded already, so none of them checks a bound. All threads share one method
// object.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "kernels/context.h"
#include "kernels/nn/window.h"

namespace sluice::dense {

// One call's work. The weights are [filters, in.channels / groups, down.taps, across.taps].
struct ConvSize {
  int64_t filters() const { return out.channels; }
  int64_t taps() const { return down.taps * across.taps; }
  int64_t filter_size() const { return in.channels / groups * taps(); }
  // In one image: where the window of an output pixel starts, and how far from there a tap is.
  int64_t window_offset(int64_t y, int64_t x) const {
    return (y * down.stride * in.width + x * across.stride) * in.channels;
  }
  int64_t tap_offset(int64_t tap) const {
    return (tap / across.taps * down.dilation * in.width + tap % across.taps * across.dilation) *
           in.channels;
  }
  // The window offsets of every `step`th output pixel in each direction, row by row.
  std::vector<int64_t> window_offsets(int64_t images, int64_t step) const {
    std::vector<int64_t> offsets(images * (out.height / step) * (out.width / step));
    int64_t* next = offsets.data();
    for (int64_t image = 0; image < images; ++image) {
      for (int64_t y = 0; y + step <= out.height; y += step) {
        const int64_t row = image * in.image_size() + window_offset(y, 0),
                      gap = window_offset(0, step);
        for (int64_t x = 0, count = out.width / step; x < count; ++x) *next++ = row + x * gap;
      }
    }
    return offsets;
  }

  Images in;
  Images out;
  Slide down;
  Slide across;
  int64_t groups;
};

// The corner of a pooled 2 x 2 square that receives the gradient is numbered 0 to 3, row by row.
// kNoCorner means that none does.
inline constexpr int kNoCorner = 4;

template <class T>
class ConvForward {
 public:
  virtual ~ConvForward() = default;
  // Whether it adds the bias itself.
  virtual bool finishes() const { return false; }
  virtual bool activates() const { return false; }
  virtual void run(const T* x, T* y, Workspace& workspace) const = 0;
};

template <class T>
class ConvBackward {
 public:
  struct Call {
    const T* x;
    const T* grad;
    const int32_t* corners;
    T* dx;    // Overwritten. Null unless it was asked for.
    T* sums;  // Accumulates the weights' gradient, in the method's own layout.
  };

  virtual ~ConvBackward() = default;
  // Whether `grad` is that of the pooled result, with `corners`, rather than that of y.
  virtual bool takes_pooled() const { return false; }
  virtual int64_t sums_size() const = 0;
  virtual void run(const Call& call, Workspace& workspace) const = 0;
  virtual void unpack(const T* sums, T* dw, Workspace& workspace) const = 0;
};

// Plain loops, for FLOAT64. They keep a pointer to `weights`, whereas the other methods make a
// copy.
std::unique_ptr<ConvForward<double>> loop_forward(const ConvSize& size, const double* weights);
std::unique_ptr<ConvBackward<double>> loop_backward(const ConvSize& size, const double* weights);

std::unique_ptr<ConvForward<float>> onednn_forward(KernelHost& host, const ConvSize& size,
                                                   const Tensor& weights);
std::unique_ptr<ConvBackward<float>> onednn_backward(KernelHost& host, const ConvSize& size,
                                                     const Tensor& weights, bool with_dx,
                                                     bool with_dw);

// The methods below return null for sizes at which they would not beat oneDNN. This one is for
// pointwise and narrow layers, as in mobile networks. It keeps a pointer to `bias`.
std::unique_ptr<ConvForward<float>> tiled_forward(KernelHost& host, const ConvSize& size,
                                                  const Tensor& weights, const float* bias,
                                                  bool relu);
// For too few filters to fill a vector, but enough channels. Keeps a pointer to `bias`.
bool has_few_filters(int64_t channels, int64_t filters, int64_t groups);
std::unique_ptr<ConvForward<float>> few_filters_forward(const ConvSize& size, const float* weights,
                                                        const float* bias);
std::unique_ptr<ConvBackward<float>> few_filters_backward(const ConvSize& size,
                                                          const float* weights);
// For 3 x 3 windows with a stride of 1.
std::unique_ptr<ConvForward<float>> winograd_forward(KernelHost& host, const ConvSize& size,
                                                     const Tensor& weights);
// For a convolution followed by 2 x 2 max pooling, which leaves at least three quarters of y
// without a gradient.
std::unique_ptr<ConvBackward<float>> sparse_backward(KernelHost& host, const ConvSize& size,
                                                     const float* weights);

// A thread's reusable buffer, with indeterminate contents. `Purpose` tells the buffers apart.
template <class Purpose, class T>
T* scratch(Workspace& workspace, int64_t count) {
  struct Held {
    Tensor tensor;
  };
  // A small tensor is not aligned to a cache line.
  constexpr int64_t kLeast = 1024;
  Tensor& tensor = workspace.get<Held>().tensor;
  if (!tensor.has_value() || tensor.count() < count) {
    tensor = uninitialized(kDTypeOf<T>, {std::max(count, kLeast)});
  }
  return writable_elements<T>(tensor);
}

}  // namespace sluice::dense
