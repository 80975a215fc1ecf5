#include "io/image.h"

#include "base/fail.h"
#include "io/format_libraries.h"
#include "io/image/decoders.h"
#include "io/image/jpeg_scan.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

using ImageDecoder = image::Decoded (*)(std::string_view, image::Request);

// Returns null if the bytes are not an image.
ImageDecoder image_decoder_for(std::string_view bytes) {
  if (bytes.starts_with("\x89PNG")) return image::decode_png;
  if (bytes.starts_with("\xFF\xD8\xFF")) return image::decode_jpeg;
  if (bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a")) return image::decode_gif;
  if (bytes.size() < 16) return nullptr;
  if (bytes.starts_with("RIFF") && bytes.substr(8, 4) == "WEBP") return image::decode_webp;
  // A text table may begin with "BM" too, but has no zero at byte 15, where a BMP has the high part
  // of its header's size.
  return bytes.starts_with("BM") && bytes[15] == '\0' ? image::decode_bmp : nullptr;
}

image::Samples samples_for(DType dtype, int64_t channels) {
  if (dtype == DType::kUint8) return image::Samples::kBytes;
  return channels == 1 && !is_float(dtype) ? image::Samples::kLabels : image::Samples::kDeep;
}

}  // namespace

bool starts_like_image(std::string_view bytes) { return image_decoder_for(bytes) != nullptr; }

Tensor decode_image(std::string_view bytes, const std::optional<Type>& type, bool upright) {
  if (bytes.empty()) fail("the image is empty");
  const ImageDecoder decode = image_decoder_for(bytes);
  if (decode == nullptr) fail("not a PNG, JPEG, WebP, GIF or BMP image");
  load_format_libraries();
  const Type wanted = type.value_or(Type(DType::kUint8, {-1, -1, -1}));
  const int rank = wanted.shape().rank();
  const int64_t channels = rank == 2 ? 1 : rank == 3 ? wanted.shape()[2] : -1;
  auto [pixels, exif] = decode(bytes, {samples_for(wanted.dtype(), channels), upright});
  if (channels >= 0) pixels = image::with_channels(pixels, channels);
  if (upright) pixels = image::turned_upright(pixels, image::orientation_in(exif));
  return rank == 2 ? pixels.reshaped({pixels.shape()[0], pixels.shape()[1]}) : pixels;
}

std::optional<CheckedImage> CheckedImage::check(std::string_view bytes, const Type& type,
                                                bool upright) {
  const int rank = type.shape().rank();
  const bool has_channels = rank == 3 && type.shape()[2] >= 1 && type.shape()[2] <= 4;
  if (image_decoder_for(bytes) != image::decode_jpeg || (rank != 2 && !has_channels)) return {};
  load_format_libraries();
  CheckedImage checked;
  checked.scan_ = image::JpegScan::read(bytes);
  if (!checked.scan_) return {};
  const image::JpegLayout& layout = checked.scan_->layout();
  if (upright) checked.orientation_ = image::orientation_in(layout.exif);
  const ImageBox whole = image::upright_box({0, 0, layout.height, layout.width}, layout.height,
                                            layout.width, checked.orientation_);
  checked.shape_ = type.shape();
  checked.shape_[0] = whole.height;
  checked.shape_[1] = whole.width;
  return checked;
}

ImagePart CheckedImage::decode(const ImageBox& box) const {
  const int64_t height = scan_->layout().height, width = scan_->layout().width;
  const auto [file, stored] = scan_->cut(image::stored_box(box, height, width, orientation_));
  return {decode_image(file, Type(DType::kUint8, shape_), orientation_ != 1),
          image::upright_box(stored, height, width, orientation_)};
}

}  // namespace sluice
