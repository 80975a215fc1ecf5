#include "kernels/nn/wide_rows.h"

#include "kernels/nn/scratch.h"

namespace sluice::dense {
namespace {

struct RowTerms {
  ScratchFloats floats;
};

}  // namespace

void WideRows::for_each(KernelHost& host, FunctionRef<void(int64_t, int64_t)> row,
                        Finish finish) const {
  const int64_t batch = std::max<int64_t>(2048 / width_, 1) * width_;
  run_ranges(host, ceil_div(count_, batch), static_cast<double>(batch),
             [&](int64_t begin, int64_t end) {
               for (int64_t first = begin * batch; first < end * batch; first += batch) {
                 const int64_t stop = std::min(first + batch, count_);
                 for (int64_t at = first; at < stop; at += width_) {
                   row(at, std::min(width_, stop - at));
                 }
                 finish({first, stop - first});
               }
             });
}

ChannelSums WideRows::sum(KernelHost& host, FunctionRef<void(const Row&)> add, int64_t room) const {
  // Adding this many rows as floats first loses little accuracy.
  constexpr int64_t kRowsAsFloats = 64;
  const int64_t rows = ceil_div(count_, width_);
  const int64_t pieces = std::clamp<int64_t>(std::min(count_ >> 15, rows), 1, 16);
  std::vector<ChannelSums> parts(pieces, ChannelSums(0, 2));
  const auto piece = [&](int64_t index, Workspace& workspace) {
    ChannelSums sums(channels_, 2);
    const int64_t stride = round_up(width_, 16);
    float* const a = workspace.get<RowTerms>().floats.take((2 + room) * stride);
    float* const b = a + stride;
    const int64_t end = rows * (index + 1) / pieces;
    for (int64_t row = rows * index / pieces; row < end;) {
      std::fill_n(a, 2 * stride, 0);
      for (const int64_t stop = std::min(row + kRowsAsFloats, end); row < stop; ++row) {
        add({row * width_, std::min(width_, count_ - row * width_), a, b, b + stride});
      }
      with_vectors<float>([=, this, as = sums.a.data(), bs = sums.b.data()] {
        for (int64_t at = 0, channels = channels_; at < width_; at += channels) {
#pragma omp simd
          for (int64_t i = 0; i < channels; ++i) {
            as[i] += a[at + i];
            bs[i] += b[at + i];
          }
        }
      });
    }
    parts[index] = std::move(sums);
  };
  run_pieces(host, pieces, static_cast<double>(count_) / static_cast<double>(pieces), piece);
  for (int64_t i = 1; i < pieces; ++i) {
    add_rows(parts[i].a.data(), 1, channels_, parts[0].a.data());
    add_rows(parts[i].b.data(), 1, channels_, parts[0].b.data());
  }
  return std::move(parts[0]);
}

void sum_pixels(KernelHost& host, const Tensor& images, float* sums) {
  const int64_t channels = images.shape()[3];
  const ChannelSums all =
      WideRows(images.count() / channels, channels).sum(host, [&](const WideRows::Row& row) {
        add_rows(elements<float>(images) + row.first, 1, row.count, row.a);
      });
  std::ranges::copy(all.a, sums);
}

}  // namespace sluice::dense
