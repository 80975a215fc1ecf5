// The forward pass of a convolution.
#include <vector>

#include "kernels/nn/conv_plan.h"

namespace sluice::dense {
namespace {

template <class T>
std::unique_ptr<ConvForward<T>> choose_forward(KernelHost& host, const ConvSize& size,
                                               const Tensor& w) {
  if constexpr (std::same_as<T, double>) {
    return loop_forward(size, elements<T>(w));
  } else {
    if (auto thin = thin_forward(host, size, elements<T>(w))) return thin;
    return onednn_forward(host, size, w);
  }
}

template <class T>
void convolve_and_pool(KernelContext& c, const Convolution& conv, const T* bias, T* result) {
  Tensor corners = c.allocate(DType::kUint8, conv.corners_shape());
  const Chunks chunks(conv);
  const int64_t step = chunks.result_step;
  const bool relu = conv.activation == Activation::kRelu;
  const auto method = choose_forward<T>(c.host(), chunks.size, c.arg(1));
  const auto piece = [&](int64_t, int64_t first, int64_t end, Workspace& workspace) {
    PaddedInput<T> input(chunks, c.arg(0), workspace);
    T* y = scratch<WholeY, T>(workspace, chunks.y_count + kSparePixels * conv.y.channels);
    auto* lanes = scratch<CornerLanes, int32_t>(workspace, step);
    for (int64_t chunk = first; chunk < end; ++chunk) {
      T* out = result + chunk * step;
      T* pooled = chunks.writes_in_place ? out : scratch<StagedResult, T>(workspace, step);
      method->run(input.load(chunk), y, workspace);
      pool_squares(chunks.size.out, y, bias, relu, pooled, lanes);
      store_corners(lanes, step, writable_elements<uint8_t>(corners) + chunk * step);
      if (pooled != out) chunks.output.copy<false>(pooled, out);
    }
  };
  chunks.run(c.host(), chunks.pieces(32), piece);
  c.set(1, std::move(corners));
}

template <class T>
void convolve_plainly(KernelContext& c, const Convolution& conv, const T* bias, T* result) {
  Chunks chunks(conv);
  chunks.cut_into_bands();
  const int64_t filters = conv.y.channels;
  std::unique_ptr<ConvForward<T>> method;
  if constexpr (std::same_as<T, float>) {
    if (conv.groups == filters && conv.groups == conv.x.channels && conv.x.channels_last &&
        conv.result.channels_last) {
      return convolve_depthwise(c.host(), conv, elements<T>(c.arg(0)), c.arg(1), bias, result);
    }
    method = tiled_forward(c.host(), chunks.size, c.arg(1), bias);
  }
  if (method == nullptr) method = choose_forward<T>(c.host(), chunks.size, c.arg(1));
  const bool in_place = chunks.writes_in_place && method->finishes();
  const auto piece = [&](int64_t, int64_t first, int64_t end, Workspace& workspace) {
    PaddedInput<T> input(chunks, c.arg(0), workspace);
    for (int64_t chunk = first; chunk < end; ++chunk) {
      T* y = in_place ? result + chunk * chunks.y_count
                      : scratch<WholeY, T>(workspace, chunks.y_count + kSparePixels * filters);
      method->run(input.load(chunk), y, workspace);
      if (!method->finishes())
        finish_rows(y, chunks.y_count / filters, filters, filters, bias, false);
      activate(y, chunks.y_count, conv.activation);
      if (in_place) continue;
      Staging band = chunks.output;
      band.top = -chunks.first_row(chunk);
      band.copy<false>(y, result + chunk / chunks.bands * chunks.result_step);
    }
  };
  chunks.run(c.host(), chunks.pieces(32), piece);
}

}  // namespace

void convolve(KernelContext& c, bool pooled) {
  const Convolution conv(shapes_of(c), c.attrs(), pooled);
  Tensor result = c.allocate(c.arg(0).dtype(), conv.result.shape());
  visit_float(result.dtype(), [&]<class T>() {
    const std::vector<T> zeros(c.arg_count() > 2 ? 0 : conv.y.channels);
    const T* bias = c.arg_count() > 2 ? elements<T>(c.arg(2)) : zeros.data();
    (pooled ? convolve_and_pool<T> : convolve_plainly<T>)(c, conv, bias,
                                                          writable_elements<T>(result));
  });
  c.set(0, std::move(result));
}

}  // namespace sluice::dense
