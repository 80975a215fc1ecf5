#pragma once

#include "onnx/node.h"

namespace sluice::onnx {

inline constexpr std::string_view kConvAttributes =
    "auto_pad dilations group kernel_shape pads strides";

// With the node's attributes, over one to three axes. The bias may be absent.
Term convolution(const Node& n, const Term& x, const Term& w, const Term& bias);

}  // namespace sluice::onnx
