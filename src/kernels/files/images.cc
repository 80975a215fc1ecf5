// Kernels on images: [height, width], [height, width, channels], or a batch of the latter.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/text.h"
#include "io/image.h"
#include "kernels/files/common.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

struct ImageSizes {
  explicit ImageSizes(const Shape& shape) : shape(shape), axis(shape.rank() == 4 ? 1 : 0) {
    if (shape.rank() < 2 || shape.rank() > 4) {
      fail("an image is [height, width], [height, width, channels] or a batch of those, not {}",
           to_string(shape));
    }
  }

  int64_t images() const { return axis == 1 ? shape[0] : 1; }
  int64_t height() const { return shape[axis]; }
  int64_t width() const { return shape[axis + 1]; }
  int64_t channels() const { return shape.rank() > 2 ? shape[axis + 2] : 1; }
  Shape with(int64_t height, int64_t width) const {
    Shape result = shape;
    result[axis] = height;
    result[axis + 1] = width;
    return result;
  }

  Shape shape;
  int axis;
};

// For kernels whose last two operands are the new height and width.
std::vector<Type> infer_image_of_size(const InferContext& context) {
  auto size = [](const Tensor& literal) {
    return literal.has_value() ? std::max<int64_t>(literal.item<int64_t>(), -1) : -1;
  };
  const ImageSizes image(context.args[0].shape());
  return {Type(context.args[0].dtype(),
               image.with(size(context.literals.end()[-2]), size(context.literals.back())))};
}

Type decoded_type(const Attrs& attrs) {
  const std::string& format = attrs.text("pixel_format");
  if (format != "RGB" && format != "BGR" && format != "Grayscale") {
    fail("pixel_format is RGB, BGR or Grayscale, not {}", quote(format));
  }
  return {DType::kUint8, {-1, -1, format == "Grayscale" ? 1 : 3}};
}

void compute_image_decoder(KernelContext& context) {
  const Tensor& bytes = context.arg(0);
  Tensor image = decode_image({elements<char>(bytes), byte_count(bytes)},
                              decoded_type(context.attrs()), context.attrs().flag("upright"));
  if (context.attrs().text("pixel_format") == "BGR") {
    const std::span<uint8_t> values = image.mutable_values<uint8_t>();
    for (size_t i = 0; i < values.size(); i += 3) std::swap(values[i], values[i + 2]);
  }
  context.set(0, std::move(image));
}

// The run of old pixels that makes one new pixel along an axis.
struct Taps {
  int64_t first;
  std::vector<float> weights;
};

// A triangle filter that widens when shrinking, so that every old pixel counts.
std::vector<Taps> resampling_taps(int64_t from, int64_t to, bool nearest) {
  const double scale = static_cast<double>(from) / static_cast<double>(to);
  const double reach = std::max(scale, 1.0);
  std::vector<Taps> all(to);
  for (int64_t i = 0; i < to; ++i) {
    const double centre = (static_cast<double>(i) + 0.5) * scale;
    if (nearest) {
      all[i] = {std::min(static_cast<int64_t>(centre), from - 1), {1}};
      continue;
    }
    all[i].first = std::max<int64_t>(std::llround(centre - reach), 0);
    float total = 0;
    for (int64_t j = all[i].first; j < std::min<int64_t>(std::llround(centre + reach), from); ++j) {
      const double distance = std::abs(static_cast<double>(j) + 0.5 - centre) / reach;
      total += all[i].weights.emplace_back(std::max(1 - distance, 0.0));
    }
    for (float& weight : all[i].weights) weight /= total;
  }
  return all;
}

// Mixes whole rows first, which vectorizes, and then the pixels of the one row that results.
template <class T>
void resample(const T* in, const ImageSizes& sizes, std::span<const Taps> rows,
              std::span<const Taps> columns, T* out) {
  const int64_t channels = sizes.channels();
  std::vector<float> mixed(sizes.width() * channels);
  for (int64_t image = 0; image < sizes.images(); ++image, in += sizes.height() * mixed.size()) {
    for (const Taps& row : rows) {
      std::ranges::fill(mixed, 0.0F);
      const T* source = in + row.first * mixed.size();
      for (const float weight : row.weights) {
        for (float& sum : mixed) sum += weight * *source++;
      }
      for (const Taps& column : columns) {
        for (int64_t channel = 0; channel < channels; ++channel) {
          float sum = std::integral<T> ? 0.5F : 0;
          for (size_t j = 0; j < column.weights.size(); ++j) {
            sum += column.weights[j] * mixed[(column.first + j) * channels + channel];
          }
          *out++ = static_cast<T>(std::integral<T> ? std::min(sum, 255.0F) : sum);
        }
      }
    }
  }
}

std::vector<Type> infer_image_resize(const InferContext& context) {
  const DType dtype = context.args[0].dtype();
  if (dtype != DType::kUint8 && computed_as(dtype) != DType::kFloat32) {
    fail("the image must be UINT8, or floats of 16 or 32 bits, not {}", to_string(dtype));
  }
  const std::string& mode = context.attrs.text("mode");
  if (mode != "linear" && mode != "nearest") fail("mode is linear or nearest, not {}", quote(mode));
  return infer_image_of_size(context);
}

void compute_image_resize(KernelContext& context) {
  const Tensor& image = context.arg(0);
  const ImageSizes sizes(image.shape());
  const int64_t height = context.integer(1);
  const int64_t width = context.integer(2);
  if (std::min({height, width, sizes.height(), sizes.width()}) < 1) {
    fail("cannot resize {} to a height of {} and a width of {}", to_string(image.shape()), height,
         width);
  }
  Tensor result = context.allocate(image.dtype(), sizes.with(height, width));
  if (result.count() == 0) return context.set(0, std::move(result));
  const bool nearest = context.attrs().text("mode") == "nearest";
  const std::vector<Taps> rows = resampling_taps(sizes.height(), height, nearest);
  const std::vector<Taps> columns = resampling_taps(sizes.width(), width, nearest);
  if (image.dtype() == DType::kUint8) {
    resample(elements<uint8_t>(image), sizes, rows, columns, writable_elements<uint8_t>(result));
  } else {
    resample(elements<float>(image), sizes, rows, columns, writable_elements<float>(result));
  }
  context.set(0, std::move(result));
}

void compute_image_crop(KernelContext& context) {
  const Tensor& image = context.arg(0);
  const ImageSizes sizes(image.shape());
  const int64_t top = context.integer(1);
  const int64_t left = context.integer(2);
  const int64_t height = context.integer(3);
  const int64_t width = context.integer(4);
  if (std::min({top, left, height, width}) < 0 || height > sizes.height() - top ||
      width > sizes.width() - left) {
    fail("{} rows from row {} and {} columns from column {} do not lie within {}", height, top,
         width, left, to_string(image.shape()));
  }
  Tensor result = context.allocate(image.dtype(), sizes.with(height, width));
  const size_t pixel = sizes.channels() * element_bytes(image.dtype());
  for (int64_t row = 0; row < sizes.images() * height && result.count() > 0; ++row) {
    const int64_t source =
        (row / height * sizes.height() + top + row % height) * sizes.width() + left;
    std::memcpy(writable_elements(result) + row * width * pixel, elements(image) + source * pixel,
                width * pixel);
  }
  context.set(0, std::move(result));
}

// Reverses the order of the `count` items in each group, where an item is `size` elements.
template <class T>
void reverse_items(const Tensor& in, int64_t count, int64_t size, Tensor& out) {
  for (int64_t group = 0; group < in.count(); group += count * size) {
    const T* from = elements<T>(in) + group;
    T* to = writable_elements<T>(out) + group;
    if (size == 1) {
      std::reverse_copy(from, from + count, to);
      continue;
    }
    for (int64_t i = 0; i < count; ++i)
      std::copy_n(from + (count - 1 - i) * size, size, to + i * size);
  }
}

std::vector<Type> infer_image_flip(const InferContext& context) {
  if (context.args.size() > 1 && !context.args[1].is_scalar()) fail("`when` must be a scalar");
  return {Type(context.args[0].dtype(), ImageSizes(context.args[0].shape()).shape)};
}

void compute_image_flip(KernelContext& context) {
  if (context.arg_count() > 1 && !context.arg(1).item<bool>())
    return context.set(0, context.take(0));
  const Tensor& image = context.arg(0);
  const ImageSizes sizes(image.shape());
  const bool vertical = context.attrs().flag("vertical");
  Tensor result = context.allocate(image.dtype(), image.shape());
  visit_number(image.dtype(), [&]<class T>() {
    reverse_items<T>(image, vertical ? sizes.height() : sizes.width(),
                     sizes.channels() * (vertical ? sizes.width() : 1), result);
  });
  context.set(0, std::move(result));
}

}  // namespace

void add_image_kernels(Registry& registry) {
  registry.add(
      {.name = "image_decoder",
       .doc = "An image file's bytes as UINT8[height, width, channels].",
       .args = {{.name = "bytes", .role = Role::kTensor, .dtype = DType::kUint8}},
       .attrs = {{"pixel_format", AttrKind::kString, "RGB"}, {"upright", AttrKind::kInt, 0}},
       .infer = [](const InferContext& context) -> std::vector<Type> {
         return {decoded_type(context.attrs)};
       },
       .compute = compute_image_decoder,
       .effects = Effects::kNone,
       .unpredictable = true});
  registry.add(
      {.name = "image_resize",
       .doc = "An image at another size: linear, smoothed when it shrinks, or nearest.",
       .args = {{"image", Role::kNumber}, {"height", Role::kInteger}, {"width", Role::kInteger}},
       .attrs = {{"mode", AttrKind::kString, "linear"}},
       .infer = infer_image_resize,
       .compute = compute_image_resize,
       .effects = Effects::kNone});
  registry.add({.name = "image_crop",
                .doc = "A rectangle of an image, which must lie within it.",
                .args = {{"image", Role::kNumber},
                         {"top", Role::kInteger},
                         {"left", Role::kInteger},
                         {"height", Role::kInteger},
                         {"width", Role::kInteger}},
                .infer = infer_image_of_size,
                .compute = compute_image_crop,
                .effects = Effects::kNone});
  registry.add({.name = "image_flip",
                .doc = "An image mirrored left to right, or top to bottom, unless `when` is false.",
                .args = {{"image", Role::kNumber}, {"when", Role::kBool, Count::kOptional}},
                .attrs = {{"vertical", AttrKind::kInt, 0}},
                .infer = infer_image_flip,
                .compute = compute_image_flip,
                .effects = Effects::kNone});
}

}  // namespace sluice
