// What the layers compute, as functions of weights that the caller keeps: PyTorch's
// torch.nn.functional, with its layouts and results. A `bias` that is an empty Var is left out.
//
// Convolutions and pools take images [rows, channels, height, width], or sequences
// [rows, channels, length]. For sequences, give each Size2d as one number.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sluice/nn.h"

#pragma GCC visibility push(default)
namespace sluice {

/// [..., inputs] to [..., outputs]. `weight` is [outputs, inputs].
Var linear(const Operand& x, const Var& weight, const Var& bias = {});
/// Looks up integer ids in the rows of `weight`. A negative id fails the run.
Var embedding(const Operand& indices, const Var& weight);

struct ConvWindow {
  nn::Size2d stride = 1;
  nn::Size2d padding = 0;
  nn::Size2d dilation = 1;
  int64_t groups = 1;
  /// Only for conv_transpose(): added to the result's sizes, at their ends.
  nn::Size2d output_padding = 0;
};

/// `weight` is [outputs, channels / groups, kernel...].
Var conv(const Operand& x, const Var& weight, const Var& bias = {}, const ConvWindow& window = {});
/// `weight` is [channels, outputs / groups, kernel...].
Var conv_transpose(const Operand& x, const Var& weight, const Var& bias = {},
                   const ConvWindow& window = {});

Var max_pool(const Operand& x, nn::Size2d kernel, const nn::PoolOptions& options = {});
Var average_pool(const Operand& x, nn::Size2d kernel, const nn::PoolOptions& options = {});
/// The windows are chosen so that the result has `size`.
Var adaptive_max_pool(const Operand& x, nn::Size2d size);
Var adaptive_average_pool(const Operand& x, nn::Size2d size);

/// Over [rows, channels, ...]. If `training`, it uses the batch's statistics and assigns the
/// running ones, which must then be variables from Builder::var().
Var batch_norm(const Operand& x, const Var& weight, const Var& bias, const Var& running_mean,
               const Var& running_var, bool training, const nn::BatchNormOptions& options = {});
/// Over the last axes, which have the shape of `weight`.
Var layer_norm(const Operand& x, const Var& weight, const Var& bias = {}, double epsilon = 1e-5);
/// Likewise, but it only divides by the root of the mean square. The default is FLOAT32's epsilon.
Var rms_norm(const Operand& x, const Var& weight, double epsilon = 0x1p-23);
/// Over each row's groups of channels in [rows, channels, ...]. `weight` and `bias` are
/// [channels], and either may be empty.
Var group_norm(const Operand& x, int64_t groups, const Var& weight = {}, const Var& bias = {},
               double epsilon = 1e-5);

struct InterpolateOptions {
  /// "nearest" or "linear". As in PyTorch, "bilinear" and "trilinear" also mean "linear".
  std::string mode = "nearest";
  /// For "linear": aligns the centres of the corner elements of input and output, rather than their
  /// outer edges.
  bool align_corners = false;
};

/// Resizes [rows, channels, ...], with one of `sizes` for each axis after the channels.
Var interpolate(const Operand& x, const std::vector<Operand>& sizes,
                const InterpolateOptions& options = {});
/// Multiplies each of those sizes by `scale`, rounding down.
Var upsample(const Operand& x, double scale, const InterpolateOptions& options = {});

}  // namespace sluice
#pragma GCC visibility pop
