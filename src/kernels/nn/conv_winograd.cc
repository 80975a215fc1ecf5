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

// What the forward pass multiplies by, or with `backward` the pass that gives the gradient of x.
struct Filters {
  Filters(KernelHost& host, const TileGrid& grid, const Tensor& w, bool backward)
      : inputs(grid.in.channels, common_lanes(grid)),
        outputs(grid.out.channels, inputs.lanes),
        packed(pack_filters(host, w, outputs, backward)),
        backward(backward),
        zeros(grid.in.width * grid.in.channels) {}

  int64_t depth() const { return inputs.vectors * inputs.lanes; }
  int64_t panel_floats() const { return outputs.widest() * outputs.lanes; }
  double work(int64_t tiles, int64_t vectors) const {
    return static_cast<double>(tiles * kPoints * depth()) * static_cast<double>(vectors);
  }
  // The packed weights of one panel.
  std::span<const float> taps(const VectorRange& panel) const {
    return packed.values<float>().subspan(panel.first * packed.shape()[1],
                                          panel.count * packed.shape()[1]);
  }
  void transform_row(const VectorRange& part, const VectorRange& panel, int row, Points to) const {
    transform_filters(taps(panel).data(), part, panel, backward, row, to);
  }
  void write_results(const TileGrid& grid, TileRange tiles, const VectorRange& panel, Points from,
                     const float* x, const float* bias, float* y) const {
    if (transform_output(grid, tiles, panel, from, bias, y)) return;
    redo_non_finite(grid, tiles, panel, taps(panel).data(), backward, x, bias, y);
  }

  Panels inputs, outputs;
  Tensor packed;
  bool backward;
  std::vector<float> zeros;  // A row of padding.
};

bool has_few_weights(const TileGrid& grid) {
  return grid.in.channels * grid.out.channels <= 128 * 128;
}

// For few weights, which are all transformed first. A block of tiles at a time then passes through
// all the steps within a core's own cache.
class SharedWeights final : public ConvForward<float> {
 public:
  SharedWeights(KernelHost& host, const TileGrid& grid, const Tensor& w, bool backward)
      : grid_(grid),
        filters_(host, grid, w, backward),
        gap_(Points::gap_for(filters_.depth() * filters_.panel_floats())),
        points_(
            uninitialized(DType::kFloat32, {filters_.outputs.count, kPoints, gap_}, host.pool())),
        weights_(writable_elements<float>(points_)) {
    run_ranges(host, filters_.outputs.count * kSpan, static_cast<double>(gap_ * kSpan),
               [&](int64_t begin, int64_t end) {
                 const FlushDenormals flush;
                 for (int64_t i = begin; i < end; ++i) {
                   filters_.transform_row(VectorRange::whole(filters_.inputs),
                                          VectorRange::panel(filters_.outputs, i / kSpan),
                                          static_cast<int>(i % kSpan),
                                          {weights_ + i * kSpan * gap_, gap_});
                 }
               });
  }

  void run(const float* x, float* y, Workspace& workspace) const override {
    for (int64_t i = 0; i < blocks(); ++i) run_block(block(i), x, nullptr, y, {}, workspace);
  }

  void share_out(KernelHost& host, const float* x, const float* bias, float* y,
                 Finish finish) const {
    const int64_t pieces = std::min<int64_t>(blocks(), 32);
    const auto piece = [&](int64_t index, Workspace& workspace) {
      const FlushDenormals flush;
      for (int64_t i = blocks() * index / pieces; i < blocks() * (index + 1) / pieces; ++i) {
        run_block(block(i), x, bias, y, ahead_of(grid_, block(i), x, y), workspace);
        for_each_stretch(grid_, block(i), finish);
      }
    };
    run_pieces(host, pieces, filters_.work(grid_.count() / pieces, filters_.outputs.vectors),
               piece);
  }

 private:
  int64_t blocks() const { return ceil_div(grid_.count(), kTileStep); }
  TileRange block(int64_t i) const {
    return {i * kTileStep, std::min(kTileStep, grid_.count() - i * kTileStep)};
  }

  void run_block(TileRange tiles, const float* x, const float* bias, float* y, Ahead ahead,
                 Workspace& workspace) const {
    const VectorRange inputs = VectorRange::whole(filters_.inputs);
    const Points input = scratch_points<InputPoints>(workspace, kTileStep * filters_.depth());
    const Points result =
        scratch_points<ResultPoints>(workspace, kTileStep * filters_.panel_floats());
    transform_input(grid_, tiles, inputs, x, filters_.zeros.data(), kTileStep, input);
    for (int64_t panel = 0; panel < filters_.outputs.count; ++panel) {
      const VectorRange own = VectorRange::panel(filters_.outputs, panel);
      multiply_points(kPoints, input, kTileStep, tiles.count, inputs,
                      {weights_ + panel * kPoints * gap_, gap_}, own, result,
                      std::exchange(ahead, {}));
      filters_.write_results(grid_, tiles, own, result, x, bias, y);
    }
  }

  TileGrid grid_;
  Filters filters_;
  int64_t gap_;
  Tensor points_;
  float* weights_;
};

// For many weights, which would be four times as large once transformed and would not fit the
// cache. So the inputs are transformed first, and each piece transforms the weights that it needs,
// six points at a time.
class SharedInputs {
 public:
  SharedInputs(KernelHost& host, const TileGrid& grid, const Tensor& w, bool backward)
      : grid_(grid),
        filters_(host, grid, w, backward),
        capacity_(
            round_up(ceil_div(grid.count(), ceil_div(grid.count(), 4 * kTileStep)), kTileStep)),
        gap_(Points::gap_for(capacity_ * filters_.depth())) {}

  void share_out(KernelHost& host, const float* x, const float* bias, float* y,
                 Finish finish) const {
    constexpr int64_t kMostFloats = 1 << 21;
    const Panels &inputs = filters_.inputs, &outputs = filters_.outputs;
    const int64_t blocks = ceil_div(grid_.count(), capacity_);
    const int64_t wave = std::clamp<int64_t>(kMostFloats / (kPoints * gap_), 1, blocks);
    Tensor all = uninitialized(DType::kFloat32, {wave, kPoints, gap_}, host.pool());
    float* const shared = writable_elements<float>(all);
    for (int64_t first = 0; first < blocks; first += wave) {
      const int64_t count = std::min(wave, blocks - first);
      const auto transform = [&](int64_t i, Workspace&) {
        const FlushDenormals flush;
        const VectorRange own = VectorRange::panel(inputs, i / count);
        float* to = shared + i % count * kPoints * gap_ + own.first * capacity_ * inputs.lanes;
        transform_input(grid_, block(first + i % count), own, x, filters_.zeros.data(), capacity_,
                        {to, gap_});
      };
      const auto multiply = [&](int64_t i, Workspace& workspace) {
        multiply_panel({shared + i % count * kPoints * gap_, gap_}, block(first + i % count),
                       i / count, x, bias, y, workspace);
      };
      const auto complete = [&](int64_t i, Workspace&) {
        const FlushDenormals flush;
        for_each_stretch(grid_, block(first + i), finish);
      };
      const double work = filters_.work(capacity_, 1);
      run_pieces(host, count * inputs.count, work / static_cast<double>(inputs.count), transform);
      run_pieces(host, count * outputs.count, work * static_cast<double>(outputs.widest()),
                 multiply);
      run_pieces(host, count, static_cast<double>(capacity_ * outputs.channels), complete);
    }
  }

 private:
  // The taps of this many input channels stay in the cache for all six rows of points.
  static constexpr int64_t kDepth = 64;

  TileRange block(int64_t i) const {
    return {i * capacity_, std::min(capacity_, grid_.count() - i * capacity_)};
  }

  void multiply_panel(Points input, TileRange tiles, int64_t panel, const float* x,
                      const float* bias, float* y, Workspace& workspace) const {
    const FlushDenormals flush;
    const VectorRange own = VectorRange::panel(filters_.outputs, panel);
    const Points weights = scratch_points<FilterPoints>(workspace, kDepth * own.floats(), kSpan);
    const Points result = scratch_points<ResultPoints>(workspace, capacity_ * own.floats());
    const Panels& inputs = filters_.inputs;
    std::span<const float> later = filters_.taps(own);
    const auto take = [&](int64_t count) {
      const std::span<const float> taken = later.first(std::min(count, std::ssize(later)));
      later = later.subspan(taken.size());
      return taken;
    };
    take(kDepth * 9 * own.floats());
    for (int64_t first = 0; first < inputs.vectors; first += kDepth / inputs.lanes) {
      const VectorRange part{inputs, first,
                             std::min(kDepth / inputs.lanes, inputs.vectors - first)};
      for (int row = 0; row < kSpan; ++row) {
        filters_.transform_row(part, own, row, weights);
        multiply_points(kSpan, {input.at(row * kSpan), input.gap}, capacity_, tiles.count, part,
                        weights, own, {result.at(row * kSpan), result.gap},
                        {take(kDepth * 9 / kSpan * own.floats())});
      }
    }
    filters_.write_results(grid_, tiles, own, result, x, bias, y);
  }

  TileGrid grid_;
  Filters filters_;
  int64_t capacity_;  // Tiles per block.
  int64_t gap_;
};

void run_pass(KernelHost& host, const TileGrid& grid, const float* x, const Tensor& w,
              bool backward, const float* bias, float* y, Finish finish) {
  // With few tiles, splitting the work by panels of filters balances better than by blocks of
  // tiles.
  const bool has_panels = grid.out.channels > widest_tile(common_lanes(grid)) * common_lanes(grid);
  const bool shares_weights =
      has_few_weights(grid) && !(has_panels && grid.count() <= 4 * kTileStep);
  shares_weights ? SharedWeights(host, grid, w, backward).share_out(host, x, bias, y, finish)
                 : SharedInputs(host, grid, w, backward).share_out(host, x, bias, y, finish);
}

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
      correlate_points(input, kBlock, tiles.count, channels, gradient, own, first > begin, sums,
                       pairs == 1 ? ahead_of(grid, tiles, x, grad) : Ahead());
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

// With fewer channels or tiles, or tiles that lie mostly outside y, the transforms cost more than
// they save. With many weights, every method pays for rearranging them, so fewer tiles are enough.
bool suits(const TileGrid& grid, const std::array<Slide, 2>& slides, int64_t groups) {
  constexpr int64_t kLeastChannels = 8, kLeastTiles = 12, kLeastPixels = 96,
                    kLeastPixelsPerTile = 6;
  const int64_t pixels = grid.out.count * grid.out.height * grid.out.width;
  const auto is_plain = [](const Slide& s) {
    return s.taps == 3 && s.stride == 1 && s.dilation == 1;
  };
  return groups == 1 && std::ranges::all_of(slides, is_plain) &&
         std::min(grid.in.channels, grid.out.channels) >= kLeastChannels &&
         (grid.count() >= kLeastTiles || (pixels >= kLeastPixels && !has_few_weights(grid))) &&
         grid.out.height * grid.out.width >= kLeastPixelsPerTile * grid.down * grid.across;
}

}  // namespace
}  // namespace winograd

std::unique_ptr<ConvForward<float>> winograd_forward(KernelHost& host, const ConvSize& size,
                                                     const Tensor& weights) {
  const winograd::TileGrid grid(size.in, size.out, 0, 0);
  if (!winograd::suits(grid, {size.down, size.across}, size.groups) ||
      !winograd::has_few_weights(grid))
    return nullptr;
  return std::make_unique<winograd::SharedWeights>(host, grid, weights, false);
}

bool suits_winograd(const Convolution& conv) {
  return conv.x.channels_last && conv.result.channels_last &&
         winograd::suits(winograd::grid_of(conv), conv.slides, conv.groups);
}

void convolve_winograd(KernelHost& host, const Convolution& conv, const float* x, const Tensor& w,
                       const float* bias, float* y, Finish finish) {
  winograd::run_pass(host, winograd::grid_of(conv), x, w, false, bias, y, finish);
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
  winograd::run_pass(host, grid, grad, in.w, true, nullptr, writable_elements<float>(out.x),
                     [](const Stretches&) {});
}

}  // namespace sluice::dense
