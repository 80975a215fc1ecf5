// Kernels on images: [height, width], [height, width, channels], or a batch of the latter.
#include <algorithm>
#include <cstring>

#include "base/text.h"
#include "io/image.h"
#include "kernels/files/common.h"
#include "kernels/files/image_gradients.h"
#include "kernels/files/lazy_image.h"
#include "kernels/math/vectorize.h"

namespace sluice {
namespace {

// For kernels whose last two operands are the new height and width.
std::vector<Type> infer_image_of_size(const InferContext& context) {
  auto size = [](const Tensor& literal) {
    return literal.has_value() ? std::max<int64_t>(literal.item<int64_t>(), -1) : -1;
  };
  const ImageSizes image(context.args[0].shape());
  return {Type(context.args[0].dtype(),
               image.with(size(context.literals.end()[-2]), size(context.literals.back())))};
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

std::vector<Type> infer_image_resize(const InferContext& context) {
  check_pixel_dtype(context.args[0].dtype());
  const std::string& mode = context.attrs.text("mode");
  if (mode != "linear" && mode != "nearest") fail("mode is linear or nearest, not {}", quote(mode));
  return infer_image_of_size(context);
}

void compute_image_resize(KernelContext& context) {
  context.set(0, resized_image(as_lazy_image(context.arg(0)), context)->whole(context));
}

void compute_image_crop(KernelContext& context) {
  context.set(0, cropped_image(as_lazy_image(context.arg(0)), context)->whole(context));
}

// Reverses the order of the `count` items in each group. An item has kBytes, or if that is 0,
// `bytes`.
template <int64_t kBytes>
void reverse_items(const std::byte* from, int64_t groups, int64_t count, int64_t bytes,
                   std::byte* to) {
  const int64_t size = kBytes > 0 ? kBytes : bytes;
  for (; groups > 0; --groups, from += count * size, to += count * size) {
    int64_t done = 0;
    if constexpr (kBytes == 3) {
      // Five pixels at a time. The 16th byte is overwritten by the next step.
      using Bytes = uint8_t __attribute__((vector_size(16)));
      for (; done + 5 < count; done += 5) {
        Bytes in;
        std::memcpy(&in, from + (count - done) * size - sizeof in, sizeof in);
        const Bytes out =
            __builtin_shufflevector(in, in, 13, 14, 15, 10, 11, 12, 7, 8, 9, 4, 5, 6, 1, 2, 3, 0);
        std::memcpy(to + done * size, &out, sizeof out);
      }
    }
#pragma omp simd
    for (int64_t i = done; i < count; ++i) {
      std::memcpy(to + i * size, from + (count - 1 - i) * size, size);
    }
  }
}

auto item_reverser(int64_t bytes) {
  if (bytes == 1) return vectorized<&reverse_items<1>>();
  if (bytes == 3) return vectorized<&reverse_items<3>>();
  if (bytes == 4) return vectorized<&reverse_items<4>>();
  return bytes == 12 ? &reverse_items<12> : &reverse_items<0>;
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
  const int64_t count = vertical ? sizes.height() : sizes.width();
  const int64_t groups = sizes.images() * (vertical ? 1 : sizes.height());
  if (image.count() > 0) {
    const int64_t bytes = static_cast<int64_t>(byte_count(image)) / groups / count;
    item_reverser(bytes)(elements(image), groups, count, bytes, writable_elements(result));
  }
  context.set(0, std::move(result));
}

}  // namespace

Type decoded_type(const CheckedAttributes& attrs) {
  const std::string& format = attrs.text("pixel_format");
  if (format != "RGB" && format != "BGR" && format != "Grayscale") {
    fail("pixel_format is RGB, BGR or Grayscale, not {}", quote(format));
  }
  return {DType::kUint8, {-1, -1, format == "Grayscale" ? 1 : 3}};
}

void add_image_kernels(Registry& registry) {
  registry.add({.name = "image_decoder",
                .doc = "An image file's bytes as UINT8[height, width, channels].",
                .args = {{.name = "bytes", .role = Role::kTensor, .dtype = DType::kUint8}},
                .attrs = {{"pixel_format", AttributeKind::kString, "RGB"},
                          {"upright", AttributeKind::kInt, 0}},
                .infer = [](const InferContext& context) -> std::vector<Type> {
                  return {decoded_type(context.attrs)};
                },
                .compute = compute_image_decoder,
                .effects = Effects::kNone,
                .unpredictable = true});
  registry.add(
      {.name = "image_resize",
       .doc = "Resizes an image by linear interpolation, antialiased when shrinking, or by the "
              "nearest pixel.",
       .args = {{"image", Role::kNumber}, {"height", Role::kInteger}, {"width", Role::kInteger}},
       .attrs = {{"mode", AttributeKind::kString, "linear"}},
       .infer = infer_image_resize,
       .compute = compute_image_resize,
       .gradient = differentiate_image_resize,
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
                .gradient = differentiate_image_crop,
                .effects = Effects::kNone});
  registry.add({.name = "image_flip",
                .doc = "An image mirrored left to right, or top to bottom, unless `when` is false.",
                .args = {{"image", Role::kNumber}, {"when", Role::kBool, Count::kOptional}},
                .attrs = {{"vertical", AttributeKind::kInt, 0}},
                .infer = infer_image_flip,
                .compute = compute_image_flip,
                .gradient = differentiate_image_flip,
                .effects = Effects::kNone});
}

}  // namespace sluice
