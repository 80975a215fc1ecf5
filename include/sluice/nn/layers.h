// More layers in the manner of sluice/nn.h, with PyTorch's names, layouts and initialisation.
#pragma once

#include <cstdint>

#include "sluice/nn.h"
#include "sluice/nn/functional.h"

#pragma GCC visibility push(default)
namespace sluice::nn {

struct Conv1dOptions {
  int64_t stride = 1;
  int64_t padding = 0;
  int64_t dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

/// Over [rows, channels, length]. `weight` is [outputs, inputs / groups, kernel].
class Conv1d : public Module {
 public:
  Conv1d(Builder& builder, int64_t inputs, int64_t outputs, int64_t kernel,
         Conv1dOptions options = {}, Origin origin = {});
  Var forward(const Var& x) const override { return forward_ops(x); }

  const Conv1dOptions options;
  const Var weight;
  const Var bias;

 private:
  Var forward_ops(const Var& x) const;
};

struct ConvTransposeOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d output_padding = 0;
  Size2d dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

/// Over [images, channels, height, width]. `weight` is [inputs, outputs / groups, height, width].
class ConvTranspose2d : public Module {
 public:
  ConvTranspose2d(Builder& builder, int64_t inputs, int64_t outputs, Size2d kernel,
                  ConvTransposeOptions options = {}, Origin origin = {});
  Var forward(const Var& x) const override { return forward_ops(x); }

  const ConvTransposeOptions options;
  const Var weight;
  const Var bias;

 private:
  Var forward_ops(const Var& x) const;
};

struct GroupNormOptions {
  double epsilon = 1e-5;
  /// Whether it has a weight and a bias.
  bool affine = true;
};

/// Normalizes each row's groups of channels in [rows, channels, ...].
class GroupNorm : public Module {
 public:
  GroupNorm(Builder& builder, int64_t groups, int64_t channels, GroupNormOptions options = {},
            Origin origin = {});
  Var forward(const Var& x) const override { return forward_ops(x); }

  const int64_t groups;
  const GroupNormOptions options;
  const Var weight;
  const Var bias;

 private:
  Var forward_ops(const Var& x) const;
};

struct RmsNormOptions {
  /// The machine epsilon of FLOAT32.
  double epsilon = 0x1p-23;
};

/// Divides the last axes, which have `shape`, by the root of their mean square.
class RmsNorm : public Module {
 public:
  RmsNorm(Builder& builder, const Shape& shape, RmsNormOptions options = {}, Origin origin = {});
  Var forward(const Var& x) const override { return forward_ops(x); }

  const RmsNormOptions options;
  const Var weight;

 private:
  Var forward_ops(const Var& x) const;
};

/// The adaptive pools return images of `size`, whatever the size of their input.
class AdaptiveAvgPool2d : public Module {
 public:
  explicit AdaptiveAvgPool2d(Size2d size) : size(size) {}
  Var forward(const Var& x) const override { return forward_ops(x); }

  const Size2d size;

 private:
  Var forward_ops(const Var& x) const;
};

class AdaptiveMaxPool2d : public Module {
 public:
  explicit AdaptiveMaxPool2d(Size2d size) : size(size) {}
  Var forward(const Var& x) const override { return forward_ops(x); }

  const Size2d size;

 private:
  Var forward_ops(const Var& x) const;
};

/// As upsample().
class Upsample : public Module {
 public:
  explicit Upsample(double scale, InterpolateOptions options = {})
      : scale(scale), options(std::move(options)) {}
  Var forward(const Var& x) const override { return forward_ops(x); }

  const double scale;
  const InterpolateOptions options;

 private:
  Var forward_ops(const Var& x) const;
};

}  // namespace sluice::nn
#pragma GCC visibility pop
