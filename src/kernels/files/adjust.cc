// Changes of brightness, contrast, saturation and hue. Each follows torchvision's order of
// operations, since UINT8 results are truncated, so a difference in the last bit can change a pixel
// by one level.
#include <algorithm>
#include <array>
#include <cmath>

#include "kernels/files/common.h"
#include "kernels/files/image_sizes.h"
#include "kernels/math/vectorize.h"
#include "kernels/shape/walk.h"

namespace sluice {
namespace {

enum class Adjustment { kBrightness, kContrast, kSaturation, kHue };
constexpr std::array<std::string_view, 4> kAdjustments{"brightness", "contrast", "saturation",
                                                       "hue"};

template <class T>
constexpr float kWhite = std::integral<T> ? 255 : 1;

template <class T>
T to_sample(float value) {
  const float low = value < 0 ? 0 : value, within = low > kWhite<T> ? kWhite<T> : low;
  if constexpr (std::integral<T>) {
    return static_cast<T>(static_cast<int32_t>(within));
  } else {
    return within;
  }
}

template <class T>
float luma(const T* pixel) {
  const float gray = std::fma(static_cast<float>(pixel[2]), 0.114F,
                              std::fma(static_cast<float>(pixel[1]), 0.587F, pixel[0] * 0.2989F));
  return std::integral<T> ? std::floor(gray) : gray;
}

// Moves each sample away from `gray` by the factor.
template <class T>
void scale_samples(T* samples, int64_t count, float gray, double factor) {
  const auto own = static_cast<float>(factor), rest = static_cast<float>(1 - factor);
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) {
    samples[i] = to_sample<T>(std::fma(gray, rest, samples[i] * own));
  }
}

template <class T, int kChannels>
float mean_gray(const T* samples, int64_t pixels) {
  double total = 0;
#pragma omp simd reduction(+ : total)
  for (int64_t i = 0; i < pixels; ++i) total += kChannels == 3 ? luma(samples + 3 * i) : samples[i];
  return static_cast<float>(total / static_cast<double>(pixels));
}

template <class T>
void scale_saturation(T* samples, int64_t pixels, double factor) {
  const auto own = static_cast<float>(factor), rest = static_cast<float>(1 - factor);
#pragma omp simd
  for (int64_t i = 0; i < pixels; ++i) {
    T* pixel = samples + 3 * i;
    const float gray = luma(pixel);
    pixel[0] = to_sample<T>(std::fma(gray, rest, pixel[0] * own));
    pixel[1] = to_sample<T>(std::fma(gray, rest, pixel[1] * own));
    pixel[2] = to_sample<T>(std::fma(gray, rest, pixel[2] * own));
  }
}

template <class T>
void turn_hue(T* samples, int64_t pixels, float turn) {
  constexpr float kToUnit = 1 / kWhite<T>, kFromUnit = std::integral<T> ? 255.999F : 1;
#pragma omp simd
  for (int64_t i = 0; i < pixels; ++i) {
    T* pixel = samples + 3 * i;
    const float red = pixel[0] * kToUnit, green = pixel[1] * kToUnit, blue = pixel[2] * kToUnit;
    const float high = red > green ? red : green, value = high > blue ? high : blue;
    const float low = red < green ? red : green, chroma = value - (low < blue ? low : blue);
    // The hue in sixths of the circle, from red.
    const float lean = value == red ? green - blue : value == green ? blue - red : red - green;
    const float primary = value == red ? 0.0F : value == green ? 2.0F : 4.0F;
    const float hue = primary + lean / (chroma > 0 ? chroma : 1) + 6 * turn;
    // A channel is at its maximum within a sixth of the circle from its own hue, and at its minimum
    // beyond two sixths.
    const auto channel = [=](float own_hue) {
      const float away = hue - own_hue;
      const float distance = std::abs(away - 6 * std::floor(away * (1.0F / 6) + 0.5F));
      return to_sample<T>((value - chroma * to_sample<float>(distance - 1)) * kFromUnit);
    };
    pixel[0] = channel(0);
    pixel[1] = channel(2);
    pixel[2] = channel(4);
  }
}

template <class T>
void adjust_image(T* samples, int64_t pixels, int64_t channels, Adjustment what, double factor) {
  if (what == Adjustment::kBrightness) {
    scale_samples(samples, pixels * channels, 0, factor);
  } else if (what == Adjustment::kContrast) {
    const float gray =
        channels == 3 ? mean_gray<T, 3>(samples, pixels) : mean_gray<T, 1>(samples, pixels);
    scale_samples(samples, pixels * channels, gray, factor);
  } else if (channels == 3 && what == Adjustment::kSaturation) {
    scale_saturation(samples, pixels, factor);
  } else if (channels == 3) {
    turn_hue(samples, pixels, static_cast<float>(factor));
  }
}

void check_gray_or_rgb(const Shape& shape) {
  const int64_t channels = ImageSizes(shape).channels();
  if (channels >= 0 && channels != 1 && channels != 3) {
    fail("the image must have 1 or 3 channels, but is {}", to_string(shape));
  }
}

std::vector<Type> infer_image_adjust(const InferContext& context) {
  check_pixel_dtype(context.args[0].dtype());
  check_gray_or_rgb(context.args[0].shape());
  if (context.args[1].shape().rank() > 1) fail("`order` must be a scalar or a vector");
  return {context.args[0]};
}

std::vector<std::pair<Adjustment, double>> listed_adjustments(const KernelContext& context) {
  // Above this, a product with a sample could be infinite.
  constexpr double kGreatestFactor = 1e30;
  std::vector<std::pair<Adjustment, double>> listed;
  for (const int64_t number : context.arg(1).values<int64_t>()) {
    if (number < 0 || number >= std::ssize(kAdjustments)) {
      fail("`order` holds numbers from 0 to 3, not {}", number);
    }
    const auto what = static_cast<Adjustment>(number);
    const double factor = context.real(2 + static_cast<int>(number));
    const bool is_hue = what == Adjustment::kHue;
    if (!(is_hue ? std::abs(factor) <= 0.5 : factor >= 0)) {
      fail("{} must be {}, not {}", kAdjustments[number],
           is_hue ? "from -0.5 to 0.5" : "at least 0", factor);
    }
    listed.emplace_back(what, std::min(factor, kGreatestFactor));
  }
  return listed;
}

void compute_image_adjust(KernelContext& context) {
  check_gray_or_rgb(context.arg(0).shape());
  const std::vector<std::pair<Adjustment, double>> listed = listed_adjustments(context);
  Tensor image = context.take_writable(0);
  if (image.count() == 0) return context.set(0, std::move(image));
  const ImageSizes sizes(image.shape());
  const int64_t pixels = sizes.height() * sizes.width(), channels = sizes.channels();
  const auto adjust_all = [&]<class T>(T* samples) {
    const auto adjust = vectorized<&adjust_image<T>>();
    for_ranges(context.host(), sizes.images(), pixels * channels, [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) {
        for (const auto& [what, factor] : listed) {
          adjust(samples + i * pixels * channels, pixels, channels, what, factor);
        }
      }
    });
  };
  if (image.dtype() == DType::kUint8) {
    adjust_all(writable_elements<uint8_t>(image));
  } else {
    adjust_all(writable_elements<float>(image));
  }
  context.set(0, std::move(image));
}

}  // namespace

void add_adjust_kernel(Registry& registry) {
  registry.add({.name = "image_adjust",
                .doc =
                    "A gray or RGB image after the changes that `order` lists: 0 for brightness, "
                    "1 for contrast, 2 for saturation, 3 for hue.",
                .args = {{"image", Role::kNumber},
                         {.name = "order", .role = Role::kTensor, .dtype = DType::kInt64},
                         {"brightness", Role::kReal},
                         {"contrast", Role::kReal},
                         {"saturation", Role::kReal},
                         {"hue", Role::kReal}},
                .infer = infer_image_adjust,
                .compute = compute_image_adjust,
                .effects = Effects::kNone});
}

}  // namespace sluice
