#include <webp/demux.h>

#include <cstring>
#include <memory>

#include "base/fail.h"
#include "io/image/decoders.h"
#include "tensor/body.h"

namespace sluice::image {
namespace {

std::string webp_exif(const WebPDemuxer* chunks) {
  WebPChunkIterator chunk;
  if (WebPDemuxGetChunk(chunks, "EXIF", 1, &chunk) == 0) return "";
  std::string exif(reinterpret_cast<const char*>(chunk.chunk.bytes), chunk.chunk.size);
  WebPDemuxReleaseChunkIterator(&chunk);
  return exif;
}

}  // namespace

// The animation decoder also handles a still image, as a single frame.
Decoded decode_webp(std::string_view bytes, Request request) {
  const WebPData data{reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()};
  WebPBitstreamFeatures features;
  if (WebPGetFeatures(data.bytes, data.size, &features) != VP8_STATUS_OK) {
    fail("the WebP is damaged: its header is cut short or malformed");
  }
  Tensor pixels = allocate(features.height, features.width, 4);
  const std::unique_ptr<WebPAnimDecoder, void (*)(WebPAnimDecoder*)> frames(
      WebPAnimDecoderNew(&data, nullptr), WebPAnimDecoderDelete);
  WebPAnimInfo canvas;
  if (WebPAnimDecoderGetInfo(frames.get(), &canvas) == 0 ||
      canvas.canvas_height != pixels.shape()[0] || canvas.canvas_width != pixels.shape()[1]) {
    fail("the WebP is damaged: it is cut short, or its chunks are malformed");
  }
  uint8_t* rgba = nullptr;
  int milliseconds = 0;
  if (WebPAnimDecoderGetNext(frames.get(), &rgba, &milliseconds) == 0) {
    fail("the WebP is damaged: its pixels cannot be decoded");
  }
  std::memcpy(writable_elements(pixels), rgba, byte_count(pixels));
  return {with_channels(pixels, features.has_alpha != 0 ? 4 : 3),
          request.wants_exif ? webp_exif(WebPAnimDecoderGetDemuxer(frames.get())) : ""};
}

}  // namespace sluice::image
