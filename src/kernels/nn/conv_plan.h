// How a convolution is cut up. A few images, or a band of one, pass at a time through padding,
// convolution, bias, activation and pooling, so that intermediate results never leave a core's own
// cache.
#pragma once

#include <algorithm>

#include "base/text.h"
#include "kernels/nn/conv_stages.h"
#include "kernels/nn/tiled.h"

namespace sluice::dense {

// The sizes of a whole call, which may be unknown.
struct Convolution {
  // `args` holds the shapes of x, w and optionally the bias.
  Convolution(Shapes args, const CheckedAttributes& attrs, bool pooled)
      : x(Images::of(args[0], is_channels_last(attrs))),
        groups(attrs.integer("group")),
        activation(activation_of(attrs)) {
    if (pooled && activation == Activation::kHardSwish) fail("hard_swish cannot be pooled here");
    const Shape& w = args[1];
    check_weights(w, attrs);
    if (args.size() > 2) expect_shape("the bias", args[2], {w[0]});
    slides = slide_window(attrs, x, {w[2], w[3]});
    y = {x.count, w[0], slides[0].outputs, slides[1].outputs, true};
    result = y;
    result.channels_last =
        is_channels_last(attrs, attrs.has("out_layout") ? "out_layout" : "layout");
    for (int64_t* size : {&result.height, &result.width}) {
      if (pooled && *size == 1) fail("the convolution's result is too small to pool");
      if (pooled && *size > 0) *size /= 2;
    }
  }

  // With no activation. The padding may be negative.
  Convolution(const Images& x, const Images& result, const std::array<Slide, 2>& slides,
              int64_t groups)
      : x(x),
        y(result),
        result(result),
        slides(slides),
        groups(groups),
        activation(Activation::kNone) {
    y.channels_last = true;
  }

  void check_weights(const Shape& w, const CheckedAttributes& attrs) const {
    if (w.rank() != 4 || std::ranges::count(w, 0) > 0) {
      fail("w must be [filters, channels / group, height, width], not {}", to_string(w));
    }
    if (groups < 1 || (w[0] > 0 && w[0] % groups != 0)) {
      fail("{} filters do not make {} equal groups", w[0], groups);
    }
    if (x.channels >= 0 && (x.channels % groups != 0 || !sizes_match(x.channels / groups, w[1]))) {
      fail("x has {} channels, but w takes {} for each of {}", x.channels, w[1],
           counted(groups, "group"));
    }
    const std::span<const int64_t> taps = attrs.integers("kernel_shape");
    if (!taps.empty()) expect_shape("w's kernel", {w[2], w[3]}, Shape(taps));
  }

  Shape corners_shape() const { return {result.count, result.height, result.width, y.channels}; }

  Images x, y, result;
  std::array<Slide, 2> slides;
  int64_t groups;
  Activation activation;
};

// How a call is cut into chunks of images. All chunks have the same size, so that one oneDNN
// primitive serves them all.
struct Chunks {
  explicit Chunks(const Convolution& conv)
      : size{conv.x, conv.y, conv.slides[0], conv.slides[1], conv.groups} {
    size.in.channels_last = true;
    size.in.height = (size.out.height - 1) * size.down.stride + size.down.extent();
    size.in.width = (size.out.width - 1) * size.across.stride + size.across.extent();
    size.in.count = size.out.count = 1;
    for (const Images& images : {size.in, size.out}) checked_bytes(DType::kFloat32, images.shape());
    int64_t images = std::clamp<int64_t>(room() / (size.in.image_size() + size.out.image_size()), 1,
                                         std::max<int64_t>(conv.x.count / 2, 1));
    while (conv.x.count % images != 0) --images;
    size.in.count = size.out.count = images;
    count = conv.x.count / images;
    input = {conv.x, size.in, size.down.pad_before, size.across.pad_before};
    output = {conv.result, conv.result};
    output.staged.count = images;
    x_step = images * conv.x.image_size();
    result_step = images * conv.result.image_size();
    padded_count = images * size.in.image_size();
    y_count = images * size.out.image_size();
    reads_in_place = input.is_needless();
    writes_in_place = output.is_needless();
  }

  // Large weights are read once for each chunk, which must then be large too.
  int64_t room() const { return std::max<int64_t>(1 << 16, size.filters() * size.filter_size()); }

  // Cuts a lone image into bands of rows, until each fits the cache and the workers can share them.
  // Only for a forward pass without pooling.
  void cut_into_bands() {
    constexpr int64_t kSharedBands = 8, kLeastPixels = 24;
    if (size.out.count > 1 || count == 0) return;
    const int64_t height = size.out.height;
    const int64_t wanted = std::max(ceil_div(padded_count + y_count, room()),
                                    ceil_div(std::min(worthwhile_pieces(), kSharedBands), count));
    for (int64_t cuts = 2; bands < wanted && height / cuts * size.out.width >= kLeastPixels;
         ++cuts) {
      if (height % cuts == 0) bands = cuts;
    }
    size.out.height = output.staged.height = height / bands;
    size.in.height = input.staged.height =
        (size.out.height - 1) * size.down.stride + size.down.extent();
    count *= bands;
    padded_count = size.in.image_size();
    y_count = size.out.image_size();
  }

  // The first row of a chunk in its image of the result.
  int64_t first_row(int64_t chunk) const { return chunk % bands * size.out.height; }

  // Where a chunk lies in the result.
  Stretches in_result(int64_t chunk) const {
    if (bands == 1 || output.given.channels_last) return {chunk * y_count, y_count};
    const Images& whole = output.given;
    return {chunk / bands * result_step + first_row(chunk) * whole.width,
            size.out.height * whole.width, whole.channels, whole.height * whole.width};
  }

  // Divides the chunks into `pieces` ranges, and calls piece(its index, first chunk, end,
  // workspace).
  void run(KernelHost& host, int64_t pieces,
           FunctionRef<void(int64_t, int64_t, int64_t, Workspace&)> piece) const {
    run_pieces(host, pieces, work() / static_cast<double>(std::max<int64_t>(pieces, 1)),
               [&](int64_t i, Workspace& workspace) {
                 const FlushDenormals flush;
                 const int64_t each = count / pieces, extra = count % pieces;
                 const auto first = [&](int64_t k) { return k * each + std::min(k, extra); };
                 piece(i, first(i), first(i + 1), workspace);
               });
  }
  double work() const {
    return static_cast<double>(count * y_count) * static_cast<double>(size.filter_size()) / 16;
  }
  int64_t worthwhile_pieces() const {
    return static_cast<int64_t>(std::min(work(), 1e15)) / (1 << 14) + 1;
  }
  int64_t pieces(int64_t most) const { return std::min({count, most, worthwhile_pieces()}); }

  ConvSize size;
  Staging input, output;
  int64_t count, x_step, result_step, padded_count, y_count;
  int64_t bands = 1;  // Per image.
  bool reads_in_place, writes_in_place;
};

struct PaddedX;
struct PaddedDx;
struct WholeY;
struct StagedResult;
struct CornerLanes;

// Gives each chunk of x padded and channels-last.
template <class T>
class PaddedInput {
 public:
  PaddedInput(const Chunks& chunks, const Tensor& x, Workspace& workspace)
      : chunks_(chunks), x_(elements<T>(x)) {
    if (chunks.reads_in_place) return;
    padded_ = scratch<PaddedX, T>(workspace, chunks.padded_count);
    std::fill_n(padded_, chunks.padded_count, T{});
  }

  const T* load(int64_t chunk) {
    const T* given = x_ + chunk / chunks_.bands * chunks_.x_step;
    Staging band = chunks_.input;
    band.top -= chunks_.first_row(chunk) * chunks_.size.down.stride;
    if (padded_ == nullptr) return given - band.top * band.staged.width * band.staged.channels;
    // The previous band may have left pixels where this band has rows of padding.
    if (chunks_.bands > 1 && (band.top > 0 || band.top + band.given.height < band.staged.height)) {
      std::fill_n(padded_, chunks_.padded_count, T{});
    }
    band.copy<true>(given, padded_);
    return padded_;
  }

 private:
  const Chunks& chunks_;
  const T* x_;
  T* padded_ = nullptr;
};

// Writes `result`. `addend` either has no value or has the result's layout.
void convolve(KernelHost& host, const Convolution& conv, const Tensor& x, const Tensor& w,
              const Tensor& bias, const Tensor& addend, Tensor& result, Finish finish);

struct ConvOperands {
  const Tensor &grad, &x, &w;
  const uint8_t* corners = nullptr;  // If the result was pooled.
};

// The caller allocates the gradients that it wants.
struct ConvGradients {
  Tensor x, w, bias;
};

template <class T>
T* elements_if_any(Tensor& tensor) {
  return tensor.has_value() ? writable_elements<T>(tensor) : nullptr;
}

// Ignores the activation.
void convolve_backward(KernelHost& host, const Convolution& conv, const ConvOperands& in,
                       ConvGradients& out);

// The attributes of conv and conv_max_pool.
std::vector<AttributeSpec> conv_attributes();

// The compute functions of conv and conv_max_pool.
Tiled conv_computation();
void compute_conv_max_pool(KernelContext& c);

// For 3 x 3 windows with a stride of 1, channels-last x and y, and enough channels and tiles.
bool suits_winograd(const Convolution& conv);
// Applies no activation.
void convolve_winograd(KernelHost& host, const Convolution& conv, const float* x, const Tensor& w,
                       const float* bias, float* y, Finish finish);
void winograd_backward(KernelHost& host, const Convolution& conv, const ConvOperands& in,
                       ConvGradients& out);

// Convolution as matrix products, for one group and channels-last x and y. In mixed precision the
// products round their factors.
bool suits_products(const Convolution& conv);
// Applies no activation.
void convolve_by_products(KernelHost& host, const Convolution& conv, const float* x,
                          const Tensor& w, const float* bias, float* y, Finish finish);
void backward_by_products(KernelHost& host, const Convolution& conv, const ConvOperands& in,
                          ConvGradients& out);

// Restaging runs Winograd's method or the products on copies of the tensors, to handle other
// layouts and dilated windows.
bool gains_by_restaging(const Convolution& conv);
bool backward_gains_by_restaging(const Convolution& conv);
// Applies no activation.
void convolve_restaged(KernelHost& host, const Convolution& conv, const float* x, const Tensor& w,
                       const float* bias, float* y, Finish finish);
void restaged_backward(KernelHost& host, const Convolution& conv, const ConvOperands& in,
                       ConvGradients& out);

// For one filter per channel, and channels-last x and y. Neither pass needs a padded copy.
inline bool is_depthwise(const Convolution& conv) {
  return conv.groups == conv.y.channels && conv.groups == conv.x.channels && conv.x.channels_last &&
         conv.result.channels_last;
}
// Applies no activation.
void convolve_depthwise(KernelHost& host, const Convolution& conv, const float* x, const Tensor& w,
                        const float* bias, float* y, Finish finish);

void convolve_depthwise_backward(KernelHost& host, const Convolution& conv, const ConvOperands& in,
                                 ConvGradients& out);

// Faster depthwise passes for 3 x 3 and 5 x 5 windows with a stride of 1 or 2.
bool is_depthwise_square(const Convolution& conv);
void convolve_depthwise_square(KernelHost& host, const Convolution& conv, const float* x,
                               const Tensor& w, const float* bias, float* y, Finish finish);
void depthwise_square_backward(KernelHost& host, const Convolution& conv, const ConvOperands& in,
                               ConvGradients& out);

}  // namespace sluice::dense
