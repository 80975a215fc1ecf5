// Converts Paddle's sliding-window attributes to the kernels' attributes.
#pragma once

#include "base/fail.h"
#include "fluid/graph.h"

namespace sluice::fluid {

inline bool pads_to_same_size(const Op& op) { return op.text("padding_algorithm", "") == "SAME"; }

inline const char* layout_of(const Op& op) { return takes_channels_last(op) ? "NHWC" : "NCHW"; }
// The width is the next axis.
inline int64_t height_axis(const Op& op) { return takes_channels_last(op) ? 1 : 2; }

// SAME padding also cancels any dilation.
inline Attributes window_of(const Op& op) {
  Attributes window;
  if (takes_channels_last(op)) window["layout"] = layout_of(op);
  const auto add_unless_all = [&](const char* name, const std::vector<int64_t>& values,
                                  int64_t usual) {
    if (values != std::vector(values.size(), usual)) window[name] = values;
  };
  add_unless_all("strides", op.integers("strides"), 1);
  if (pads_to_same_size(op)) {
    window["auto_pad"] = "SAME_UPPER";
    return window;
  }
  add_unless_all("dilations", op.integers("dilations"), 1);
  const std::vector<int64_t> pads = op.integers("paddings");
  if (pads.empty() || op.text("padding_algorithm", "") == "VALID") return window;
  if (pads.size() != 2 && pads.size() != 4) fail("paddings must hold 2 or 4 integers");
  // Paddle orders four paddings as top, bottom, left, right.
  add_unless_all("pads",
                 pads.size() == 2 ? std::vector{pads[0], pads[1], pads[0], pads[1]}
                                  : std::vector{pads[0], pads[2], pads[1], pads[3]},
                 0);
  return window;
}

}  // namespace sluice::fluid
