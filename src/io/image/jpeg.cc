// The headers of libjpeg need this order.
// clang-format off
#include <cstdio>
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include <algorithm>
#include <array>
#include <csetjmp>
#include <numeric>

#include "base/fail.h"
#include "base/limits.h"
#include "io/image/decoders.h"
#include "io/image/jpeg_scan.h"
#include "tensor/body.h"

namespace sluice::image {
namespace {

// Adobe's programs, which write nearly all such files, store the inks inverted.
Tensor cmyk_to_rgb(const Tensor& inks, bool inverted) {
  Tensor image = allocate(inks.shape()[0], inks.shape()[1], 3);
  const auto* from = elements<uint8_t>(inks);
  auto light = [&](int64_t at) { return inverted ? from[at] : UINT8_MAX - from[at]; };
  for (int64_t i = 0; i < image.count(); ++i) {
    const int64_t pixel = i / 3 * 4;
    writable_elements<uint8_t>(image)[i] = (light(pixel + i % 3) * light(pixel + 3) + 127) / 255;
  }
  return image;
}

HuffmanTable copy_of(const JHUFF_TBL& stored) {
  HuffmanTable table;
  std::copy_n(stored.bits + 1, table.counts.size(), table.counts.begin());
  table.symbols.assign(stored.huffval,
                       stored.huffval + std::reduce(table.counts.begin(), table.counts.end(), 0));
  return table;
}

// libjpeg reports errors with longjmp, so whatever needs destroying lives here, outside the frames
// that the jump leaves.
class JpegDecoder {
 public:
  JpegDecoder() {
    jpeg_.err = jpeg_std_error(&errors_);
    jpeg_.client_data = this;
    errors_.error_exit = on_error;
    errors_.emit_message = on_message;
  }
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;
  ~JpegDecoder() { jpeg_destroy_decompress(&jpeg_); }

  Decoded decode(std::string_view bytes) {
    if (setjmp(landing_) != 0) fail("the JPEG is damaged: {}", cause_.data());
    read_pixels(bytes);
    return {image_.shape()[2] == 4 ? cmyk_to_rgb(image_, jpeg_.saw_Adobe_marker != 0) : image_,
            std::string(exif_)};
  }

  std::optional<JpegLayout> read_layout(std::string_view bytes) {
    if (setjmp(landing_) != 0) return {};
    read_header(bytes);
    if (jpeg_has_multiple_scans(&jpeg_) || jpeg_.arith_code || jpeg_.data_precision != 8) return {};
    check_size(jpeg_.output_height, jpeg_.output_width);
    // This checks the tables, and reads none of the scan.
    jpeg_start_decompress(&jpeg_);
    return layout_of_scan(bytes.size() - jpeg_.src->bytes_in_buffer);
  }

 private:
  JpegLayout layout_of_scan(size_t offset) const {
    const bool interleaves = jpeg_.comps_in_scan > 1;
    JpegLayout layout{.height = jpeg_.output_height,
                      .width = jpeg_.output_width,
                      .mcu_height = DCTSIZE * (interleaves ? jpeg_.max_v_samp_factor : 1),
                      .mcu_width = DCTSIZE * (interleaves ? jpeg_.max_h_samp_factor : 1),
                      .restart_interval = jpeg_.restart_interval,
                      .scan_offset = offset,
                      .exif = std::string(exif_)};
    for (int i = 0; i < jpeg_.comps_in_scan; ++i) {
      const jpeg_component_info& component = *jpeg_.cur_comp_info[i];
      const int dc = component.dc_tbl_no, ac = component.ac_tbl_no;
      layout.blocks.insert(layout.blocks.end(),
                           interleaves ? component.h_samp_factor * component.v_samp_factor : 1,
                           {i, dc, ac});
      layout.dc_tables[dc] = copy_of(*jpeg_.dc_huff_tbl_ptrs[dc]);
      layout.ac_tables[ac] = copy_of(*jpeg_.ac_huff_tbl_ptrs[ac]);
    }
    return layout;
  }

  void read_header(std::string_view bytes) {
    jpeg_create_decompress(&jpeg_);
    jpeg_.progress = &progress_;
    jpeg_mem_src(&jpeg_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_set_marker_processor(&jpeg_, JPEG_APP0 + 1, on_app1);
    jpeg_read_header(&jpeg_, TRUE);
    if (jpeg_.out_color_space == JCS_UNKNOWN) fail("the JPEG has an unknown colour space");
    jpeg_calc_output_dimensions(&jpeg_);
  }

  void read_pixels(std::string_view bytes) {
    read_header(bytes);
    image_ = allocate(jpeg_.output_height, jpeg_.output_width, jpeg_.output_components);
    jpeg_start_decompress(&jpeg_);
    const int64_t row_bytes = image_.count() / jpeg_.output_height;
    // libjpeg-turbo bypasses the cache when it writes an aligned row, so the next kernel would have
    // to fetch it from memory. An odd address prevents that.
    row_.resize(row_bytes + 1);
    JSAMPROW row = &row_[1];
    for (int64_t at = 0; at < image_.count(); at += row_bytes) {
      jpeg_read_scanlines(&jpeg_, &row, 1);
      std::copy_n(row, row_bytes, writable_elements<uint8_t>(image_) + at);
    }
    jpeg_finish_decompress(&jpeg_);
  }

  [[noreturn]] static void on_error(j_common_ptr jpeg) {
    auto& self = *static_cast<JpegDecoder*>(jpeg->client_data);
    jpeg->err->format_message(jpeg, self.cause_.data());
    std::longjmp(self.landing_, 1);
  }

  // A segment that holds EXIF or XMP data, behind a length that counts its own two bytes. All the
  // rest of the file is in the source's buffer. jpeg_save_markers would copy every such segment.
  static boolean on_app1(j_decompress_ptr jpeg) {
    auto& self = *static_cast<JpegDecoder*>(jpeg->client_data);
    const JOCTET* next = jpeg->src->next_input_byte;
    const size_t left = jpeg->src->bytes_in_buffer;
    const size_t length = left < 2 ? 2 : std::max(next[0] << 8 | next[1], 2);
    if (length > left) ERREXIT(jpeg, JERR_INPUT_EOF);
    const std::string_view segment(reinterpret_cast<const char*>(next) + 2, length - 2);
    if (self.exif_.empty() && segment.starts_with(kExifMark)) self.exif_ = segment;
    jpeg->src->skip_input_data(jpeg, static_cast<int64_t>(length));
    return TRUE;
  }

  // libjpeg only warns of missing or corrupt data, and makes up gray pixels for it. The exceptions
  // here are quirks of cameras and editors that leave the pixels whole. Extra bytes after a scan
  // could also be caused by damage within it, but JPEG has no checksum to detect that.
  static void on_message(j_common_ptr jpeg, int level) {
    const int code = jpeg->err->msg_code;
    const bool harmless = code == JWRN_JFIF_MAJOR || code == JWRN_ADOBE_XFORM ||
                          code == JWRN_NOT_SEQUENTIAL || code == JWRN_EXTRANEOUS_DATA;
    if (level < 0 && !harmless) on_error(jpeg);
  }

  // Each scan of a progressive image costs a pass over all of it, however short the scan is.
  static void on_progress(j_common_ptr jpeg) {
    if (reinterpret_cast<j_decompress_ptr>(jpeg)->input_scan_number <= limits::kJpegScans) return;
    auto& self = *static_cast<JpegDecoder*>(jpeg->client_data);
    self.cause_ = {"it has more scans than the limit"};
    std::longjmp(self.landing_, 1);
  }

  jpeg_decompress_struct jpeg_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{.progress_monitor = on_progress};
  std::jmp_buf landing_{};
  std::array<char, JMSG_LENGTH_MAX> cause_{};
  std::string_view exif_;
  std::vector<uint8_t> row_;
  Tensor image_;
};

}  // namespace

Decoded decode_jpeg(std::string_view bytes, Request /*request*/) {
  return JpegDecoder().decode(bytes);
}

std::optional<JpegLayout> read_jpeg_layout(std::string_view bytes) {
  return JpegDecoder().read_layout(bytes);
}

}  // namespace sluice::image
