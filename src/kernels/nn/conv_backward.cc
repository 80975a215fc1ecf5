// The backward pass of a convolution.
#include <algorithm>

#include "kernels/nn/conv_plan.h"

namespace sluice::dense {
namespace {

template <class T>
std::unique_ptr<ConvBackward<T>> choose_backward(KernelHost& host, const ConvSize& size,
                                                 const Tensor& w, bool pooled, bool with_dx,
                                                 bool with_dw) {
  if constexpr (std::same_as<T, double>) {
    return loop_backward(size, elements<T>(w));
  } else {
    if (auto sparse = pooled ? sparse_backward(host, size, elements<T>(w)) : nullptr) return sparse;
    if (auto few = few_filters_backward(size, elements<T>(w))) return few;
    return onednn_backward(host, size, w, with_dx, with_dw);
  }
}

// What the pieces of a backward pass share.
template <class T>
struct BackwardJob {
  // `sums` has room for the method's sums, followed by the bias's gradient.
  void run(int64_t first, int64_t end, T* sums, Workspace& workspace) const {
    const int64_t step = chunks.result_step, filters = chunks.size.filters();
    const bool unpools = corners != nullptr && !method.takes_pooled();
    PaddedInput<T> input(chunks, x, workspace);
    T* staged = scratch<StagedResult, T>(workspace, step);
    auto* lanes = scratch<CornerLanes, int32_t>(workspace, corners == nullptr ? 0 : step);
    T* dy = scratch<WholeY, T>(workspace, unpools ? chunks.y_count : 0);
    const bool stages_dx = dx != nullptr && !chunks.reads_in_place;
    T* padded_dx = !stages_dx ? nullptr : scratch<PaddedDx, T>(workspace, chunks.padded_count);
    const Images& y = chunks.size.out;
    if (unpools && (y.height % 2 != 0 || y.width % 2 != 0)) std::fill_n(dy, chunks.y_count, T{});
    std::fill_n(sums, method.sums_size() + filters, T{});
    // The row of bias sums is widened: with few filters, each addition would stall on the previous
    // one.
    const int64_t wide = ceil_div(256, filters) * filters;
    T* bias_sums = scratch<BackwardJob, T>(workspace, wide);
    std::fill_n(bias_sums, wide, T{});
    for (int64_t chunk = first; chunk < end; ++chunk) {
      const T* g = grad + chunk * step;
      if (!chunks.output.is_needless()) chunks.output.copy<true>(std::exchange(g, staged), staged);
      if (corners != nullptr) {
        load_corners(corners + chunk * step, std::exchange(g, staged), step, lanes, staged);
      }
      if (sums_bias) {
        add_rows(g, step / wide, wide, bias_sums);
        add_rows(g + step / wide * wide, 1, step % wide, bias_sums);
      }
      if (unpools) unpool_squares(y, std::exchange(g, dy), lanes, dy);
      T* own_dx = dx == nullptr ? dx : dx + chunk * chunks.x_step;
      method.run({input.load(chunk), g, lanes, stages_dx ? padded_dx : own_dx, sums}, workspace);
      if (stages_dx) store_dx(padded_dx, own_dx);
    }
    add_rows(bias_sums, wide / filters, filters, sums + method.sums_size());
  }

  void store_dx(const T* padded, T* to) const {
    // A stride may leave the last rows or columns of x unread.
    const Staging& s = chunks.input;
    if (s.top + s.given.height > s.staged.height || s.left + s.given.width > s.staged.width) {
      std::fill_n(to, chunks.x_step, T{});
    }
    s.copy<false>(padded, to);
  }

  const Chunks& chunks;
  const ConvBackward<T>& method;
  const Tensor& x;
  const T* grad;
  const uint8_t* corners;
  T* dx;
  bool sums_bias;
};

// Each piece has sums of its own, which are added in order.
template <class T>
void backward_in_chunks(KernelHost& host, const Convolution& conv, const ConvOperands& in,
                        ConvGradients& out) {
  constexpr int64_t kMostSums = 1 << 22;
  const Chunks chunks(conv);
  const auto method = choose_backward<T>(host, chunks.size, in.w, in.corners != nullptr,
                                         out.x.has_value(), out.w.has_value());
  const BackwardJob<T> job{chunks,
                           *method,
                           in.x,
                           elements<T>(in.grad),
                           in.corners,
                           elements_if_any<T>(out.x),
                           out.bias.has_value()};
  const int64_t used = method->sums_size() + conv.y.channels, stride = round_up(used, 32);
  const int64_t pieces = chunks.pieces(std::clamp<int64_t>(kMostSums / stride, 2, 16));
  Tensor all_sums = uninitialized(kDTypeOf<T>, {std::max<int64_t>(pieces, 1), stride}, host.pool());
  T* sums = writable_elements<T>(all_sums);
  if (pieces == 0) std::fill_n(sums, used, T{});
  chunks.run(host, pieces, [&](int64_t piece, int64_t first, int64_t end, Workspace& workspace) {
    job.run(first, end, sums + piece * stride, workspace);
  });
  run_ranges(host, used, static_cast<double>(pieces), [&](int64_t begin, int64_t end) {
    for (int64_t i = 1; i < pieces; ++i)
      add_rows(sums + i * stride + begin, 1, end - begin, sums + begin);
  });
  if (out.w.has_value()) method->unpack(sums, writable_elements<T>(out.w), host.workspace());
  if (!out.bias.has_value()) return;
  std::copy_n(sums + method->sums_size(), conv.y.channels, writable_elements<T>(out.bias));
}

}  // namespace

void convolve_backward(KernelHost& host, const Convolution& conv, const ConvOperands& in,
                       ConvGradients& out) {
  if (in.x.dtype() == DType::kFloat64) return backward_in_chunks<double>(host, conv, in, out);
  if (in.corners == nullptr && !has_few_filters(conv.x.channels, conv.y.channels, conv.groups)) {
    if (is_depthwise_square(conv)) return depthwise_square_backward(host, conv, in, out);
    if (is_depthwise(conv)) return convolve_depthwise_backward(host, conv, in, out);
    if (suits_winograd(conv)) return winograd_backward(host, conv, in, out);
    const bool rounds = host.mixed_precision() && suits_products(conv);
    if (!rounds && backward_gains_by_restaging(conv)) return restaged_backward(host, conv, in, out);
    const bool is_first_layer = conv.x.channels <= 4 && !out.x.has_value();
    if (suits_products(conv) && !is_first_layer) return backward_by_products(host, conv, in, out);
  }
  backward_in_chunks<float>(host, conv, in, out);
}

}  // namespace sluice::dense
