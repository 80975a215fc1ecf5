// Convolutions and pools. The kernels are for images, so a sequence becomes an image of one row,
// and the first axis of a volume is handled separately.
#include <algorithm>
#include <cmath>

#include "base/limits.h"
#include "onnx/node.h"
#include "onnx/ops/convolution.h"
#include "tensor/dtype.h"

namespace sluice::onnx {
namespace {

// A window along one axis.
struct Slide {
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t before = 0;
  int64_t after = 0;
};

struct Window {
  // `taps` has -1 where the weights' size is unknown.
  Window(const Node& n, const Integers& taps)
      : padding(n.text("auto_pad", "").empty()
                    ? "NOTSET"
                    : n.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"})),
        ceil_mode(n.flag("ceil_mode")) {
    const size_t rank = taps.size();
    if (rank < 1 || rank > 3) unsupported("a window over {} axes", rank);
    const auto list = [&](std::string_view name, size_t count, int64_t least) {
      Integers given = n.integers(name);
      if (given.empty()) return Integers(count, least);
      if (given.size() != count)
        fail("{} must hold {} integers, not {}", name, count, given.size());
      for (const int64_t one : given) {
        if (one < least || one > limits::kWindowSize) fail("{} cannot hold {}", name, one);
      }
      return given;
    };
    const Integers strides = list("strides", rank, 1), dilations = list("dilations", rank, 1);
    const Integers pads = padding == "NOTSET" ? list("pads", 2 * rank, 0) : Integers(2 * rank);
    const Integers stated = n.has("kernel_shape") ? list("kernel_shape", rank, 1) : taps;
    for (size_t i = 0; i < rank; ++i) {
      slides.push_back({stated[i], strides[i], dilations[i], pads[i], pads[i + rank]});
    }
  }

  static Attributes attributes_of(const Slide& down, const Slide& across,
                                  const std::string& padding) {
    Attributes all{{"strides", Integers{down.stride, across.stride}},
                   {"dilations", Integers{down.dilation, across.dilation}}};
    if (padding == "NOTSET") {
      all["pads"] = Integers{down.before, across.before, down.after, across.after};
    } else {
      all["auto_pad"] = padding;
    }
    return all;
  }

  // For the last two axes, or the only one.
  Slide down() const { return slides.size() > 1 ? slides[slides.size() - 2] : Slide(); }
  Attributes image_attributes() const { return attributes_of(down(), slides.back(), padding); }

  // Where each tap of each window lies, as [windows, taps]. Taps in the padding lie outside [0,
  // size).
  Term places(size_t axis, const Term& size) const {
    const Slide& slide = slides[axis];
    if (slide.taps < 1 || slide.taps > limits::kWindowSize) fail("it needs a kernel_shape");
    const int64_t extent = (slide.taps - 1) * slide.dilation + 1;
    Term before = slide.before;
    Term count = (size + (slide.before + slide.after - extent + slide.stride)) / slide.stride;
    if (padding.starts_with("SAME")) {
      count = (size + (slide.stride - 1)) / slide.stride;
      const Term total = greatest((count - 1) * slide.stride + extent - size, 0);
      before = (total + (padding == "SAME_LOWER" ? 1 : 0)) / 2;
    } else if (ceil_mode && padding == "NOTSET") {
      const Term last =
          (size + (slide.before + slide.after - extent + slide.stride - 1)) / slide.stride;
      count = where(last * slide.stride >= size + slide.before, last, last + 1);
    }
    Writer& writer = size.writer();
    return unsqueeze(positions(writer, count) * slide.stride - before, {1}) +
           positions(writer, slide.taps) * slide.dilation;
  }

  // Replaces an axis of x by two, for the windows along it and for their taps.
  Term unfold(const Term& x, int axis, size_t slide, double outside) const {
    const Term length = size(x, axis), at = places(slide, length);
    const Term inside = along(at >= 0 && at < length, axis, x.rank() + 1);
    return where(inside, gather(x, call("clip", {at, 0, length - 1}), axis),
                 number_like(x, outside));
  }

  std::string padding;
  bool ceil_mode;
  std::vector<Slide> slides;
};

Integers taps_of(const Term& x, const Term& w) {
  if (x.rank() != w.rank() || x.rank() < 3) {
    fail("the input {} does not fit the weights {}", to_string(x.shape()), to_string(w.shape()));
  }
  return {w.shape().begin() + 2, w.shape().end()};
}

Window pool_window(const Node& n) {
  const Integers taps = n.integers("kernel_shape");
  if (std::ssize(taps) != n.in(0).rank() - 2)
    fail("the kernel_shape does not fit {}", to_string(n.in(0).shape()));
  return {n, taps};
}

// The attributes for treating two of the window's axes as an image's. An axis of -1 means an image
// axis that is left unchanged.
Attributes transposed_attributes(const Node& n, const Window& window, int down, int across,
                                 int64_t groups) {
  const auto slide = [&](int axis) { return axis < 0 ? Slide() : window.slides[axis]; };
  Attributes all = Window::attributes_of(slide(down), slide(across), window.padding);
  all["group"] = groups;
  for (const auto& [name, idle] : {std::pair("output_padding", 0), std::pair("output_shape", 1)}) {
    Integers given = n.integers(name);
    if (given.empty()) continue;
    if (given.size() == window.slides.size() + 2) given.erase(given.begin(), given.begin() + 2);
    if (given.size() != window.slides.size()) fail("{} does not fit the window", name);
    all[name] = Integers{down < 0 ? idle : given[down], across < 0 ? idle : given[across]};
  }
  return all;
}

// Each input plane gives one output plane for each tap in depth. Those are then added up along the
// depth, by weights that only pick a tap.
Term transposed_volume(const Node& n, const Window& window) {
  const Term &x = n.in(0), &w = n.in(1);
  const int64_t groups = n.integer("group", 1), taps = w.shape()[2];
  if (n.has("output_shape")) unsupported("an output_shape for a volume");
  if (taps < 1 || w.shape()[1] < 1) unsupported("weights whose sizes only a run can tell");
  if (groups < 1 || groups > limits::kWindowSize) fail("group cannot be {}", groups);
  const int64_t filters = groups * w.shape()[1];
  const Terms s = sizes(x), k = sizes(w);
  const Term planes = call("conv_transpose",
                           {reshape(transpose(x, {0, 2, 1, 3, 4}), {s[0] * s[2], s[1], s[3], s[4]}),
                            reshape(w, {k[0], k[1] * k[2], k[3], k[4]})},
                           transposed_attributes(n, window, 1, 2, groups));
  const Terms plane = sizes(planes, 2);
  const Term tap = positions(n.writer, filters * taps) % taps;
  const Term picks = cast(unsqueeze(tap, {1}) == positions(n.writer, taps), x.dtype());
  Terms args{
      transpose(reshape(planes, {s[0], s[2], filters * taps, plane[0] * plane[1]}), {0, 2, 1, 3}),
      reshape(picks, {filters * taps, 1, taps, 1})};
  if (n.has(2)) args.push_back(n.in(2));
  const Term deep = call("conv_transpose", args, transposed_attributes(n, window, 0, -1, filters));
  return reshape(deep, joined(sizes(deep, 0, 3), plane));
}

Term translate_conv_transpose(const Node& n) {
  const Window window(n, taps_of(n.in(0), n.in(1)));
  const int last = static_cast<int>(window.slides.size()) - 1;
  if (last == 2) return transposed_volume(n, window);
  const Integers row = last == 0 ? Integers{2} : Integers();
  Terms args{unsqueeze(n.in(0), row), unsqueeze(n.in(1), row)};
  if (n.has(2)) args.push_back(n.in(2));
  const Attributes attributes =
      transposed_attributes(n, window, last - 1, last, n.integer("group", 1));
  return squeeze(call("conv_transpose", args, attributes), row);
}

// Pooling a volume is separable: pool over the last two axes, and then over the first.
Term pooled(std::string_view kernel, const Term& x, const Window& window, const Attributes& more) {
  const auto over_images = [&](const Term& images, const Slide& down, const Slide& across) {
    Attributes all = Window::attributes_of(down, across, window.padding);
    all.insert(more.begin(), more.end());
    all["kernel_shape"] = Integers{down.taps, across.taps};
    if (window.ceil_mode) all["ceil_mode"] = 1;
    if (window.padding.starts_with("SAME")) all["negative_pads"] = 1;
    return call(kernel, {images}, all);
  };
  const std::vector<Slide>& slides = window.slides;
  if (slides.size() == 1) return squeeze(over_images(unsqueeze(x, {2}), {}, slides[0]), {2});
  if (slides.size() == 2) return over_images(x, slides[0], slides[1]);
  const Terms s = sizes(x);
  const Term planes =
      over_images(reshape(x, {s[0], s[1] * s[2], s[3], s[4]}), slides[1], slides[2]);
  const Terms plane = sizes(planes, 2);
  const Term deep =
      over_images(reshape(planes, {s[0], s[1], s[2], plane[0] * plane[1]}), slides[0], {});
  return reshape(deep, joined(sizes(deep, 0, 3), plane));
}

// With the taps of each window along a last axis.
Term all_windows(Term x, const Window& window, double outside) {
  const int rank = x.rank();
  Integers order{0, 1}, taps;
  for (int axis = rank - 1; axis >= 2; --axis) x = window.unfold(x, axis, axis - 2, outside);
  for (int axis = 2; axis < x.rank(); ++axis) (axis % 2 == 0 ? order : taps).push_back(axis);
  order.insert(order.end(), taps.begin(), taps.end());
  x = transpose(x, order);
  return reshape(x, joined(sizes(x, 0, rank), {product(x.writer(), sizes(x, rank))}));
}

Terms translate_max_pool(const Node& n) {
  const Term x = is_float(n.in(0).dtype()) ? n.in(0) : cast(n.in(0), DType::kFloat32);
  const Window window = pool_window(n);
  const Term maxima = cast(pooled("max_pool", x, window, {}), n.in(0).dtype());
  if (!n.wants(1)) return {maxima};
  Integers order = axes_between(0, x.rank());
  if (n.flag("storage_order")) std::reverse(order.begin() + 2, order.end());
  Terms stored;
  for (const int64_t axis : order) stored.push_back(size(x, axis));
  const Term numbers =
      transpose(reshape(positions(n.writer, product(n.writer, stored)), stored), order);
  const Term tap = call("arg_max", {all_windows(x, window, -HUGE_VAL)}, {{"axis", -1}});
  return {maxima,
          squeeze(call("gather_elements", {all_windows(numbers, window, -1), tap}, {{"axis", -1}}),
                  {-1})};
}

Term norm_over(const Node& n, const Term& x, const Integers& axes, bool keeps) {
  const auto p = static_cast<double>(n.integer("p", 2));
  const Term sum = reduce("reduce_sum", call("pow", {call("abs", {widened(x)}), p}), axes, keeps);
  return cast(call("pow", {sum, 1 / p}), x.dtype());
}

Rule global_pool(const char* op, const char* kernel) {
  return {op, "", [kernel](const Node& n) {
            return reduce(kernel, n.in(0), axes_between(2, n.in(0).rank()));
          }};
}

// Scatter-adds the columns to the places that im2col would read them from. Those in the padding go
// to a spare place.
Term translate_col2im(const Node& n) {
  const Term& columns = n.in(0);
  const Terms image = scalars(n.in(1)), block = scalars(n.in(2));
  if (image.size() != block.size()) fail("the image and the block differ in rank");
  const Window window(n, Integers(image.size(), 1));
  const auto rank = static_cast<int>(image.size());
  Term places = n.writer.constant(int64_t{0}), inside = n.writer.constant(true);
  for (int axis = 0; axis < rank; ++axis) {
    const Slide& slide = window.slides[axis];
    const Term room =
        image[axis] + (slide.before + slide.after - 1) - (block[axis] - 1) * slide.dilation;
    const Term starts = positions(n.writer, room / slide.stride + 1) * slide.stride - slide.before;
    const Term at = along(positions(n.writer, block[axis]) * slide.dilation, axis, 2 * rank) +
                    along(starts, rank + axis, 2 * rank);
    places = places * image[axis] + at;
    inside = inside && at >= 0 && at < image[axis];
  }
  const Term area = product(n.writer, image);
  const Terms planes{size(columns, 0), size(columns, 1) / product(n.writer, block)};
  const Term sums =
      call("scatter_slices",
           {fill(zero_like(columns), joined(planes, {area + 1})), where(inside, places, area),
            reshape(columns, joined(planes, sizes(places)))},
           {{"axis", 2}, {"reduction", "add"}});
  return reshape(slice(sums, 2, 0, area), joined(planes, image));
}

}  // namespace

Term convolution(const Node& n, const Term& x, const Term& w, const Term& bias) {
  const Window window(n, taps_of(x, w));
  const auto over_images = [&](const Term& images, const Term& filters) {
    Attributes attributes = window.image_attributes();
    attributes["group"] = n.integer("group", 1);
    return call("conv", bias.is_given() ? Terms{images, filters, bias} : Terms{images, filters},
                attributes);
  };
  if (x.rank() == 3) return squeeze(over_images(unsqueeze(x, {2}), unsqueeze(w, {2})), {2});
  if (x.rank() == 4) return over_images(x, w);
  // Each window along the first axis is an image, whose taps are further channels.
  const Term windows = move_axis(window.unfold(x, 2, 0, 0), 2, 1);
  const Terms s = sizes(windows), f = sizes(w);
  const Term images = over_images(reshape(windows, {s[0] * s[1], s[2] * s[3], s[4], s[5]}),
                                  reshape(w, {f[0], f[1] * f[2], f[3], f[4]}));
  return move_axis(reshape(images, joined({s[0], s[1]}, sizes(images, 1))), 1, 2);
}

Rules window_rules() {
  return {
      {"Conv", kConvAttributes,
       [](const Node& n) { return convolution(n, n.in(0), n.in(1), n.in_or(2, {})); }},
      {"ConvTranspose",
       "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
       translate_conv_transpose},
      {"MaxPool", "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
       translate_max_pool},
      {"AveragePool", "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides",
       [](const Node& n) {
         return pooled("average_pool", n.in(0), pool_window(n),
                       {{"count_include_pad", n.flag("count_include_pad")}});
       }},
      {"LpPool", "auto_pad ceil_mode dilations kernel_shape p pads strides",
       [](const Node& n) {
         return norm_over(n, all_windows(n.in(0), pool_window(n), 0), {-1}, false);
       },
       2},
      global_pool("GlobalAveragePool", "reduce_mean"),
      global_pool("GlobalMaxPool", "reduce_max"),
      {"GlobalLpPool", "p",
       [](const Node& n) { return norm_over(n, n.in(0), axes_between(2, n.in(0).rank()), true); },
       2},
      {"Col2Im", "dilations pads strides", translate_col2im},
  };
}

}  // namespace sluice::onnx
