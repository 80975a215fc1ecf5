// The forward pass of a convolution.
#include "kernels/nn/conv_plan.h"
#include "kernels/nn/fused.h"

namespace sluice::dense {
namespace {

template <class T>
std::unique_ptr<ConvForward<T>> choose_forward(KernelHost& host, const ConvSize& size,
                                               const Tensor& w) {
  if constexpr (std::same_as<T, double>) {
    return loop_forward(size, elements<T>(w));
  } else {
    if (auto winograd = winograd_forward(host, size, w)) return winograd;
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
    T* y = scratch<WholeY, T>(workspace, chunks.y_count);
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

// Returns a method that works on the whole tensors and does its own parallelization, or null.
decltype(&convolve_winograd) whole_method(const KernelHost& host, const Convolution& conv,
                                          const Tensor& w) {
  if (is_depthwise_square(conv)) return convolve_depthwise_square;
  if (is_depthwise(conv)) return convolve_depthwise;
  if (suits_winograd(conv)) return convolve_winograd;
  if (has_few_filters(conv.x.channels, conv.y.channels, conv.groups)) return nullptr;
  // In FLOAT32 the other ways are as fast.
  if (host.mixed_precision() && conv.x.channels >= 8 && suits_products(conv)) {
    return convolve_by_products;
  }
  if (gains_by_restaging(conv)) return convolve_restaged;
  // With fewer channels, the sums are too short to pay for a call of the product's inner loop.
  const bool is_deep = conv.x.channels >= 32;
  return is_deep && suits_products(conv) && is_worth_packing(host, w) ? convolve_by_products
                                                                      : nullptr;
}

// `addend` is null, or laid out as the result is.
template <class T>
void convolve_plainly(KernelHost& host, const Convolution& conv, const Tensor& x, const Tensor& w,
                      const T* bias, const T* addend, T* result, Finish finish) {
  Chunks chunks(conv);
  chunks.cut_into_bands();
  const int64_t filters = conv.y.channels;
  std::unique_ptr<ConvForward<T>> method;
  const bool relu_at_once = conv.activation == Activation::kRelu && addend == nullptr;
  if constexpr (std::same_as<T, float>) {
    if (const auto whole = whole_method(host, conv, w)) {
      return whole(host, conv, elements<T>(x), w, bias, result, [&](const Stretches& part) {
        for (int64_t row = 0, at = part.first; row < part.rows; ++row, at += part.stride) {
          if (addend != nullptr) add_rows(addend + at, 1, part.count, result + at);
          activate(result + at, part.count, conv.activation);
        }
        finish(part);
      });
    }
    method = winograd_forward(host, chunks.size, w);
    if (method == nullptr) method = few_filters_forward(chunks.size, elements<T>(w), bias);
    if (method == nullptr) method = tiled_forward(host, chunks.size, w, bias, relu_at_once);
  }
  if (method == nullptr) method = choose_forward<T>(host, chunks.size, w);
  const bool in_place = chunks.writes_in_place && method->finishes();
  const auto piece = [&](int64_t, int64_t first, int64_t end, Workspace& workspace) {
    PaddedInput<T> input(chunks, x, workspace);
    for (int64_t chunk = first; chunk < end; ++chunk) {
      T* y = in_place ? result + chunk * chunks.y_count
                      : scratch<WholeY, T>(workspace, chunks.y_count);
      method->run(input.load(chunk), y, workspace);
      if (!method->finishes())
        finish_rows(y, chunks.y_count / filters, filters, filters, bias, false);
      Staging band = chunks.output;
      band.top = -chunks.first_row(chunk);
      const int64_t images = chunk / chunks.bands * chunks.result_step;
      if (addend != nullptr && chunks.writes_in_place) {
        add_rows(addend + chunk * chunks.y_count, 1, chunks.y_count, y);
      } else if (addend != nullptr) {
        T* staged = scratch<StagedResult, T>(workspace, chunks.y_count);
        band.copy<true>(addend + images, staged);
        add_rows(staged, 1, chunks.y_count, y);
      }
      if (!method->activates()) activate(y, chunks.y_count, conv.activation);
      if (!in_place) band.copy<false>(y, result + images);
      finish(chunks.in_result(chunk));
    }
  };
  chunks.run(host, chunks.pieces(32), piece);
}

// The argument after x and w if it is the bias, or else zeros.
Tensor bias_of(const KernelContext& c, bool is_given) {
  return is_given ? c.arg(2) : Tensor::zeros(c.arg(1).dtype(), {c.arg(1).shape()[0]});
}

template <bool kAdds>
void compute_conv(KernelContext& c, Tensor& result, Finish finish) {
  const int own = c.arg_count() - (kAdds ? 1 : 0);
  const Convolution conv(Shapes(shapes_of(c)).first(own), c.attrs(), false);
  convolve(c.host(), conv, c.arg(0), c.arg(1), bias_of(c, own > 2), kAdds ? c.arg(own) : Tensor(),
           result, finish);
}

Shape conv_shape(Shapes args, const CheckedAttributes& attrs) {
  return Convolution(args, attrs, false).result.shape();
}

// `args` holds the shapes of x, w, optionally the bias, and the addend.
Shape conv_add_shape(Shapes args, const CheckedAttributes& attrs) {
  const Shape shape = conv_shape(args.first(args.size() - 1), attrs);
  expect_shape("the addend", args.back(), shape);
  return shape;
}

}  // namespace

void convolve(KernelHost& host, const Convolution& conv, const Tensor& x, const Tensor& w,
              const Tensor& bias, const Tensor& addend, Tensor& result, Finish finish) {
  visit_float(result.dtype(), [&]<class T>() {
    convolve_plainly(host, conv, x, w, elements<T>(bias),
                     addend.has_value() ? elements<T>(addend) : nullptr,
                     writable_elements<T>(result), finish);
  });
}

Tiled conv_computation() { return {conv_shape, compute_conv<false>}; }

void compute_conv_max_pool(KernelContext& c) {
  const Convolution conv(shapes_of(c), c.attrs(), true);
  Tensor result = c.allocate(c.arg(0).dtype(), conv.result.shape());
  const Tensor bias = bias_of(c, c.arg_count() > 2);
  visit_float(result.dtype(), [&]<class T>() {
    convolve_and_pool(c, conv, elements<T>(bias), writable_elements<T>(result));
  });
  c.set(0, std::move(result));
}

std::shared_ptr<const Kernel> conv_add_kernel() {
  static const auto kKernel = std::make_shared<const Kernel>(Kernel{
      .name = "conv_add",
      .args = {{"x", Role::kFloat},
               {"w", Role::kFloat},
               {"bias", Role::kFloat, Count::kOptional},
               {"addend", Role::kFloat}},
      .attrs = conv_attributes(),
      .infer = [](const InferContext& c) -> std::vector<Type> {
        return {{fusable_float(c), conv_add_shape(shapes_of(c), c.attrs)}};
      },
      .compute = Tiled{conv_add_shape, compute_conv<true>},
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  });
  return kKernel;
}

}  // namespace sluice::dense
