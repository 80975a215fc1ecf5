// Convolutions as matrix products. The windows of some pixels are the rows of a matrix, which is
// made a slice of columns at a time so that it stays in the cache. A pointwise convolution's x is
// that matrix already.
#include <vector>

#include "kernels/nn/conv_plan.h"
#include "kernels/nn/product.h"
#include "kernels/nn/product_loops.h"
#include "kernels/nn/register_tile.h"
#include "kernels/nn/vector_math.h"
#include "kernels/nn/wide_rows.h"
#include "tensor/constant.h"

namespace sluice::dense {
namespace {

// Columns of the matrix that lie side by side in a row of x.
struct WindowRun {
  int64_t column, length;
  int64_t down;    // In rows of x, from the window's corner.
  int64_t across;  // In elements.
};

struct WindowSlice {
  int64_t first, columns;
  std::vector<WindowRun> runs;
};

struct PixelRange {
  int64_t first, count;
};

// Copies windows from x to the matrix, or adds them from the matrix to x.
template <bool kGathers>
struct WindowMove {
  template <int kLanes>
  [[gnu::always_inline]] void run() const {
    const auto& [down, across] = conv.slides;
    const Images in = conv.x, out = conv.y;
    const int64_t row_size = in.width * in.channels;
    int64_t image = pixels.first / out.width / out.height;
    int64_t row = pixels.first / out.width % out.height, column = pixels.first % out.width;
    for (int64_t pixel = 0; pixel < pixels.count; ++pixel) {
      const int64_t top = row * down.stride - down.pad_before;
      const int64_t left = (column * across.stride - across.pad_before) * in.channels;
      for (const WindowRun& part : slice.runs) {
        const int64_t own = pixel * slice.columns + part.column;
        const int64_t y = top + part.down, start = left + part.across;
        const int64_t begin = std::max<int64_t>(-start, 0);
        const int64_t end = y < 0 || y >= in.height ? 0 : std::min(part.length, row_size - start);
        if (kGathers && end - begin < part.length) clear<kLanes>(to + own, part.length);
        if (begin >= end) continue;
        const int64_t in_x = (image * in.height + y) * row_size + start + begin;
        move<kLanes>(from + (kGathers ? in_x : own + begin), to + (kGathers ? own + begin : in_x),
                     end - begin);
      }
      if (++column < out.width) continue;
      column = 0;
      if (++row < out.height) continue;
      row = 0;
      ++image;
    }
  }

  template <int kLanes>
  [[gnu::always_inline]] static void clear(float* target, int64_t count) {
    const typename Lanes<kLanes>::Vector zero{};
    for (int64_t i = 0; i < count; i += kLanes) Lanes<kLanes>::store(target + i, zero, count - i);
  }

  template <int kLanes>
  [[gnu::always_inline]] static void move(const float* source, float* target, int64_t count) {
    for (int64_t i = 0; i < count; i += kLanes) {
      typename Lanes<kLanes>::Vector value, before{};
      Lanes<kLanes>::load(value, source + i, count - i);
      if constexpr (!kGathers) {
        Lanes<kLanes>::load(before, target + i, count - i);
        value += before;
      }
      Lanes<kLanes>::store(target + i, value, count - i);
    }
  }

  const Convolution& conv;
  const WindowSlice& slice;
  PixelRange pixels;
  const float* from;
  float* to;
};

// Transposes each of `count` matrices.
void transpose_each(KernelHost& host, const float* from, int64_t count, int64_t rows,
                    int64_t columns, float* to) {
  run_ranges(host, count, static_cast<double>(rows * columns), [&](int64_t begin, int64_t end) {
    for (int64_t i = begin * rows * columns; i < end * rows * columns; i += rows * columns) {
      const Packing one{from + i, columns, rows, columns, to + i, rows};
      product_loops(false).transpose(&one);
    }
  });
}

class WindowMatrix {
 public:
  WindowMatrix(KernelHost& host, const Convolution& conv)
      : host_(host),
        conv_(conv),
        taps_(conv.slides[0].taps * conv.slides[1].taps),
        depth_(taps_ * conv.x.channels),
        filters_(conv.y.channels),
        pixels_(conv.y.count * conv.y.height * conv.y.width),
        rounds_(host.mixed_precision()) {
    const auto is_point = [](const Slide& s, int64_t size) {
      return s.taps == 1 && s.stride == 1 && s.pad_before == 0 && s.outputs == size;
    };
    is_x_ = is_point(conv.slides[0], conv.x.height) && is_point(conv.slides[1], conv.x.width);
    const int64_t each = round_up(ceil_div(depth_, ceil_div(depth_, kMostColumns)), 16);
    for (int64_t first = 0; first < depth_; first += each) {
      slices_.push_back(slice_of(first, std::min(each, depth_ - first)));
    }
    chunk_ = std::max<int64_t>(kChunkFloats / std::max(each, filters_) / 48, 4) * 48;
  }

  void forward(const float* x, const Tensor& w, const float* bias, float* y, Finish finish) const {
    const Tensor weights = by_taps(w);
    const int64_t chunks = ceil_div(pixels_, chunk_), each = ceil_div(pixels_, chunks);
    // With few pixels, the work is also split by filters.
    const int64_t width = chunks < kPieces / 2 ? std::min<int64_t>(filters_, 128) : filters_;
    const int64_t parts = ceil_div(filters_, width);
    run_pieces(
        host_, chunks * parts, work(each) / static_cast<double>(parts),
        [&](int64_t i, Workspace& workspace) {
          const FlushDenormals flush;
          const Tile own{i / parts * each, i % parts * width,
                         std::min(each, pixels_ - i / parts * each),
                         std::min(width, filters_ - i % parts * width)};
          if (own.rows <= 0) return;
          for (const WindowSlice& slice : slices_) {
            const Product<float> product{
                .size = {own.rows, own.columns, slice.columns},
                .a = windows(x, {own.row, own.rows}, slice, workspace),
                .b = {elements<float>(weights) + own.column * depth_ + slice.first, depth_, true},
                .out = y + own.row * filters_ + own.column,
                .out_stride = filters_,
                .add = slice.first > 0,
                .bias = slice.first > 0 ? nullptr : bias + own.column,
                .bfloat16 = rounds_};
            multiply(product, workspace);
          }
          finish(own.stretches(filters_));
        });
  }

  void forward_packed(const float* x, const Tensor& w, const float* bias, float* y,
                      Finish finish) const {
    Tensor turned;
    const float* panels = packed_panels(w, "panels by taps", depth_, filters_, [&] {
      turned = turn_taps(w);
      return Matrix<float>{elements<float>(turned), depth_, true};
    });
    const ProductLoops& loops = product_loops(false);
    const Tiling tiling({pixels_, filters_, depth_}, host_.workers());
    run_pieces(host_, tiling.count(), tiling.work(), [&](int64_t piece, Workspace& workspace) {
      const FlushDenormals flush;
      const Tile tile = tiling[piece];
      for_each_chunk({tile.row, tile.rows}, [&](PixelRange own) {
        for (const WindowSlice& slice : slices_) {
          const Product<float> product{
              .size = {own.count, tile.columns, slice.columns},
              .a = windows(x, own, slice, workspace),
              .out = y + own.first * filters_ + tile.column,
              .out_stride = filters_,
              .add = slice.first > 0,
              .bias = slice.first > 0 ? nullptr : bias + tile.column,
              .panels = panels + tile.column * depth_ + slice.first * loops.lanes * loops.vectors,
              .panel_depth = depth_};
          multiply(product, workspace, [&](const Tile& done) {
            if (&slice != &slices_.back()) return;
            finish(Tile{own.first + done.row, tile.column + done.column, done.rows, done.columns}
                       .stretches(filters_));
          });
        }
      });
    });
  }

  // Windows overlap, so each piece takes whole images.
  void input_gradient(const float* grad, const Tensor& w, float* dx) const {
    const Tensor weights = by_taps(w);
    const int64_t unit = is_x_ ? 1 : conv_.y.height * conv_.y.width, units = pixels_ / unit;
    const int64_t x_unit = is_x_ ? depth_ : conv_.x.image_size();
    const int64_t step = std::clamp<int64_t>(chunk_ / unit, 1, ceil_div(units, 2));
    run_pieces(
        host_, ceil_div(units, step), work(step * unit), [&](int64_t i, Workspace& workspace) {
          const FlushDenormals flush;
          const int64_t count = std::min(step, units - i * step), begin = i * step * unit;
          if (!is_x_) std::fill_n(dx + i * step * x_unit, count * x_unit, 0);
          for_each_chunk({begin, count * unit}, [&](PixelRange own) {
            for (const WindowSlice& slice : slices_) {
              float* out = is_x_
                               ? dx + own.first * depth_ + slice.first
                               : scratch<WindowMatrix, float>(workspace, own.count * slice.columns);
              multiply<float>({.size = {own.count, slice.columns, filters_},
                               .a = {grad + own.first * filters_, filters_},
                               .b = {elements<float>(weights) + slice.first, depth_},
                               .out = out,
                               .out_stride = is_x_ ? depth_ : slice.columns,
                               .bfloat16 = rounds_},
                              workspace);
              if (!is_x_)
                run_natively(WindowMove<false>{conv_, slice, own, out, dx}, lanes_for(16));
            }
          });
        });
  }

  // A piece has a slice and a share of the pixels. The shares' sums are added in order.
  void weight_gradient(const float* grad, const float* x, float* dw) const {
    const int64_t slices = std::ssize(slices_), size = depth_ * filters_;
    const int64_t most = std::min({ceil_div(kPieces, slices), pixels_ / 192, kMostSums / size});
    const int64_t shares = std::max<int64_t>(most, 1);
    // The product is fastest along the side that fills vectors best.
    const auto filled = [](int64_t columns) {
      return static_cast<double>(columns) /
             static_cast<double>(std::max<int64_t>(round_up(columns, 16), 32));
    };
    const bool turned = filled(filters_) > filled(slices_[0].columns);
    Tensor parts = uninitialized(DType::kFloat32, {shares + (turned ? 1 : 0), size}, host_.pool());
    float* const sums = writable_elements<float>(parts);
    const auto piece = [&](int64_t i, Workspace& workspace) {
      const FlushDenormals flush;
      const WindowSlice& slice = slices_[i % slices];
      const int64_t share = i / slices, begin = pixels_ * share / shares;
      for_each_chunk({begin, pixels_ * (share + 1) / shares - begin}, [&](PixelRange own) {
        const Matrix<float> inputs = windows(x, own, slice, workspace);
        const Matrix<float> g{grad + own.first * filters_, filters_};
        float* const out = sums + share * size;
        Product<float> product = turned ? Product<float>{{slice.columns, filters_, own.count},
                                                         inputs.t(),
                                                         g,
                                                         out + slice.first * filters_,
                                                         filters_}
                                        : Product<float>{{filters_, slice.columns, own.count},
                                                         g.t(),
                                                         inputs,
                                                         out + slice.first,
                                                         depth_};
        product.add = own.first > begin;
        product.bfloat16 = rounds_;
        multiply(product, workspace);
      });
    };
    run_pieces(host_, shares * slices, work(pixels_ / shares) / static_cast<double>(slices), piece);
    run_ranges(host_, size, static_cast<double>(shares), [&](int64_t begin, int64_t end) {
      for (int64_t i = 1; i < shares; ++i)
        add_rows(sums + i * size + begin, 1, end - begin, sums + begin);
    });
    float* const total = turned ? sums + shares * size : sums;
    if (turned) transpose_each(host_, sums, 1, depth_, filters_, total);
    taps_ == 1 ? static_cast<void>(std::copy_n(total, size, dw))
               : transpose_each(host_, total, filters_, taps_, conv_.x.channels, dw);
  }

 private:
  static constexpr int64_t kMostColumns = 384, kChunkFloats = 1 << 15;
  static constexpr int64_t kPieces = 16, kMostSums = 1 << 21;

  WindowSlice slice_of(int64_t first, int64_t columns) const {
    const auto& [down, across] = conv_.slides;
    const int64_t channels = conv_.x.channels;
    const int64_t joined = across.dilation == 1 ? across.taps * channels : channels;
    WindowSlice slice{first, columns, {}};
    for (int64_t at = first; at < first + columns; at += slice.runs.back().length) {
      const int64_t tap = at / channels;
      slice.runs.push_back({at - first, std::min(joined - at % joined, first + columns - at),
                            tap / across.taps * down.dilation,
                            tap % across.taps * across.dilation * channels + at % channels});
    }
    return slice;
  }

  double work(int64_t pixels) const {
    return static_cast<double>(pixels) * static_cast<double>(depth_ * filters_) / 16;
  }

  void for_each_chunk(PixelRange all, FunctionRef<void(PixelRange)> chunk) const {
    const int64_t each = ceil_div(all.count, ceil_div(all.count, chunk_));
    for (int64_t at = 0; at < all.count; at += each) {
      chunk({all.first + at, std::min(each, all.count - at)});
    }
  }

  Matrix<float> windows(const float* x, PixelRange pixels, const WindowSlice& slice,
                        Workspace& workspace) const {
    if (is_x_) return {x + pixels.first * depth_ + slice.first, depth_};
    float* matrix = scratch<WindowMatrix, float>(workspace, pixels.count * slice.columns);
    run_natively(WindowMove<true>{conv_, slice, pixels, x, matrix}, lanes_for(16));
    return {matrix, slice.columns};
  }

  // As [filter, tap, channel].
  Tensor turn_taps(const Tensor& w) const {
    if (taps_ == 1) return w;
    Tensor turned = uninitialized(DType::kFloat32, {w.count()}, host_.pool());
    transpose_each(host_, elements<float>(w), filters_, conv_.x.channels, taps_,
                   writable_elements<float>(turned));
    return turned;
  }

  Tensor by_taps(const Tensor& w) const {
    return taps_ == 1 ? w : prepared(w, "by taps", [&] { return turn_taps(w); });
  }

  KernelHost& host_;
  const Convolution& conv_;
  int64_t taps_, depth_, filters_, pixels_;
  bool rounds_;
  bool is_x_;
  int64_t chunk_;  // In pixels.
  std::vector<WindowSlice> slices_;
};

}  // namespace

bool suits_products(const Convolution& conv) {
  return conv.groups == 1 && conv.x.channels_last && conv.result.channels_last && conv.x.count > 0;
}

void convolve_by_products(KernelHost& host, const Convolution& conv, const float* x,
                          const Tensor& w, const float* bias, float* y, Finish finish) {
  const WindowMatrix matrix(host, conv);
  is_worth_packing(host, w) ? matrix.forward_packed(x, w, bias, y, finish)
                            : matrix.forward(x, w, bias, y, finish);
}

void backward_by_products(KernelHost& host, const Convolution& conv, const ConvOperands& in,
                          ConvGradients& out) {
  const WindowMatrix matrix(host, conv);
  const float* grad = elements<float>(in.grad);
  if (out.bias.has_value()) sum_pixels(host, in.grad, writable_elements<float>(out.bias));
  if (out.w.has_value()) {
    matrix.weight_gradient(grad, elements<float>(in.x), writable_elements<float>(out.w));
  }
  if (out.x.has_value()) matrix.input_gradient(grad, in.w, writable_elements<float>(out.x));
}

}  // namespace sluice::dense
