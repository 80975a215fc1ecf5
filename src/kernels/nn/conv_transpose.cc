// Transposed 2-D convolution. Each row of the result collects from the rows of x that reach it, so
// no two pieces write to one place.
#include <algorithm>
#include <string>
#include <vector>

#include "base/limits.h"
#include "base/text.h"
#include "kernels/nn/conv_plan.h"
#include "kernels/nn/gradient_rules.h"
#include "kernels/nn/product.h"
#include "kernels/nn/statistics.h"
#include "tensor/constant.h"

namespace sluice::dense {
namespace {

// The sizes of a call, which may be unknown. A slide's padding is taken off the result.
struct Spreading {
  // `args` holds the shapes of x, w and optionally the bias.
  Spreading(Shapes args, const CheckedAttributes& attrs)
      : x(Images::of(args[0], is_channels_last(attrs))),
        groups(attrs.integer("group")),
        activation(activation_of(attrs)) {
    const Shape& w = args[1];
    if (w.rank() != 4 || std::ranges::count(w, 0) > 0) {
      fail("w must be [channels, filters / group, height, width], not {}", to_string(w));
    }
    if (groups < 1 || groups > limits::kWindowSize || (w[0] > 0 && w[0] % groups != 0)) {
      fail("{} channels do not make {} equal groups", w[0], groups);
    }
    if (!sizes_match(x.channels, w[0])) fail("x has {} channels, but w takes {}", x.channels, w[0]);
    const std::span<const int64_t> taps = attrs.integers("kernel_shape");
    if (!taps.empty()) expect_shape("w's kernel", {w[2], w[3]}, Shape(taps));
    const int64_t filters = Shape{w[1], groups}.count();
    if (args.size() > 2) expect_shape("the bias", args[2], {filters});
    slides = spread_window(attrs, x, {w[2], w[3]});
    y = {x.count, filters, slides[0].outputs, slides[1].outputs,
         is_channels_last(attrs, attrs.has("out_layout") ? "out_layout" : "layout")};
  }

  int64_t row_size() const { return y.width * y.channels; }
  double row_work(const Tensor& w) const {
    const double products = static_cast<double>(x.width) * static_cast<double>(w.count());
    return products / static_cast<double>(16 * slides[0].stride) + static_cast<double>(row_size());
  }
  bool windows_abut() const {
    const auto abut = [](const Slide& s, int64_t size) {
      return s.taps == s.stride && s.dilation == 1 && s.pad_before == 0 &&
             s.outputs == size * s.stride;
    };
    return groups == 1 && abut(slides[0], x.height) && abut(slides[1], x.width);
  }
  // Whether to compute this as the gradient of adjoint(). That suits a batch, whose images the
  // workers can share, and a depthwise convolution, where products of single rows would be small.
  bool suits_gradient() const {
    const bool is_depthwise = groups > 1 && groups == x.channels && groups == y.channels &&
                              slides[0].pad_before >= 0 && slides[1].pad_before >= 0;
    return is_depthwise || (groups == 1 && x.count > 1);
  }

  // The convolution that this is the transpose of, from y to x.
  Convolution adjoint() const {
    std::array<Slide, 2> back = slides;
    back[0].outputs = x.height;
    back[1].outputs = x.width;
    return {y, x, back, groups};
  }

  Images x, y;
  std::array<Slide, 2> slides;
  int64_t groups;
  Activation activation;
};

// A matrix for each row of taps, [channels, taps across × filters / group].
Tensor by_tap_rows(KernelContext& c, const Tensor& w) {
  const Shape& s = w.shape();
  const Strides from = dense_strides(s);
  return prepared(w, "tap rows", [&] {
    return copy_window(c, w, {{from[2], from[0], from[3], from[1]}}, {s[2], s[0], s[3], s[1]});
  });
}

// All its images have the channels last.
template <class T>
struct SpreadingJob {
  void compute_row(int64_t image, int64_t row, T* products, T* out, Workspace& workspace) const {
    const Slide& down = size.slides[0];
    const int64_t channels = size.x.channels, depth = channels / size.groups;
    const int64_t filters = size.y.channels / size.groups, columns = size.slides[1].taps * filters;
    const int64_t width = size.x.width, count = size.row_size();
    std::fill_n(out, count, T{});
    for (int64_t tap = 0; tap < down.taps; ++tap) {
      const int64_t reached = row + down.pad_before - tap * down.dilation;
      const int64_t source = reached / down.stride;
      if (reached < 0 || reached % down.stride != 0 || source >= size.x.height) continue;
      for (int64_t group = 0; group < size.groups; ++group) {
        const T* pixels = x + (image * size.x.height + source) * width * channels + group * depth;
        const Product<T> product{.size = {width, columns, depth},
                                 .a = {pixels, channels},
                                 .b = {w + (tap * channels + group * depth) * columns, columns},
                                 .out = products,
                                 .out_stride = columns};
        multiply(product, workspace);
        add_products(products, filters, out + group * filters);
      }
    }
    finish_rows(out, size.y.width, size.y.channels, size.y.channels, bias, false);
    activate(out, count, size.activation);
  }

  void add_products(const T* products, int64_t filters, T* out) const {
    const Slide& across = size.slides[1];
    for (int64_t pixel = 0; pixel < size.x.width; ++pixel) {
      for (int64_t tap = 0; tap < across.taps; ++tap, products += filters) {
        const int64_t column = pixel * across.stride + tap * across.dilation - across.pad_before;
        if (column < 0 || column >= size.y.width) continue;
        T* sums = out + column * size.y.channels;
#pragma omp simd
        for (int64_t i = 0; i < filters; ++i) sums[i] += products[i];
      }
    }
  }

  const Spreading& size;
  const T *x, *w, *bias;
};

template <class T>
void spread_and_add(KernelContext& c, const Spreading& size, const T* x, T* y) {
  const Tensor w = by_tap_rows(c, c.arg(1));
  const SpreadingJob<T> job{size, x, elements<T>(w), optional_elements<T>(c, 2)};
  const int64_t height = size.y.height;
  const auto rows = [&](int64_t begin, int64_t end, Workspace& workspace) {
    const FlushDenormals flush;
    Tensor products = uninitialized(kDTypeOf<T>, {size.x.width, w.shape()[2], w.shape()[3]});
    for (int64_t row = begin; row < end; ++row) {
      job.compute_row(row / height, row % height, writable_elements<T>(products),
                      y + row * size.row_size(), workspace);
    }
  };
  run_ranges(c.host(), size.y.count * height, size.row_work(w), rows);
}

// Where the windows touch without overlapping, as in upsampling, each row of the result is a
// pointwise convolution of one row of x, with a filter for each tap across and channel.
void spread_side_by_side(KernelContext& c, const Spreading& size, const float* x, float* y) {
  const Tensor& w = c.arg(1);
  const int64_t taps = size.slides[0].taps, filters = size.slides[1].taps * size.y.channels;
  const Slide point{.taps = 1, .stride = 1, .dilation = 1};
  const ConvSize line{{1, size.x.channels, 1, size.x.width, true},
                      {1, filters, 1, size.x.width, true},
                      point,
                      point,
                      1};
  std::vector<float> bias(filters);
  for (int64_t i = 0; i < filters && c.arg_count() > 2; ++i)
    bias[i] = elements<float>(c.arg(2))[i % size.y.channels];
  std::vector<std::unique_ptr<ConvForward<float>>> methods(taps);
  for (int64_t tap = 0; tap < taps; ++tap) {
    const Tensor weights = prepared(w, "tap row " + std::to_string(tap), [&] {
      const Strides s = dense_strides(w.shape());
      const Tensor row = copy_window(c, w, {{s[3], s[1], s[0]}, tap * s[2]},
                                     {size.slides[1].taps, size.y.channels, size.x.channels});
      return as_constant(row.reshaped({filters, size.x.channels, 1, 1}));
    });
    methods[tap] = tiled_forward(c.host(), line, weights, bias.data(), false);
  }
  const double work = size.row_work(w) * static_cast<double>(taps);
  run_ranges(c.host(), size.x.count * size.x.height, work, [&](int64_t begin, int64_t end) {
    const FlushDenormals flush;
    Workspace unused;
    for (int64_t row = begin * taps; row < end * taps; ++row) {
      float* out = y + row * size.row_size();
      methods[row % taps]->run(x + row / taps * line.in.image_size(), out, unused);
      activate(out, size.row_size(), size.activation);
    }
  });
}

void spread_as_gradient(KernelContext& c, const Spreading& size, const Tensor& x, Tensor& y) {
  Convolution conv = size.adjoint();
  conv.x.channels_last = conv.result.channels_last = true;
  ConvGradients out{.x = y};
  convolve_backward(c.host(), conv, {x, y, c.arg(1)}, out);
  const int64_t filters = size.y.channels;
  const float* bias = optional_elements<float>(c, 2);
  float* const all = writable_elements<float>(y);
  run_ranges(c.host(), y.count() / filters, static_cast<double>(filters),
             [&](int64_t begin, int64_t end) {
               finish_rows(all + begin * filters, end - begin, filters, filters, bias, false);
               activate(all + begin * filters, (end - begin) * filters, size.activation);
             });
}

void convolve_transposed(KernelContext& c) {
  const Spreading size(shapes_of(c), c.attrs());
  Images staged = size.y;
  staged.channels_last = true;
  const Tensor x = in_layout(c, c.arg(0), size.x, true);
  Tensor y = c.allocate(x.dtype(), staged.shape());
  if (y.count() == 0) return c.set(0, y.reshaped(size.y.shape()));
  if (x.dtype() == DType::kFloat32 && size.windows_abut()) {
    spread_side_by_side(c, size, elements<float>(x), writable_elements<float>(y));
  } else if (x.dtype() == DType::kFloat32 && size.suits_gradient()) {
    spread_as_gradient(c, size, x, y);
  } else {
    visit_float(x.dtype(), [&]<class T>() {
      spread_and_add(c, size, elements<T>(x), writable_elements<T>(y));
    });
  }
  c.set(0, in_layout(c, y, staged, size.y.channels_last));
}

// `args` holds the shapes of grad, x, w and optionally y.
Spreading checked_spreading_grad(Shapes args, const CheckedAttributes& attrs) {
  const Spreading size(args.subspan(1, 2), attrs);
  expect_shape("grad", args[0], size.y.shape());
  if (fuses_relu(attrs) != (args.size() > 3)) fail("y must be given after a ReLU, and only then");
  if (args.size() > 3) expect_shape("y", args[3], size.y.shape());
  return size;
}

template <class T>
Tensor sum_each_channel(KernelContext& c, const Tensor& images, const Images& size) {
  const int64_t pixels = size.height * size.width;
  const Channels view = size.channels_last ? Channels{size.count * pixels, size.channels, 1}
                                           : Channels{size.count, size.channels, pixels};
  const ChannelSums sums = sum_channels<T>(
      c.host(), view,
      [from = elements<T>(images)](int64_t i, int64_t, int64_t) { return Terms<T>{from[i], 0}; });
  return tabulate<T>(c, {size.channels}, [&](int64_t i) { return sums.a[i]; });
}

void compute_conv_transpose_grad(KernelContext& c) {
  const Spreading size = checked_spreading_grad(shapes_of(c), c.attrs());
  const Wanted wanted(c.attrs(), 3);
  const Tensor grad = c.arg_count() > 3 ? before_relu(c, 0, 3) : c.arg(0);
  const Tensor &x = c.arg(1), &w = c.arg(2);
  ConvGradients out;
  if (wanted[1]) {
    out.w = c.allocate(w.dtype(), w.shape());
    convolve_backward(c.host(), size.adjoint(), {x, grad, w}, out);
  }
  if (wanted[0]) {
    out.x = c.allocate(x.dtype(), x.shape());
    convolve(c.host(), size.adjoint(), grad, w, Tensor::zeros(x.dtype(), {size.x.channels}), {},
             out.x, [](const Stretches&) {});
  }
  if (wanted[2]) {
    visit_float(x.dtype(), [&]<class T>() { out.bias = sum_each_channel<T>(c, grad, size.y); });
  }
  wanted.set(c, {std::move(out.x), std::move(out.w), std::move(out.bias)});
}

std::vector<AttributeSpec> conv_transpose_attributes() {
  std::vector<AttributeSpec> attrs = window_attributes();
  attrs.insert(attrs.end(), {{"group", AttributeKind::kInt, 1},
                             {"output_padding", AttributeKind::kInts},
                             {"output_shape", AttributeKind::kInts},
                             {"out_layout", AttributeKind::kString},
                             activation_attribute()});
  return attrs;
}

void add_conv_transpose_grad(Registry& registry) {
  std::vector<AttributeSpec> attrs = conv_transpose_attributes();
  attrs.push_back(Wanted::attribute());
  registry.add({
      .name = "conv_transpose_grad",
      .doc = "Gradients of conv_transpose.",
      .args = {{"grad", Role::kFloat},
               {"x", Role::kFloat},
               {"w", Role::kFloat},
               {"y", Role::kFloat, Count::kOptional}},
      .attrs = attrs,
      .infer =
          [](const InferContext& c) {
            const std::vector<Shape> s = shapes_of(c);
            const int64_t filters = checked_spreading_grad(s, c.attrs).y.channels;
            return Wanted(c.attrs, 3).types(c.args[0].dtype(), {s[1], s[2], {filters}});
          },
      .compute = compute_conv_transpose_grad,
      .gradient = [](Gradient& b) { differentiate_convolution_grad(b, "conv_transpose"); },
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  });
}

}  // namespace

void add_conv_transpose_kernel(Registry& registry) {
  registry.add_replaceable(add_conv_transpose_grad);
  registry.add({
      .name = "conv_transpose",
      .doc = "Transposed 2-D convolution with w [channels, filters / group, height, width], plus "
             "the bias; then the activation.",
      .args = {{"x", Role::kFloat}, {"w", Role::kFloat}, {"bias", Role::kFloat, Count::kOptional}},
      .attrs = conv_transpose_attributes(),
      .infer = [](const InferContext& c) -> std::vector<Type> {
        return {{c.args[0].dtype(), Spreading(shapes_of(c), c.attrs).y.shape()}};
      },
      .compute = convolve_transposed,
      .gradient = [](Gradient& b) { differentiate_convolution(b, "conv_transpose"); },
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  });
}

}  // namespace sluice::dense
