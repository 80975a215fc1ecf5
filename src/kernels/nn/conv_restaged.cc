// Convolutions that are worth a copy of their whole tensors, because a faster method can run on the
// copy. The copy is channels-last. Under a dilation of d, every dth pixel of x meets only every dth
// of y, so the copy may also split each image into phases, which convolve without dilation.
#include <algorithm>

#include "kernels/nn/conv_plan.h"

namespace sluice::dense {
namespace {

class Restaging {
 public:
  Restaging(const Images& given, int64_t down, int64_t across)
      : given_(given), down_(down), across_(across) {}

  Images staged() const {
    return {given_.count * down_ * across_, given_.channels, ceil_div(given_.height, down_),
            ceil_div(given_.width, across_), true};
  }

  // A buffer for the copy, or a Tensor without a value if no copy is needed.
  Tensor room(KernelHost& host) const {
    if (given_.channels_last && !has_phases()) return {};
    return uninitialized(DType::kFloat32, staged().shape(), host.pool());
  }

  // Makes the copy. Returns a Tensor without a value if none is needed.
  Tensor stage(KernelHost& host, const float* images) const {
    Tensor copy = room(host);
    if (!copy.has_value()) return copy;
    move<true>(host, images, writable_elements<float>(copy), [](const Stretches&) {});
    return copy;
  }

  void unstage(KernelHost& host, const Tensor& copy, float* images, Finish finish) const {
    move<false>(host, elements<float>(copy), images, finish);
  }

 private:
  bool has_phases() const { return down_ * across_ > 1; }

  template <bool kInward>
  void move(KernelHost& host, const float* from, float* to, Finish finish) const {
    const int64_t size = given_.image_size(), dealt = staged().image_size() * down_ * across_;
    const Staging turn{given_, {1, given_.channels, given_.height, given_.width, true}};
    const auto range = [&](int64_t begin, int64_t end, Workspace& workspace) {
      const FlushDenormals flush;
      for (int64_t image = begin; image < end; ++image) {
        const float* source = from + image * (kInward ? size : dealt);
        float* target = to + image * (kInward ? dealt : size);
        if (!has_phases()) {
          turn.copy<kInward>(source, target);
        } else if (given_.channels_last) {
          deal<kInward>(source, target);
        } else {
          float* between = scratch<Restaging, float>(workspace, size);
          kInward ? turn.copy<true>(source, between) : deal<false>(source, between);
          kInward ? deal<true>(between, target) : turn.copy<false>(between, target);
        }
        finish({image * size, size});
      }
    };
    run_ranges(host, given_.count, static_cast<double>(size), range);
  }

  // Moves one image to or from its phases. Phases that are a row or a column short are padded with
  // zeros.
  template <bool kInward>
  void deal(const float* from, float* to) const {
    const Images phase = staged();
    const int64_t channels = phase.channels;
    for (int64_t row = 0; row < phase.height * down_; ++row) {
      for (int64_t first = 0; first < across_; ++first) {
        int64_t dealt = (row % down_ * across_ + first) * phase.image_size() +
                        row / down_ * phase.width * channels;
        for (int64_t x = first; x < phase.width * across_; x += across_, dealt += channels) {
          const int64_t whole = (row * given_.width + x) * channels;
          if (row < given_.height && x < given_.width) {
            std::copy_n(from + (kInward ? whole : dealt), channels, to + (kInward ? dealt : whole));
          } else if (kInward) {
            std::fill_n(to + dealt, channels, 0);
          }
        }
      }
    }
  }

  Images given_;
  int64_t down_, across_;
};

struct RestagedConvolution {
  RestagedConvolution(const Convolution& given, int64_t down, int64_t across)
      : x(given.x, down, across),
        y(given.result, down, across),
        conv(x.staged(), y.staged(), given.slides, given.groups) {
    for (const size_t axis : {0, 1}) {
      Slide& slide = conv.slides[axis];
      const int64_t phases = axis == 0 ? down : across;
      slide.dilation /= phases;
      slide.pad_before /= phases;
      slide.pad_after /= phases;
      slide.outputs = axis == 0 ? conv.y.height : conv.y.width;
    }
  }

  // Splits into phases if Winograd's method then gains enough.
  static RestagedConvolution of(const Convolution& given) {
    constexpr int64_t kLeastPixelsPerTile = 7, kLeastChannels = 32;
    const auto& [down, across] = given.slides;
    const auto divides = [](const Slide& s, int64_t size) {
      return s.pad_before % s.dilation == 0 && s.dilation <= size;
    };
    if (divides(down, given.x.height) && divides(across, given.x.width) &&
        std::min(given.x.channels, given.y.channels) >= kLeastChannels) {
      const RestagedConvolution dealt(given, down.dilation, across.dilation);
      const Images& y = dealt.conv.y;
      const int64_t tiles = y.count * ceil_div(y.height, 4) * ceil_div(y.width, 4);
      const int64_t pixels = given.y.count * given.y.height * given.y.width;
      if (suits_winograd(dealt.conv) && pixels >= kLeastPixelsPerTile * tiles) return dealt;
    }
    return {given, 1, 1};
  }

  Restaging x, y;
  Convolution conv;
};

bool is_dilated(const Convolution& conv) {
  return conv.slides[0].dilation > 1 || conv.slides[1].dilation > 1;
}

}  // namespace

// With few weights, Winograd's method can run on cache-sized chunks instead, without a whole copy.
bool gains_by_restaging(const Convolution& conv) {
  return (is_dilated(conv) || conv.x.channels * conv.y.channels > 128 * 128) &&
         suits_winograd(RestagedConvolution::of(conv).conv);
}

bool backward_gains_by_restaging(const Convolution& conv) {
  const Convolution staged = RestagedConvolution::of(conv).conv;
  if (suits_winograd(staged)) return std::min(conv.x.channels, conv.y.channels) >= 16;
  if (suits_products(conv) || !suits_products(staged) || conv.x.channels < 16) return false;
  // The chunked method would also compute a gradient for the padding, which is wasted work.
  const auto span = [](const Slide& s) {
    return static_cast<double>((s.outputs - 1) * s.stride + s.extent());
  };
  return span(conv.slides[0]) * span(conv.slides[1]) >
         1.4 * static_cast<double>(conv.x.height * conv.x.width);
}

void convolve_restaged(KernelHost& host, const Convolution& conv, const float* x, const Tensor& w,
                       const float* bias, float* y, Finish finish) {
  const auto staged = RestagedConvolution::of(conv);
  const Tensor x_copy = staged.x.stage(host, x);
  if (x_copy.has_value()) x = elements<float>(x_copy);
  Tensor y_copy = staged.y.room(host);
  if (!y_copy.has_value()) return convolve_winograd(host, staged.conv, x, w, bias, y, finish);
  convolve_winograd(host, staged.conv, x, w, bias, writable_elements<float>(y_copy),
                    [](const Stretches&) {});
  staged.y.unstage(host, y_copy, y, finish);
}

void restaged_backward(KernelHost& host, const Convolution& conv, const ConvOperands& in,
                       ConvGradients& out) {
  const auto staged = RestagedConvolution::of(conv);
  const Tensor grad = staged.y.stage(host, elements<float>(in.grad));
  const Tensor x = out.w.has_value() ? staged.x.stage(host, elements<float>(in.x)) : Tensor();
  // Swaps the staged dx into `out`, so that the method writes to it.
  Tensor dx = out.x.has_value() ? staged.x.room(host) : Tensor();
  if (dx.has_value()) std::swap(dx, out.x);
  (suits_winograd(staged.conv) ? winograd_backward : backward_by_products)(
      host, staged.conv, {grad.has_value() ? grad : in.grad, x.has_value() ? x : in.x, in.w}, out);
  if (!dx.has_value()) return;
  std::swap(dx, out.x);
  staged.x.unstage(host, dx, writable_elements<float>(out.x), [](const Stretches&) {});
}

}  // namespace sluice::dense
