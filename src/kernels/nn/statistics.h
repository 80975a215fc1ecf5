// Means and variances along an axis, and their gradients: the arithmetic of both normalizations.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/nn/common.h"

namespace sluice::dense {

// Both norms view a tensor as [outer, channels, inner] and work channel by channel. A layer norm's
// statistics are those of [1, rows, width], and its weights are those of [rows, width, 1].
struct Channels {
  int64_t outer, count, inner;

  double each() const { return static_cast<double>(outer) * static_cast<double>(inner); }
};

// Two sums for each channel.
struct ChannelSums {
  explicit ChannelSums(int64_t channels) : a(channels), b(channels) {}
  std::vector<double> a, b;
};

struct Terms {
  double a, b;
};

// Calls body(index, outer, channel) for every element.
template <class T, class Body>
void for_each_in_channels(KernelHost& host, const Channels& view, const Body& body) {
  if (view.count == 0 || view.inner == 0) return;
  const bool flat = view.inner == 1;
  const int64_t width = flat ? view.count : view.inner, channels = view.count;
  run_ranges(host, flat ? view.outer : view.outer * channels, static_cast<double>(width),
             [&](int64_t begin, int64_t end) {
               with_vectors<T>([=] {
                 for (int64_t row = begin; row < end; ++row) {
                   if (flat) {
#pragma omp simd
                     for (int64_t i = 0; i < width; ++i) body(row * width + i, row, i);
                   } else {
                     const int64_t outer = row / channels, channel = row % channels;
#pragma omp simd
                     for (int64_t i = 0; i < width; ++i) body(row * width + i, outer, channel);
                   }
                 }
               });
             });
}

// Where channels are innermost, each piece sums some rows, and the pieces are added in order.
template <class T, class Body>
ChannelSums sum_columns(KernelHost& host, int64_t rows, int64_t width, const Body& terms) {
  const int64_t pieces = std::clamp<int64_t>(rows * width >> 15, 1, std::min<int64_t>(rows, 16));
  std::vector<ChannelSums> parts(pieces, ChannelSums(width));
  run_pieces(host, pieces, static_cast<double>(rows * width) / static_cast<double>(pieces),
             [&](int64_t piece, Workspace&) {
               with_vectors<T>([=, a = parts[piece].a.data(), b = parts[piece].b.data()] {
                 for (int64_t row = rows * piece / pieces; row < rows * (piece + 1) / pieces;
                      ++row) {
#pragma omp simd
                   for (int64_t i = 0; i < width; ++i) {
                     a[i] += terms(row * width + i, row, i).a;
                     b[i] += terms(row * width + i, row, i).b;
                   }
                 }
               });
             });
  for (int64_t piece = 1; piece < pieces; ++piece) {
    add_rows(parts[piece].a.data(), 1, width, parts[0].a.data());
    add_rows(parts[piece].b.data(), 1, width, parts[0].b.data());
  }
  return std::move(parts[0]);
}

// Sums terms(index, outer, channel) over each channel.
template <class T, class Body>
ChannelSums sum_channels(KernelHost& host, const Channels& view, const Body& terms) {
  if (view.count == 0 || view.each() == 0) return ChannelSums(view.count);
  if (view.inner == 1) return sum_columns<T>(host, view.outer, view.count, terms);
  ChannelSums sums(view.count);
  run_ranges(host, view.count, view.each(), [&](int64_t begin, int64_t end) {
    with_vectors<T>([=, &sums] {
      for (int64_t channel = begin; channel < end; ++channel) {
        double a = 0, b = 0;
        for (int64_t outer = 0; outer < view.outer; ++outer) {
          const int64_t first = (outer * view.count + channel) * view.inner;
#pragma omp simd reduction(+ : a, b)
          for (int64_t i = 0; i < view.inner; ++i) {
            a += terms(first + i, outer, channel).a;
            b += terms(first + i, outer, channel).b;
          }
        }
        sums.a[channel] = a;
        sums.b[channel] = b;
      }
    });
  });
  return sums;
}

template <class T>
struct Statistics {
  // Of each channel of x. Measuring from a channel's first element avoids cancellation.
  Statistics(KernelHost& host, const Channels& view, const T* x, double epsilon)
      : mean(view.count), variance(view.count) {
    if (view.each() == 0) fail("there is nothing to take the mean of");
    for (int64_t i = 0; i < view.count; ++i) mean[i] = x[i * view.inner];
    const ChannelSums sums =
        sum_channels<T>(host, view, [x, from = mean.data()](int64_t i, int64_t, int64_t channel) {
          const double distance = static_cast<double>(x[i]) - from[channel];
          return Terms{distance, distance * distance};
        });
    for (int64_t i = 0; i < view.count; ++i) {
      const double shift = sums.a[i] / view.each();
      mean[i] += shift;
      variance[i] = std::max(sums.b[i] / view.each() - shift * shift, 0.0);
    }
    invert(epsilon);
  }
  Statistics(std::span<const T> means, std::span<const T> variances, double epsilon)
      : mean(means.begin(), means.end()), variance(variances.begin(), variances.end()) {
    invert(epsilon);
  }

  // As a function of an element's index and channel.
  auto normalized(const T* x) const {
    return [x, mean = mean.data(), factor = factor.data()](int64_t i, int64_t channel) {
      return (x[i] - mean[channel]) * factor[channel];
    };
  }

  std::vector<T> mean, variance, factor;

 private:
  void invert(double epsilon) {
    factor.reserve(variance.size());
    for (const T value : variance) factor.push_back(1 / std::sqrt(value + epsilon));
  }
};

template <class T>
Tensor tabulate(KernelContext& c, const Shape& shape, FunctionRef<double(int64_t)> value) {
  Tensor tensor = c.allocate(kDTypeOf<T>, shape);
  T* out = writable_elements<T>(tensor);
  for (int64_t i = 0, count = tensor.count(); i < count; ++i) out[i] = value(i);
  return tensor;
}

// Sums of g and of g times the normalized x, for each channel.
template <class T>
ChannelSums sum_gradients(KernelHost& host, const Channels& view, const T* g, const T* x,
                          const Statistics<T>& stats) {
  return sum_channels<T>(host, view,
                         [g, unit = stats.normalized(x)](int64_t i, int64_t, int64_t channel) {
                           return Terms{g[i], g[i] * unit(i, channel)};
                         });
}

// From g, the gradient of the normalized x before `scale` (null for none), writes that of x.
// `sums` is null if the statistics did not come from x. `out` may be `g`.
template <class T>
void unnormalize(KernelHost& host, const Channels& view, const T* g, const T* x,
                 const Statistics<T>& stats, const ChannelSums* sums, const T* scale, T* out) {
  std::vector<T> gains(stats.factor), shifts(view.count), slopes(view.count);
  for (int64_t i = 0; i < view.count; ++i) {
    if (scale != nullptr) gains[i] *= scale[i];
    if (sums == nullptr) continue;
    shifts[i] = sums->a[i] / view.each();
    slopes[i] = sums->b[i] / view.each();
  }
  const T *gain = gains.data(), *shift = shifts.data(), *slope = slopes.data();
  for_each_in_channels<T>(host, view,
                          [=, unit = stats.normalized(x)](int64_t i, int64_t, int64_t k) {
                            out[i] = gain[k] * (g[i] - shift[k] - slope[k] * unit(i, k));
                          });
}

}  // namespace sluice::dense
