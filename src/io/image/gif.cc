#include <gif_lib.h>

#include <algorithm>
#include <cstring>

#include "base/fail.h"
#include "io/image/decoders.h"
#include "tensor/body.h"

namespace sluice::image {
namespace {

// Reads the first frame, record by record: DGifSlurp would allocate every frame with no limit.
class GifDecoder {
 public:
  explicit GifDecoder(std::string_view bytes) : bytes_(bytes) {}
  GifDecoder(const GifDecoder&) = delete;
  GifDecoder& operator=(const GifDecoder&) = delete;
  ~GifDecoder() { DGifCloseFile(gif_, nullptr); }

  Tensor decode(Samples samples) {
    int error = 0;
    gif_ = DGifOpen(this, on_read, &error);
    if (gif_ == nullptr) refuse(GifErrorString(error));
    find_frame();
    Tensor indices = read_frame();
    if (samples == Samples::kLabels) return indices;
    return look_up(indices, palette(), is_transparent() ? 4 : 3);
  }

 private:
  bool is_transparent() const { return control_.TransparentColor != NO_TRANSPARENT_COLOR; }

  void find_frame() {
    GifRecordType record{};
    for (check(DGifGetRecordType(gif_, &record)); record == EXTENSION_RECORD_TYPE;
         check(DGifGetRecordType(gif_, &record))) {
      int kind = 0;
      GifByteType* block = nullptr;
      check(DGifGetExtension(gif_, &kind, &block));
      if (kind == GRAPHICS_EXT_FUNC_CODE && block != nullptr) {
        check(DGifExtensionToGCB(block[0], block + 1, &control_));
      }
      while (block != nullptr) check(DGifGetExtensionNext(gif_, &block));
    }
    if (record != IMAGE_DESC_RECORD_TYPE) refuse("it has no frame");
    check(DGifGetImageDesc(gif_));
  }

  // The frame lies on a canvas, which grows if the frame reaches past it, as it does in browsers.
  Tensor read_frame() {
    const GifImageDesc& frame = gif_->Image;
    check_size(frame.Height, frame.Width);
    const int64_t width = std::max(gif_->SWidth, frame.Left + frame.Width);
    Tensor indices = allocate(std::max(gif_->SHeight, frame.Top + frame.Height), width, 1);
    auto* canvas = writable_elements<GifPixelType>(indices);
    std::fill_n(canvas, indices.count(),
                is_transparent() ? control_.TransparentColor : gif_->SBackGroundColor);
    const auto read_rows = [&](int first, int step) {
      for (int row = first; row < frame.Height; row += step) {
        check(DGifGetLine(gif_, canvas + (frame.Top + row) * width + frame.Left, frame.Width));
      }
    };
    read_rows(0, frame.Interlace ? 8 : 1);
    for (int step = 8; frame.Interlace && step > 1; step /= 2) read_rows(step / 2, step);
    return indices;
  }

  Palette palette() const {
    const ColorMapObject* map =
        gif_->Image.ColorMap != nullptr ? gif_->Image.ColorMap : gif_->SColorMap;
    if (map == nullptr) refuse("it has no palette");
    Palette colours;
    for (int i = 0; i < std::ssize(colours); ++i) {
      const GifColorType colour = i < map->ColorCount ? map->Colors[i] : GifColorType{};
      const uint8_t alpha = i == control_.TransparentColor ? 0 : UINT8_MAX;
      colours[i] = {colour.Red, colour.Green, colour.Blue, alpha};
    }
    return colours;
  }

  void check(int status) const {
    if (status != GIF_OK) refuse(GifErrorString(gif_->Error));
  }

  // giflib has no message for some errors, so `cause` may be null.
  [[noreturn]] void refuse(const char* cause) const {
    if (is_cut_) cause = "it is cut short";
    fail("offset {}: the GIF is damaged: {}", offset_, cause != nullptr ? cause : "a bad record");
  }

  static int on_read(GifFileType* gif, GifByteType* out, int count) {
    auto& self = *static_cast<GifDecoder*>(gif->UserData);
    const std::string_view piece = self.bytes_.substr(self.offset_, count);
    std::memcpy(out, piece.data(), piece.size());
    self.offset_ += piece.size();
    self.is_cut_ = self.is_cut_ || std::ssize(piece) < count;
    return static_cast<int>(piece.size());
  }

  std::string_view bytes_;
  size_t offset_ = 0;
  bool is_cut_ = false;
  GifFileType* gif_ = nullptr;
  GraphicsControlBlock control_{.TransparentColor = NO_TRANSPARENT_COLOR};
};

}  // namespace

Decoded decode_gif(std::string_view bytes, Request request) {
  return {GifDecoder(bytes).decode(request.samples)};
}

}  // namespace sluice::image
