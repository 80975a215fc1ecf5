// Convolutions of 3 x 3 by Winograd's method: how the steps of winograd_tiles.h are shared out.
#include <vector>

#include "kernels/nn/conv_plan.h"
#include "kernels/nn/wide_rows.h"
#include "kernels/nn/winograd_tiles.h"

namespace sluice::dense {
namespace winograd {
namespace {

struct InputPoints;
struct FilterPoints;
struct ResultPoints;

template <class Purpose>
Points scratch_points(Workspace& workspace, int64_t floats, int points = kPoints) {
  const int64_t gap = Points::gap_for(floats);
  return {scratch<Purpose, float>(workspace, points * gap), gap};
}

int64_t common_lanes(const TileGrid& grid) {
  return lanes_for(std::min(grid.in.channels, grid.out.channels));
}

// Calls stretch(part) for the results of some tiles.
void for_each_stretch(const TileGrid& grid, TileRange tiles, Finish stretch) {
  const Images& y = grid.out;
  const int64_t row_size = y.width * y.channels;
  for (int64_t tile = tiles.first, end = tile + tiles.count; tile < end;) {
    const int64_t line = tile / grid.across, first = tile % grid.across;
    const int64_t count = std::min(grid.across - first, end - tile), row = line % grid.down * kSide;
    const int64_t start =
        (line / grid.down * y.height + row) * row_size + first * kSide * y.channels;
    const int64_t rows = std::min<int64_t>(kSide, y.height - row);
    const int64_t length = std::min(count * kSide, y.width - first * kSide) * y.channels;
    stretch(length == row_size ? Stretches{start, rows * length}
                               : Stretches{start, length, rows, row_size});
    tile += count;
  }
}

// The forward pass, or with `backward` the one that gives the gradient of x.
class Pass {
 public:
  Pass(KernelHost& host, const TileGrid& grid, const float* x, const Tensor& w, bool backward)
      : host_(host),
        grid_(grid),
        inputs_(grid.in.channels, common_lanes(grid)),
        filters_(grid.out.channels, inputs_.lanes),
        x_(x),
        packed_(pack_filters(host, w, filters_, backward)),
        backward_(backward),
        zeros_(grid.in.width * grid.in.channels) {}

  void run(const float* bias, float* y, Finish finish) const {
    constexpr int64_t kMostSharedWeights = 128 * 128;
    const bool has_few_weights = inputs_.channels * filters_.channels <= kMostSharedWeights;
    has_few_weights ? share_weights(bias, y, finish) : share_inputs(bias, y, finish);
  }

 private:
  int64_t depth() const { return inputs_.vectors * inputs_.lanes; }
  int64_t panel_floats() const { return filters_.widest() * filters_.lanes; }
  double work(int64_t tiles, int64_t vectors) const {
    return static_cast<double>(tiles * kPoints * depth()) * static_cast<double>(vectors);
  }

  void transform_tiles(TileRange tiles, int64_t capacity, Points to) const {
    transform_input(grid_, tiles, {inputs_, 0, inputs_.vectors}, x_, zeros_.data(), capacity, to);
  }
  void transform_row(const VectorRange& panel, int row, Points to) const {
    const float* taps = elements<float>(packed_) + panel.first * packed_.shape()[1];
    transform_filters(taps, inputs_, panel, backward_, row, to);
  }

  // The weights are transformed first. A few tiles at a time then pass through all steps within a
  // core's own cache.
  void share_weights(const float* bias, float* y, Finish finish) const {
    const int64_t gap = Points::gap_for(depth() * panel_floats());
    Tensor all = uninitialized(DType::kFloat32, {filters_.count, kPoints, gap}, host_.pool());
    const auto weights = [gap, data = writable_elements<float>(all)](int64_t panel, int64_t row) {
      return Points{data + (panel * kPoints + row * kSpan) * gap, gap};
    };
    run_ranges(host_, filters_.count * kSpan, static_cast<double>(gap * kSpan),
               [&](int64_t begin, int64_t end) {
                 const FlushDenormals flush;
                 for (int64_t i = begin; i < end; ++i) {
                   transform_row(VectorRange::panel(filters_, i / kSpan),
                                 static_cast<int>(i % kSpan), weights(i / kSpan, i % kSpan));
                 }
               });
    const int64_t blocks = ceil_div(grid_.count(), kTileStep),
                  pieces = std::min<int64_t>(blocks, 32);
    const auto piece = [&](int64_t index, Workspace& workspace) {
      const FlushDenormals flush;
      const Points input = scratch_points<InputPoints>(workspace, kTileStep * depth());
      const Points result = scratch_points<ResultPoints>(workspace, kTileStep * panel_floats());
      for (int64_t i = blocks * index / pieces; i < blocks * (index + 1) / pieces; ++i) {
        const TileRange tiles{i * kTileStep, std::min(kTileStep, grid_.count() - i * kTileStep)};
        transform_tiles(tiles, kTileStep, input);
        for (int64_t panel = 0; panel < filters_.count; ++panel) {
          const VectorRange own = VectorRange::panel(filters_, panel);
          multiply_points(kPoints, input, kTileStep, tiles.count, inputs_, weights(panel, 0), own,
                          result);
          transform_output(grid_, tiles, own, result, bias, y);
        }
        for_each_stretch(grid_, tiles, finish);
      }
    };
    run_pieces(host_, pieces, work(grid_.count() / pieces, filters_.vectors), piece);
  }

  // Transformed weights would be four times the size of many, and come from memory. So the inputs
  // are transformed first, and each piece makes the weights that it needs, six points at a time.
  void share_inputs(const float* bias, float* y, Finish finish) const {
    constexpr int64_t kMostTiles = 4 * kTileStep, kMostFloats = 1 << 21;
    const int64_t capacity =
        round_up(ceil_div(grid_.count(), ceil_div(grid_.count(), kMostTiles)), kTileStep);
    const int64_t blocks = ceil_div(grid_.count(), capacity);
    const int64_t gap = Points::gap_for(capacity * depth());
    const int64_t wave = std::clamp<int64_t>(kMostFloats / (kPoints * gap), 1, blocks);
    Tensor all = uninitialized(DType::kFloat32, {wave, kPoints, gap}, host_.pool());
    float* const shared = writable_elements<float>(all);
    for (int64_t block = 0; block < blocks; block += wave) {
      const int64_t count = std::min(wave, blocks - block);
      const auto tiles = [&](int64_t i) {
        const int64_t first = (block + i) * capacity;
        return TileRange{first, std::min(capacity, grid_.count() - first)};
      };
      run_pieces(host_, count * inputs_.count,
                 work(capacity, 1) / static_cast<double>(inputs_.count),
                 [&](int64_t i, Workspace&) {
                   const FlushDenormals flush;
                   const VectorRange own = VectorRange::panel(inputs_, i % inputs_.count);
                   float* to = shared + i / inputs_.count * kPoints * gap +
                               own.first * capacity * inputs_.lanes;
                   transform_input(grid_, tiles(i / inputs_.count), own, x_, zeros_.data(),
                                   capacity, {to, gap});
                 });
      run_pieces(host_, count * filters_.count, work(capacity, filters_.widest()),
                 [&](int64_t i, Workspace& workspace) {
                   multiply_panel({shared + i % count * kPoints * gap, gap}, capacity,
                                  tiles(i % count), i / count, bias, y, workspace);
                 });
      run_ranges(host_, count, static_cast<double>(capacity * kPoints * filters_.channels),
                 [&](int64_t begin, int64_t end) {
                   const FlushDenormals flush;
                   for (int64_t i = begin; i < end; ++i) for_each_stretch(grid_, tiles(i), finish);
                 });
    }
  }

  void multiply_panel(Points input, int64_t capacity, TileRange tiles, int64_t panel,
                      const float* bias, float* y, Workspace& workspace) const {
    const FlushDenormals flush;
    const VectorRange own = VectorRange::panel(filters_, panel);
    const Points weights = scratch_points<FilterPoints>(workspace, depth() * own.floats(), kSpan);
    const Points result = scratch_points<ResultPoints>(workspace, capacity * own.floats());
    for (int row = 0; row < kSpan; ++row) {
      transform_row(own, row, weights);
      multiply_points(kSpan, {input.at(row * kSpan), input.gap}, capacity, tiles.count, inputs_,
                      weights, own, {result.at(row * kSpan), result.gap});
    }
    transform_output(grid_, tiles, own, result, bias, y);
  }

  KernelHost& host_;
  TileGrid grid_;
  Panels inputs_, filters_;
  const float* x_;
  Tensor packed_;
  bool backward_;
  std::vector<float> zeros_;
};

// A piece has a panel of channels, a panel of filters and a share of the tiles. The shares' sums
// are added in order.
void weight_gradient(KernelHost& host, const TileGrid& grid, const float* x, const float* grad,
                     Tensor& dw) {
  constexpr int64_t kBlock = 32, kPieces = 16;
  const Panels inputs(grid.in.channels, common_lanes(grid));
  const Panels filters(grid.out.channels, inputs.lanes);
  const int64_t pairs = inputs.count * filters.count, each = inputs.channels * 9 * inputs.lanes;
  const int64_t shares =
      std::max<int64_t>(std::min(ceil_div(kPieces, pairs), grid.count() / (2 * kBlock)), 1);
  Tensor parts = uninitialized(DType::kFloat32, {shares, filters.vectors, each}, host.pool());
  float* const packed = writable_elements<float>(parts);
  const std::vector<float> zeros(
      std::max(grid.in.width * grid.in.channels, grid.out.width * grid.out.channels));
  const auto piece = [&](int64_t index, Workspace& workspace) {
    const FlushDenormals flush;
    const int64_t share = index / pairs, end = grid.count() * (share + 1) / shares;
    const VectorRange channels = VectorRange::panel(inputs, index % inputs.count);
    const VectorRange own = VectorRange::panel(filters, index % pairs / inputs.count);
    const Points input = scratch_points<InputPoints>(workspace, kBlock * channels.floats());
    const Points gradient = scratch_points<ResultPoints>(workspace, kBlock * own.floats());
    const Points sums = scratch_points<FilterPoints>(workspace, channels.floats() * own.floats());
    const int64_t begin = grid.count() * share / shares;
    for (int64_t first = begin; first < end; first += kBlock) {
      const TileRange tiles{first, std::min(kBlock, end - first)};
      transform_input(grid, tiles, channels, x, zeros.data(), kBlock, input);
      transform_gradient(grid, tiles, own, grad, zeros.data(), gradient);
      correlate_points(input, kBlock, tiles.count, channels, gradient, own, first > begin, sums);
    }
    transform_sums(sums, channels, own, packed + (share * filters.vectors + own.first) * each);
  };
  const int64_t tiles = grid.count() / shares, depth = inputs.widest() * inputs.lanes;
  run_pieces(host, shares * pairs, static_cast<double>(tiles * kPoints * depth * filters.widest()),
             piece);
  unpack_filter_sums(host, parts, filters, dw);
}

TileGrid grid_of(const Convolution& conv) {
  return {conv.x, conv.y, conv.slides[0].pad_before, conv.slides[1].pad_before};
}

}  // namespace
}  // namespace winograd

bool suits_winograd(const Convolution& conv) {
  constexpr int64_t kLeastChannels = 8, kLeastTiles = 12, kLeastPixelsPerTile = 6;
  const auto is_plain = [](const Slide& s) {
    return s.taps == 3 && s.stride == 1 && s.dilation == 1;
  };
  const winograd::TileGrid grid = winograd::grid_of(conv);
  return conv.groups == 1 && conv.x.channels_last && conv.result.channels_last &&
         std::ranges::all_of(conv.slides, is_plain) &&
         std::min(conv.x.channels, conv.y.channels) >= kLeastChannels &&
         grid.count() >= kLeastTiles &&
         conv.y.height * conv.y.width >= kLeastPixelsPerTile * grid.down * grid.across;
}

void convolve_winograd(KernelHost& host, const Convolution& conv, const float* x, const Tensor& w,
                       const float* bias, float* y, Finish finish) {
  winograd::Pass(host, winograd::grid_of(conv), x, w, false).run(bias, y, finish);
}

void winograd_backward(KernelHost& host, const Convolution& conv, const ConvOperands& in,
                       ConvGradients& out) {
  const float* grad = elements<float>(in.grad);
  if (out.bias.has_value()) sum_pixels(host, in.grad, writable_elements<float>(out.bias));
  if (out.w.has_value()) {
    winograd::weight_gradient(host, winograd::grid_of(conv), elements<float>(in.x), grad, out.w);
  }
  if (!out.x.has_value()) return;
  const winograd::TileGrid grid(conv.y, conv.x, 2 - conv.slides[0].pad_before,
                                2 - conv.slides[1].pad_before);
  winograd::Pass(host, grid, grad, in.w, true)
      .run(nullptr, writable_elements<float>(out.x), [](const Stretches&) {});
}

}  // namespace sluice::dense
