#include <png.h>

#include <cstring>
#include <new>
#include <string>

#include "base/fail.h"
#include "io/image/decoders.h"
#include "tensor/body.h"

namespace sluice::image {
namespace {

// Joins big-endian pairs of bytes into 16-bit samples.
Tensor joined_samples(const Tensor& pairs) {
  const Shape& shape = pairs.shape();
  Tensor samples = allocate(shape[0], shape[1], shape[2] / 2, DType::kInt32);
  const auto* from = elements<uint8_t>(pairs);
  for (int32_t& sample : samples.mutable_values<int32_t>()) {
    sample = from[0] << 8 | from[1];
    from += 2;
  }
  return samples;
}

// libpng reports errors with longjmp, so whatever needs destroying lives here, outside the frames
// that the jump leaves. Its simplified interface would apply gamma to 16-bit samples.
class PngDecoder {
 public:
  PngDecoder(std::string_view bytes, Request request) : bytes_(bytes), request_(request) {}
  PngDecoder(const PngDecoder&) = delete;
  PngDecoder& operator=(const PngDecoder&) = delete;
  ~PngDecoder() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Decoded decode() {
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error, on_warning);
    info_ = png_create_info_struct(png_);
    if (info_ == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png_)) != 0) fail("offset {}: the PNG is damaged: {}", offset_, cause_);
    read_pixels();
    png_bytep exif = nullptr;
    png_uint_32 exif_bytes = 0;
    png_get_eXIf_1(png_, info_, &exif_bytes, &exif);
    return {png_get_bit_depth(png_, info_) == 16 ? joined_samples(image_) : image_,
            {exif, exif + exif_bytes}};
  }

 private:
  void read_pixels() {
    png_set_read_fn(png_, this, on_read);
    // libpng's own limit is a million pixels a side; ours is on the area.
    png_set_user_limits(png_, PNG_UINT_31_MAX, PNG_UINT_31_MAX);
    png_read_info(png_, info_);
    const int64_t height = png_get_image_height(png_, info_);
    const int64_t width = png_get_image_width(png_, info_);
    check_size(height, width);
    request_.samples == Samples::kLabels ? png_set_packing(png_) : png_set_expand(png_);
    if (request_.samples == Samples::kBytes) png_set_scale_16(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    image_ = allocate(height, width, static_cast<int64_t>(png_get_rowbytes(png_, info_)) / width);
    const int64_t row_bytes = image_.count() / height;
    for (int64_t row = 0; row < passes * height; ++row) {
      png_read_row(png_, writable_elements<uint8_t>(image_) + row % height * row_bytes, nullptr);
    }
    // EXIF data may follow the pixels.
    png_read_end(png_, request_.wants_exif ? info_ : nullptr);
  }

  static void on_read(png_structp png, png_bytep out, size_t count) {
    auto& self = *static_cast<PngDecoder*>(png_get_io_ptr(png));
    if (count > self.bytes_.size() - self.offset_) png_error(png, "it is cut short");
    std::memcpy(out, self.bytes_.data() + self.offset_, count);
    self.offset_ += count;
  }

  static void on_error(png_structp png, const char* cause) {
    static_cast<PngDecoder*>(png_get_error_ptr(png))->cause_ = cause;
    png_longjmp(png, 1);
  }

  // Warnings concern chunks that hold no pixels, such as colour profiles.
  static void on_warning(png_structp, const char*) {}

  std::string_view bytes_;
  Request request_;
  size_t offset_ = 0;
  std::string cause_;
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  Tensor image_;
};

}  // namespace

Decoded decode_png(std::string_view bytes, Request request) {
  return PngDecoder(bytes, request).decode();
}

}  // namespace sluice::image
