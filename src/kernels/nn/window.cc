#include "kernels/nn/window.h"

#include <algorithm>

#include "base/fail.h"
#include "base/limits.h"
#include "base/text.h"
#include "kernels/nn/pieces.h"

namespace sluice::dense {
namespace {

int64_t checked_window_size(std::string_view name, int64_t value, int64_t least) {
  if (value < least || value > limits::kWindowSize) {
    fail("{} holds {}, which is not from {} to {}", name, value, least, limits::kWindowSize);
  }
  return value;
}

// Element `index` of an attribute with `count` values. `least` is both the minimum and the default.
int64_t window_setting(const CheckedAttributes& attrs, std::string_view name, size_t count,
                       size_t index, int64_t least) {
  const std::span<const int64_t> values = attrs.integers(name);
  if (values.empty()) return least;
  if (values.size() != count) fail("{} must hold {} integers, not {}", name, count, values.size());
  return checked_window_size(name, values[index], least);
}

void share_padding(Slide& slide, int64_t total, bool more_after) {
  const int64_t half = total >> 1;  // Rounds down a negative total too.
  slide.pad_before = more_after ? half : total - half;
  slide.pad_after = total - slide.pad_before;
}

void pad_to_keep_size(Slide& slide, int64_t size, bool more_after, bool may_be_negative) {
  const int64_t total = (ceil_div(size, slide.stride) - 1) * slide.stride + slide.extent() - size;
  if (total >= 0 || !may_be_negative) {
    return share_padding(slide, std::max<int64_t>(total, 0), more_after);
  }
  slide.pad_before = (more_after ? total : total + 1) / 2;  // Towards zero, as ONNX Runtime does.
  slide.pad_after = total - slide.pad_before;
}

int64_t count_windows(const Slide& slide, int64_t size, EdgeRule edge) {
  const int64_t padded = slide.pad_before + size + slide.pad_after;
  const int64_t room = padded - slide.extent() + (edge.ceil_mode ? slide.stride - 1 : 0);
  if (size == 0 || room < (edge.overhang ? 1 - slide.stride : 0)) {
    fail("a window of {} does not fit in a size of {}, or {} with padding", slide.extent(), size,
         padded);
  }
  const int64_t last = room / slide.stride;
  const bool starts_beyond = last * slide.stride >= slide.pad_before + size;
  return edge.ceil_mode && !edge.overhang && starts_beyond ? last : last + 1;
}

// Reads the attributes, and calls finish(slide, axis, size) for each axis whose sizes are known.
std::array<Slide, 2> make_slides(const CheckedAttributes& attrs, const Images& images,
                                 std::array<int64_t, 2> taps,
                                 FunctionRef<void(Slide&, size_t, int64_t)> finish) {
  const std::string& mode = attrs.text("auto_pad");
  if (mode != "SAME_UPPER" && mode != "SAME_LOWER" && mode != "VALID" && mode != "NOTSET") {
    fail("auto_pad must be NOTSET, VALID, SAME_UPPER or SAME_LOWER, not {}", quote(mode));
  }
  if (mode != "NOTSET" && !attrs.integers("pads").empty()) fail("give pads or auto_pad, not both");
  std::array<Slide, 2> slides;
  for (const size_t axis : {0, 1}) {
    Slide& slide = slides[axis];
    slide = {.taps = taps[axis],
             .stride = window_setting(attrs, "strides", 2, axis, 1),
             .dilation = window_setting(attrs, "dilations", 2, axis, 1),
             .pad_before = window_setting(attrs, "pads", 4, axis, 0),
             .pad_after = window_setting(attrs, "pads", 4, axis + 2, 0),
             .outputs = -1};
    if (slide.taps == -1) continue;
    checked_window_size("the kernel's shape", slide.taps, 1);
    const int64_t size = axis == 0 ? images.height : images.width;
    // A declared size that no tensor can have is skipped, to avoid overflow; the run reports it.
    if (size >= 0 && size <= limits::kTensorBytes) finish(slide, axis, size);
  }
  return slides;
}

}  // namespace

Images Images::of(const Shape& shape, bool channels_last) {
  if (shape.rank() != 4) {
    fail("images must be {}, not {}",
         channels_last ? "[count, height, width, channels]" : "[count, channels, height, width]",
         to_string(shape));
  }
  return channels_last ? Images{shape[0], shape[3], shape[1], shape[2], true}
                       : Images{shape[0], shape[1], shape[2], shape[3], false};
}

Shape Images::shape() const {
  return channels_last ? Shape{count, height, width, channels}
                       : Shape{count, channels, height, width};
}

bool is_channels_last(const CheckedAttributes& attrs, std::string_view name) {
  const std::string& layout = attrs.text(name);
  if (layout != "NCHW" && layout != "NHWC") {
    fail(R"({} must be "NCHW" or "NHWC", not {})", name, quote(layout));
  }
  return layout == "NHWC";
}

AttributeSpec layout_attribute() { return {"layout", AttributeKind::kString, "NCHW"}; }

std::vector<AttributeSpec> window_attributes() {
  return {{"auto_pad", AttributeKind::kString, "NOTSET"},
          {"dilations", AttributeKind::kInts},
          {"kernel_shape", AttributeKind::kInts},
          {"pads", AttributeKind::kInts},
          {"strides", AttributeKind::kInts},
          layout_attribute()};
}

std::array<Slide, 2> slide_window(const CheckedAttributes& attrs, const Images& images,
                                  std::array<int64_t, 2> taps, EdgeRule edge) {
  const std::string& mode = attrs.text("auto_pad");
  edge.ceil_mode = edge.ceil_mode && (mode == "NOTSET" || edge.overhang);
  return make_slides(attrs, images, taps, [&](Slide& slide, size_t, int64_t size) {
    if (mode.starts_with("SAME")) {
      pad_to_keep_size(slide, size, mode == "SAME_UPPER", edge.negative_pads);
    }
    slide.outputs = count_windows(slide, size, edge);
  });
}

std::array<Slide, 2> spread_window(const CheckedAttributes& attrs, const Images& images,
                                   std::array<int64_t, 2> taps) {
  const std::string& mode = attrs.text("auto_pad");
  return make_slides(attrs, images, taps, [&](Slide& slide, size_t axis, int64_t size) {
    const int64_t whole = (size - 1) * slide.stride + slide.extent() +
                          window_setting(attrs, "output_padding", 2, axis, 0);
    int64_t wanted = output_size(attrs, axis);
    if (wanted == 0 && mode.starts_with("SAME")) wanted = size * slide.stride;
    if (wanted > 0) share_padding(slide, whole - wanted, mode == "SAME_UPPER");
    slide.outputs = whole - slide.pad_before - slide.pad_after;
    if (size == 0 || slide.outputs < 1) fail("a size of {} leaves nothing of the result", size);
  });
}

int64_t output_size(const CheckedAttributes& attrs, size_t axis) {
  if (attrs.integers("output_shape").empty()) return 0;
  return window_setting(attrs, "output_shape", 2, axis, 1);
}

bool pools_squares(const CheckedAttributes& attrs) {
  const auto all_are = [&](std::string_view name, int64_t value) {
    const std::span<const int64_t> given = attrs.integers(name);
    return std::ranges::count(given, value) == std::ssize(given);
  };
  return attrs.integers("kernel_shape").size() == 2 && all_are("kernel_shape", 2) &&
         attrs.integers("strides").size() == 2 && all_are("strides", 2) && all_are("pads", 0) &&
         all_are("dilations", 1) && attrs.text("auto_pad") == "NOTSET" &&
         !attrs.flag("ceil_mode") && !attrs.flag("overhang") && !attrs.has("output_shape");
}

}  // namespace sluice::dense
