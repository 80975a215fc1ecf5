#include "kernels/files/lazy_image.h"

#include <algorithm>
#include <cstring>

#include "base/limits.h"
#include "io/formats.h"
#include "kernels/files/common.h"
#include "kernels/files/resample.h"

namespace sluice {
namespace {

class PresentImage final : public LazyImage {
 public:
  explicit PresentImage(Tensor pixels)
      : LazyImage(pixels.dtype(), pixels.shape()), pixels_(std::move(pixels)) {}
  ImagePart part(KernelContext&, const ImageBox&) const override {
    return {pixels_, sizes.whole()};
  }
  Tensor blank(KernelContext&) const override { return pixels_; }

 private:
  Tensor pixels_;
};

class EncodedImage final : public LazyImage {
 public:
  explicit EncodedImage(CheckedImage file)
      : LazyImage(DType::kUint8, file.shape()), file_(std::move(file)) {}
  ImagePart part(KernelContext&, const ImageBox& box) const override { return file_.decode(box); }

 private:
  CheckedImage file_;
};

class CroppedImage final : public LazyImage {
 public:
  CroppedImage(LazyImagePointer image, const ImageBox& box)
      : LazyImage(image->dtype, image->sizes.with(box.height, box.width)),
        image_(std::move(image)),
        box_(box) {}

  ImagePart part(KernelContext& context, const ImageBox& box) const override {
    ImagePart part =
        image_->part(context, {box_.top + box.top, box_.left + box.left, box.height, box.width});
    part.box.top -= box_.top;
    part.box.left -= box_.left;
    return part;
  }

 private:
  LazyImagePointer image_;
  ImageBox box_;
};

class ResizedImage final : public LazyImage {
 public:
  ResizedImage(LazyImagePointer image, int64_t height, int64_t width, bool nearest)
      : LazyImage(image->dtype, image->sizes.with(height, width)),
        image_(std::move(image)),
        nearest_(nearest) {}

  ImagePart part(KernelContext& context, const ImageBox& box) const override {
    // Allocates first, which also refuses sizes for which the taps would not fit in memory.
    Tensor pixels = context.allocate(dtype, sizes.with(box.height, box.width));
    const Resampling resampling(image_->sizes, sizes, nearest_, box);
    const ImagePart source = image_->part(context, resampling.source());
    resampling.run(context.host(), source, pixels);
    return {std::move(pixels), box};
  }

 private:
  LazyImagePointer image_;
  bool nearest_;
};

struct HeldImage final : Resource {
  explicit HeldImage(LazyImagePointer image) : image(std::move(image)) {}
  // This resource is never live at a safe point, so no snapshot saves it.
  std::vector<Tensor> save() const override {
    fail("an image that is not made yet cannot be saved");
  }

  LazyImagePointer image;
};

void hand_on(KernelContext& context, LazyImagePointer image) {
  context.set(0, image->blank(context));
  context.set(1, make_resource<HeldImage>(std::move(image)));
}

LazyImagePointer open_image(std::string_view bytes, const Type& type, bool upright) {
  // A shorter file is decoded whole in less time than it takes to check and cut it.
  constexpr size_t kFewestBytes = 8 << 10;
  if (bytes.size() >= kFewestBytes) {
    std::optional<CheckedImage> checked = CheckedImage::check(bytes, type, upright);
    if (checked) return std::make_shared<EncodedImage>(std::move(*checked));
  }
  return as_lazy_image(decode_image(bytes, type, upright));
}

void load_lazily(KernelContext& context) {
  const LoadOptions options = load_options(context.attrs());
  InputFile input = open_for_kernel(context, joined_path(context));
  if (!options.names.empty() || picks_positions(options) ||
      format_of(input) != FileFormat::kImage) {
    return hand_on(context, as_lazy_image(read_tensor(std::move(input), options)));
  }
  const std::string bytes = input.read_rest(limits::kImageBytes);
  LazyImagePointer image;
  try {
    image = open_image(bytes, *options.type, options.upright);
  } catch (const Error& error) {
    input.refuse_for(error);
  }
  context.set(0, conform(input, image->blank(context), *options.type));
  context.set(1, make_resource<HeldImage>(std::move(image)));
}

void decode_lazily(KernelContext& context) {
  const Tensor& bytes = context.arg(0);
  hand_on(context, open_image({elements<char>(bytes), byte_count(bytes)},
                              decoded_type(context.attrs()), context.attrs().flag("upright")));
}

// The kernel is declared with effects, so that no other pass moves or merges it.
Kernel lazy_signature(const Kernel& plain, bool hands_on) {
  return {.name = "lazy_" + plain.name,
          .args = plain.args,
          .attrs = plain.attrs,
          .infer =
              [infer = plain.infer, hands_on](InferContext context) {
                if (context.args.back().kind() == Type::Kind::kResource) {
                  context.args.pop_back();
                  context.literals.pop_back();
                }
                std::vector<Type> types = infer(context);
                if (hands_on) types.push_back(Type::resource(kLazyImageKind));
                return types;
              },
          .blocking = plain.blocking,
          .unpredictable = plain.unpredictable};
}

}  // namespace

Tensor LazyImage::whole(KernelContext& context) const {
  if (std::ranges::count(sizes.shape, 0) > 0) return context.allocate(dtype, sizes.shape);
  const auto [pixels, box] = part(context, sizes.whole());
  if (box == sizes.whole()) return pixels;
  Tensor result = context.allocate(dtype, sizes.shape);
  const size_t pixel = sizes.channels() * element_bytes(dtype);
  const int64_t height = sizes.height(), width = sizes.width();
  for (int64_t row = 0; row < sizes.images() * height; ++row) {
    const int64_t source =
        (row / height * box.height + row % height - box.top) * box.width - box.left;
    std::memcpy(writable_elements(result) + row * width * pixel, elements(pixels) + source * pixel,
                width * pixel);
  }
  return result;
}

LazyImagePointer as_lazy_image(Tensor pixels) {
  return std::make_shared<PresentImage>(std::move(pixels));
}

LazyImagePointer cropped_image(LazyImagePointer image, const KernelContext& call) {
  const ImageBox box{call.integer(1), call.integer(2), call.integer(3), call.integer(4)};
  const auto [top, left, height, width] = box;
  if (std::min({top, left, height, width}) < 0 || height > image->sizes.height() - top ||
      width > image->sizes.width() - left) {
    fail("{} rows from row {} and {} columns from column {} do not lie within {}", height, top,
         width, left, to_string(image->sizes.shape));
  }
  return std::make_shared<CroppedImage>(std::move(image), box);
}

LazyImagePointer resized_image(LazyImagePointer image, const KernelContext& call) {
  const int64_t height = call.integer(1), width = call.integer(2);
  if (std::min({height, width, image->sizes.height(), image->sizes.width()}) < 1) {
    fail("cannot resize {} to a height of {} and a width of {}", to_string(image->sizes.shape),
         height, width);
  }
  return std::make_shared<ResizedImage>(std::move(image), height, width,
                                        call.attrs().text("mode") == "nearest");
}

std::shared_ptr<const Kernel> lazy_source_kernel(const Kernel& plain) {
  auto kernel = std::make_shared<Kernel>(lazy_signature(plain, true));
  kernel->compute = plain.name == "load" ? load_lazily : decode_lazily;
  return kernel;
}

std::shared_ptr<const Kernel> lazy_step_kernel(const Kernel& plain, bool is_last) {
  auto kernel = std::make_shared<Kernel>(lazy_signature(plain, !is_last));
  kernel->args.push_back({.name = "source", .role = Role::kResource, .resource = kLazyImageKind});
  // The last step decodes, on a worker: the source has read the file by then.
  kernel->unpredictable = is_last;
  kernel->compute = [step = plain.name == "image_crop" ? cropped_image : resized_image,
                     is_last](KernelContext& context) {
    context.take(0);
    const LazyImagePointer image =
        step(context.resource<HeldImage>(context.arg_count() - 1).image, context);
    is_last ? context.set(0, image->whole(context)) : hand_on(context, image);
  };
  return kernel;
}

}  // namespace sluice
