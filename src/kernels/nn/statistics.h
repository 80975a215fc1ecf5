// Means and variances along an axis, and their gradients: the arithmetic of both normalizations.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/nn/common.h"
#include "kernels/nn/tiled.h"

namespace sluice::dense {

// Both norms view a tensor as [outer, channels, inner] and work channel by channel. A layer norm's
// statistics are those of [1, rows, width], and its weights are those of [rows, width, 1].
struct Channels {
  int64_t outer, count, inner;

  double each() const { return static_cast<double>(outer) * static_cast<double>(inner); }
};

// Two or four sums for each channel.
struct ChannelSums {
  ChannelSums(int64_t channels, int sums)
      : a(channels), b(channels), c(sums > 2 ? channels : 0), d(c) {}
  std::vector<double> a, b, c, d;
};

template <class T>
struct Terms {
  T a, b, c = 0, d = 0;
};

// Calls body(index, outer, channel) for every element.
template <class T, class Body>
void for_each_in_channels(
    KernelHost& host, const Channels& view, const Body& body,
    Finish finish = [](const Stretches&) {}) {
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
               finish({begin * width, (end - begin) * width});
             });
}

// Adds kRows rows, `gap` apart, to the sums. With so few rows, adding them in T first loses no
// accuracy that matters.
template <class T, int kSums, int kRows, class Body>
void add_to_columns(const Body& terms, int64_t first, int64_t gap, int64_t width,
                    ChannelSums& sums) {
  double *as = sums.a.data(), *bs = sums.b.data(), *cs = sums.c.data(), *ds = sums.d.data();
#pragma omp simd
  for (int64_t i = 0; i < width; ++i) {
    T a = 0, b = 0, c = 0, d = 0;
#pragma GCC unroll 4
    for (int k = 0; k < kRows; ++k) {
      const int64_t row = first + k * gap, at = row * width + i;
      a += terms(at, row, i).a;
      b += terms(at, row, i).b;
      c += terms(at, row, i).c;
      d += terms(at, row, i).d;
    }
    as[i] += a;
    bs[i] += b;
    if constexpr (kSums > 2) {
      cs[i] += c;
      ds[i] += d;
    }
  }
}

// Where channels are innermost, each piece sums some rows, and the pieces are added in order.
template <class T, int kSums, class Body>
ChannelSums sum_columns(KernelHost& host, int64_t rows, int64_t width, const Body& terms) {
  constexpr int kRows = std::same_as<T, float> ? 4 : 1;
  const int64_t pieces = std::clamp<int64_t>(rows * width >> 15, 1, std::min<int64_t>(rows, 16));
  std::vector<ChannelSums> parts(pieces, ChannelSums(0, kSums));
  run_pieces(host, pieces, static_cast<double>(rows * width) / static_cast<double>(pieces),
             [&](int64_t piece, Workspace&) {
               // Allocated here, so that two workers' sums are unlikely to share a cache line.
               ChannelSums sums(width, kSums);
               with_vectors<T>([=, &sums] {
                 // Rows are taken from far apart, so that each part of memory is read in order.
                 const int64_t first = rows * piece / pieces, end = rows * (piece + 1) / pieces;
                 const int64_t gap = (end - first) / kRows;
                 for (int64_t row = first; row < first + gap; ++row) {
                   add_to_columns<T, kSums, kRows>(terms, row, gap, width, sums);
                 }
                 for (int64_t row = first + gap * kRows; row < end; ++row) {
                   add_to_columns<T, kSums, 1>(terms, row, 0, width, sums);
                 }
               });
               parts[piece] = std::move(sums);
             });
  for (int64_t piece = 1; piece < pieces; ++piece) {
    for (const auto sum : {&ChannelSums::a, &ChannelSums::b, &ChannelSums::c, &ChannelSums::d}) {
      add_rows((parts[piece].*sum).data(), 1, std::ssize(parts[0].*sum), (parts[0].*sum).data());
    }
  }
  return std::move(parts[0]);
}

// Sums terms(index, outer, channel) over each channel.
template <class T, int kSums = 2, class Body>
ChannelSums sum_channels(KernelHost& host, const Channels& view, const Body& terms) {
  if (view.count == 0 || view.each() == 0) return {view.count, kSums};
  if (view.inner == 1) return sum_columns<T, kSums>(host, view.outer, view.count, terms);
  ChannelSums sums(view.count, kSums);
  run_ranges(host, view.count, view.each(), [&](int64_t begin, int64_t end) {
    with_vectors<T>([=, &sums] {
      for (int64_t channel = begin; channel < end; ++channel) {
        double a = 0, b = 0, c = 0, d = 0;
        for (int64_t outer = 0; outer < view.outer; ++outer) {
          const int64_t first = (outer * view.count + channel) * view.inner;
#pragma omp simd reduction(+ : a, b, c, d)
          for (int64_t i = 0; i < view.inner; ++i) {
            a += terms(first + i, outer, channel).a;
            b += terms(first + i, outer, channel).b;
            if constexpr (kSums > 2) {
              c += terms(first + i, outer, channel).c;
              d += terms(first + i, outer, channel).d;
            }
          }
        }
        sums.a[channel] = a;
        sums.b[channel] = b;
        if constexpr (kSums > 2) {
          sums.c[channel] = c;
          sums.d[channel] = d;
        }
      }
    });
  });
  return sums;
}

template <class T>
struct Statistics {
  // Computes the statistics of each channel of x.
  Statistics(KernelHost& host, const Channels& view, const T* x, double epsilon) {
    guess_means(view, x);
    settle(view,
           sum_channels<T>(host, view,
                           [x, from = mean.data()](int64_t i, int64_t, int64_t channel) {
                             const T distance = x[i] - from[channel];
                             return Terms<T>{distance, distance * distance};
                           }),
           epsilon);
  }
  // `measure` sums the distances from a guess at each mean, and their squares.
  Statistics(const Channels& view, const T* x, double epsilon,
             FunctionRef<ChannelSums(const T* guess)> measure) {
    guess_means(view, x);
    settle(view, measure(mean.data()), epsilon);
  }
  // The same pass over memory also gives what sum_gradients() would for g.
  Statistics(KernelHost& host, const Channels& view, const T* x, double epsilon, const T* g,
             ChannelSums& gradients) {
    guess_means(view, x);
    const ChannelSums sums = sum_channels<T, 4>(
        host, view, [x, g, from = mean.data()](int64_t i, int64_t, int64_t channel) {
          const T distance = x[i] - from[channel];
          return Terms<T>{distance, distance * distance, g[i], g[i] * distance};
        });
    settle(view, sums, epsilon);
    for (int64_t i = 0; i < view.count; ++i) {
      gradients.a[i] = sums.c[i];
      gradients.b[i] = (sums.d[i] - sums.a[i] / view.each() * sums.c[i]) * factor[i];
    }
  }
  Statistics(std::span<const T> means, std::span<const T> variances, double epsilon)
      : mean(means.begin(), means.end()), variance(variances.begin(), variances.end()) {
    invert(epsilon);
  }

  // Returns the normalized x, as a function of an element's index and channel.
  auto normalized(const T* x) const {
    return [x, mean = mean.data(), factor = factor.data()](int64_t i, int64_t channel) {
      return (x[i] - mean[channel]) * factor[channel];
    };
  }

  std::vector<T> mean, variance, factor;

 private:
  // Measuring from near the mean avoids cancellation. The median of three elements is exact for a
  // constant channel, and is not led astray by one odd element, such as an image's corner.
  void guess_means(const Channels& view, const T* x) {
    if (view.each() == 0) fail("there is nothing to take the mean of");
    if (view.count == 0) return;
    const auto offset = [&](int64_t sevenths) {
      const int64_t k = view.outer * view.inner * sevenths / 7;
      return k / view.inner * view.count * view.inner + k % view.inner;
    };
    const T *first = x + offset(1), *second = x + offset(3), *third = x + offset(6);
    mean.resize(view.count);
    for (int64_t i = 0, at = 0; i < view.count; ++i, at += view.inner) {
      const T low = std::min(first[at], second[at]), high = std::max(first[at], second[at]);
      mean[i] = std::max(low, std::min(high, third[at]));
    }
  }

  // Finishes the statistics from the sums of the distances from the guess, and of their squares.
  void settle(const Channels& view, const ChannelSums& sums, double epsilon) {
    variance.resize(view.count);
    for (int64_t i = 0; i < view.count; ++i) {
      const double shift = sums.a[i] / view.each();
      mean[i] += shift;
      variance[i] = std::max(sums.b[i] / view.each() - shift * shift, 0.0);
    }
    invert(epsilon);
  }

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
                           return Terms<T>{g[i], g[i] * unit(i, channel)};
                         });
}

// Writes the gradient of x. `g` times `scale` (null for 1) is the gradient of the normalized x.
// `sums` is null if the statistics did not come from x. `out` may be `g` or `x`.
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
