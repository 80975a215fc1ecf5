// Max and average pooling over images.
#include <algorithm>
#include <limits>

#include "kernels/nn/common.h"
#include "kernels/nn/conv_stages.h"
#include "kernels/nn/window.h"

namespace sluice::dense {
namespace {

// The taps of one window that fall inside the image, along one axis.
struct Reach {
  Reach(const Slide& slide, int64_t size, int64_t output) : step(slide.dilation) {
    const int64_t start = output * slide.stride - slide.pad_before;
    const int64_t stop = start + slide.extent();
    first = start < 0 ? start + round_up(-start, step) : start;
    end = std::max(first, std::min(stop, size));
    taps = ceil_div(end - first, step);
    padded_taps = ceil_div(std::min(stop, size + slide.pad_after) - start, step);
  }

  // One of `outputs` windows that share the axis evenly, and overlap where it does not divide.
  Reach(int64_t outputs, int64_t size, int64_t output)
      : first(output * size / outputs),
        end(ceil_div((output + 1) * size, outputs)),
        step(1),
        taps(end - first),
        padded_taps(taps) {}

  int64_t first, end, step, taps, padded_taps;
};

// Either layout is planes of [height, width, lanes]: an image with a lane for each channel, or a
// single channel with one lane.
struct Pooling {
  Pooling(const Shape& x, const CheckedAttributes& attrs)
      : in(Images::of(x, is_channels_last(attrs))),
        out(in),
        adapts(output_size(attrs, 0) > 0),
        counts_padding(attrs.has("count_include_pad") && attrs.flag("count_include_pad")) {
    adapts ? share_image(attrs) : slide_over_image(attrs);
    out.height = slides[0].outputs;
    out.width = slides[1].outputs;
  }

  void share_image(const CheckedAttributes& attrs) {
    for (const char* name : {"kernel_shape", "strides", "pads", "dilations"}) {
      if (!attrs.integers(name).empty()) fail("give output_shape or {}, not both", name);
    }
    if (in.height == 0 || in.width == 0) fail("an empty image cannot be pooled");
    for (const size_t axis : {0, 1}) {
      const int64_t outputs = output_size(attrs, axis);
      slides[axis] = {.taps = (axis == 0 ? in.height : in.width) / outputs + 1, .outputs = outputs};
    }
  }

  void slide_over_image(const CheckedAttributes& attrs) {
    const std::span<const int64_t> taps = attrs.integers("kernel_shape");
    if (taps.size() != 2 || taps[0] < 1 || taps[1] < 1) {
      fail("kernel_shape must hold a height and a width, each at least 1");
    }
    const EdgeRule edge{attrs.flag("ceil_mode"), attrs.flag("overhang"),
                        attrs.has("negative_pads") && attrs.flag("negative_pads")};
    slides = slide_window(attrs, in, {taps[0], taps[1]}, edge);
    for (const Slide& slide : slides) {
      if (!edge.overhang && std::max(slide.pad_before, slide.pad_after) >= slide.extent()) {
        fail("the padding must be smaller than the window");
      }
    }
  }

  std::vector<Reach> reaches(size_t axis) const {
    const Slide& slide = slides[axis];
    const int64_t size = axis == 0 ? in.height : in.width;
    std::vector<Reach> all;
    all.reserve(slide.outputs);
    for (int64_t i = 0; i < slide.outputs; ++i) {
      all.push_back(adapts ? Reach(slide.outputs, size, i) : Reach(slide, size, i));
    }
    return all;
  }

  int64_t lanes() const { return in.channels_last ? in.channels : 1; }

  // With one lane, each comparison depends on the previous one. Transposing the images to
  // channels-last costs less.
  Pooling for_maxima() const {
    Pooling turned = *this;
    if (in.channels >= 8 && slides[0].taps * slides[1].taps >= 4) {
      turned.in.channels_last = turned.out.channels_last = true;
    }
    return turned;
  }

  Images in, out;
  std::array<Slide, 2> slides;
  bool adapts, counts_padding;
};

struct PoolWindow {
  // Calls tap(offset) with each place in the input.
  template <class Tap>
  void for_each_tap(const Tap& tap) const {
    for (int64_t y = down.first; y < down.end; y += down.step) {
      for (int64_t x = across.first; x < across.end; x += across.step) {
        tap(plane + (y * width + x) * lanes);
      }
    }
  }
  double share(bool counts_padding) const {
    const int64_t taps =
        counts_padding ? down.padded_taps * across.padded_taps : down.taps * across.taps;
    return 1 / static_cast<double>(std::max<int64_t>(taps, 1));
  }

  const Reach &down, &across;
  int64_t plane, width, lanes;
};

// A gradient's windows write to places that overlap, so it must keep each plane on one thread.
enum class PoolSharing : uint8_t { kPlanes, kRows };

// Calls body(window, offset of its result, lanes).
template <class T, class Body>
void for_each_window(KernelHost& host, const Pooling& p, const Body& body,
                     PoolSharing sharing = PoolSharing::kPlanes) {
  if (p.in.count == 0 || p.in.channels == 0) return;
  const std::vector<Reach> downs = p.reaches(0), acrosses = p.reaches(1);
  const int64_t in_plane = p.in.height * p.in.width * p.lanes();
  const int64_t row_size = p.out.width * p.lanes(), height = p.out.height;
  const int64_t rows = sharing == PoolSharing::kRows ? 1 : height;  // Per unit of work.
  const auto walk = [&](int64_t begin, int64_t end, auto lanes) {
    int64_t plane = begin * rows / height, row = begin * rows % height;
    for (int64_t result = begin * rows * row_size; result < end * rows * row_size;) {
      for (const Reach& across : acrosses) {
        body(PoolWindow{downs[row], across, plane * in_plane, p.in.width, lanes}, result, lanes);
        result += lanes;
      }
      if (++row < height) continue;
      row = 0;
      ++plane;
    }
  };
  const double taps = static_cast<double>(p.slides[0].taps * p.slides[1].taps);
  run_ranges(host, p.in.count * p.in.channels / p.lanes() * height / rows,
             taps * static_cast<double>(rows * row_size), [&](int64_t begin, int64_t end) {
               if (p.lanes() == 1) return walk(begin, end, std::integral_constant<int64_t, 1>());
               with_vectors<T>([&] { walk(begin, end, p.lanes()); });
             });
}

constexpr int64_t kPooledLanes = 8;

// In registers, a vector of channels at a time. The last vector is moved back to end at the edge.
template <class T>
void store_maxima(const PoolWindow& window, const T* x, T* y) {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias.
  typedef T Vector
      __attribute__((vector_size(kPooledLanes * sizeof(T)), aligned(sizeof(T)), may_alias));
  for (int64_t first = 0; first < window.lanes; first += kPooledLanes) {
    const int64_t lane = std::min(first, window.lanes - kPooledLanes);
    Vector best = Vector{} - std::numeric_limits<T>::infinity();
    decltype(best != best) is_nan{};
    window.for_each_tap([&](int64_t at) {
      const Vector value = *reinterpret_cast<const Vector*>(x + at + lane);
      best = value > best ? value : best;
      is_nan |= value != value;
    });
    *reinterpret_cast<Vector*>(y + lane) = is_nan ? std::numeric_limits<T>::quiet_NaN() : best;
  }
}

template <class T>
void max_pool(KernelHost& host, const Pooling& p, const T* x, T* y) {
  for_each_window<T>(
      host, p,
      [=](const PoolWindow& window, int64_t result, int64_t lanes) {
        T* best = y + result;
        using Limits = std::numeric_limits<T>;
        const bool is_empty = window.down.taps == 0 || window.across.taps == 0;
        if (!is_empty && lanes >= kPooledLanes) return store_maxima(window, x, best);
        std::fill_n(best, lanes, is_empty ? Limits::lowest() : -Limits::infinity());
        window.for_each_tap([&](int64_t at) {
#pragma omp simd
          for (int64_t i = 0; i < lanes; ++i) {
            const T value = x[at + i], so_far = best[i];
            best[i] = choose(exceeds(value, so_far), value, so_far);
          }
        });
      },
      PoolSharing::kRows);
}

template <class T>
void average_pool(KernelHost& host, const Pooling& p, const T* x, T* y) {
  for_each_window<T>(
      host, p,
      [&, x, y](const PoolWindow& window, int64_t result, int64_t lanes) {
        T* mean = y + result;
        const T share = window.share(p.counts_padding);
        std::fill_n(mean, lanes, T{});
        window.for_each_tap([&](int64_t at) {
#pragma omp simd
          for (int64_t i = 0; i < lanes; ++i) mean[i] += share * x[at + i];
        });
      },
      PoolSharing::kRows);
}

// The first tap that equals the maximum takes its gradient, and leaves zero for the later ones.
template <class T>
void max_pool_grad(KernelHost& host, const Pooling& p, T* grad, const T* x, const T* y, T* dx) {
  for_each_window<T>(host, p, [=](const PoolWindow& window, int64_t result, int64_t lanes) {
    window.for_each_tap([&](int64_t at) {
#pragma omp simd
      for (int64_t i = 0; i < lanes; ++i) {
        const T value = x[at + i], left = grad[result + i];
        const bool takes = (value == y[result + i]) | (value != value);
        dx[at + i] += choose<T>(takes, left, 0);
        grad[result + i] = choose<T>(takes, 0, left);
      }
    });
  });
}

template <class T>
void average_pool_grad(KernelHost& host, const Pooling& p, const T* grad, T* dx) {
  for_each_window<T>(host, p,
                     [&, grad, dx](const PoolWindow& window, int64_t result, int64_t lanes) {
                       const T share = window.share(p.counts_padding);
                       window.for_each_tap([&](int64_t at) {
#pragma omp simd
                         for (int64_t i = 0; i < lanes; ++i) dx[at + i] += share * grad[result + i];
                       });
                     });
}

// Takes from `values` the element at which max_pool_grad() would put each window's gradient.
template <class T>
void pick_at_maxima(KernelHost& host, const Pooling& p, const T* values, const T* x, const T* y,
                    T* picked) {
  for_each_window<T>(host, p, [=](const PoolWindow& window, int64_t result, int64_t lanes) {
    for (int64_t i = 0; i < lanes; ++i) {
      int64_t first = -1;
      window.for_each_tap([&](int64_t at) {
        const T value = x[at + i];
        if (first < 0 && (value == y[result + i] || value != value)) first = at + i;
      });
      picked[result + i] = first < 0 ? 0 : values[first];
    }
  });
}

void compute_pool(KernelContext& c, bool max) {
  const Pooling given(c.arg(0).shape(), c.attrs()), p = max ? given.for_maxima() : given;
  const Tensor x = in_layout(c, c.arg(0), given.in, p.in.channels_last);
  Tensor y = c.allocate(x.dtype(), p.out.shape());
  visit_float(x.dtype(), [&]<class T>() {
    (max ? max_pool<T> : average_pool<T>)(c.host(), p, elements<T>(x), writable_elements<T>(y));
  });
  c.set(0, in_layout(c, y, p.out, given.out.channels_last));
}

// `args` holds the shapes of grad, x and, for max pooling, y.
Pooling checked_pool_grad(Shapes args, const CheckedAttributes& attrs) {
  const Pooling p(args[1], attrs);
  expect_shape("grad", args[0], p.out.shape());
  if (args.size() > 2) expect_shape("y", args[2], p.out.shape());
  return p;
}

void compute_pool_grad(KernelContext& c) {
  const bool max = c.arg_count() > 2;
  const Pooling given = checked_pool_grad(shapes_of(c), c.attrs());
  const Pooling p = max ? given.for_maxima() : given;
  const bool last = p.in.channels_last;
  const Tensor x = in_layout(c, c.arg(1), given.in, last);
  Tensor gradient = c.allocate(x.dtype(), x.shape());
  visit_float(x.dtype(), [&]<class T>() {
    T* dx = writable_elements<T>(gradient);
    run_ranges(c.host(), x.count(), 1,
               [&](int64_t begin, int64_t end) { std::fill(dx + begin, dx + end, T{}); });
    if (!max) return average_pool_grad(c.host(), p, elements<T>(c.arg(0)), dx);
    Tensor grad = in_layout(c, c.take_writable(0), given.out, last);
    const Tensor y = in_layout(c, c.arg(2), given.out, last);
    max_pool_grad(c.host(), p, writable_elements<T>(grad), elements<T>(x), elements<T>(y), dx);
  });
  c.set(0, in_layout(c, gradient, p.in, given.in.channels_last));
}

// `args` holds the shapes of grad, x and y.
Pooling checked_pool_grad_grad(Shapes args, const CheckedAttributes& attrs) {
  const Pooling p(args[1], attrs);
  expect_shape("grad", args[0], args[1]);
  expect_shape("y", args[2], p.out.shape());
  return p;
}

void compute_max_pool_grad_grad(KernelContext& c) {
  const Pooling p = checked_pool_grad_grad(shapes_of(c), c.attrs());
  Tensor picked = c.allocate(c.arg(0).dtype(), p.out.shape());
  visit_float(picked.dtype(), [&]<class T>() {
    pick_at_maxima(c.host(), p, elements<T>(c.arg(0)), elements<T>(c.arg(1)), elements<T>(c.arg(2)),
                   writable_elements<T>(picked));
  });
  c.set(0, std::move(picked));
}

std::vector<AttributeSpec> pool_attributes(bool max) {
  std::vector<AttributeSpec> attrs = window_attributes();
  attrs.insert(attrs.end(), {{"ceil_mode", AttributeKind::kInt, 0},
                             {"overhang", AttributeKind::kInt, 0},
                             {"negative_pads", AttributeKind::kInt},
                             {"output_shape", AttributeKind::kInts}});
  if (!max) attrs.push_back({"count_include_pad", AttributeKind::kInt, 0});
  return attrs;
}

void add_max_pool_grad_grad(Registry& registry) {
  registry.add({
      .name = "max_pool_grad_grad",
      .doc = "The gradient of max_pool_grad: the elements of `grad` where x has its maxima.",
      .args = {{"grad", Role::kFloat}, {"x", Role::kFloat}, {"y", Role::kFloat}},
      .attrs = pool_attributes(true),
      .infer = [](const InferContext& c) -> std::vector<Type> {
        checked_pool_grad_grad(shapes_of(c), c.attrs);
        return {c.args[2]};
      },
      .compute = compute_max_pool_grad_grad,
      .gradient =
          [](Gradient& b) {
            b.set(0,
                  sluice::apply("max_pool_grad", {b.grad(), b.arg(1), b.arg(2)}, b.attrs().all()));
          },
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  });
}

void add_pool(Registry& registry, const std::string& name, const char* doc, bool max) {
  const std::vector<AttributeSpec> attrs = pool_attributes(max);
  registry.add({
      .name = name,
      .doc = doc,
      .args = {{"x", Role::kFloat}},
      .attrs = attrs,
      .infer = [](const InferContext& c) -> std::vector<Type> {
        return {{c.args[0].dtype(), Pooling(c.args[0].shape(), c.attrs).out.shape()}};
      },
      .compute = [max](KernelContext& c) { compute_pool(c, max); },
      .gradient =
          [name, max](Gradient& b) {
            std::vector<Operand> args{b.grad(), b.arg()};
            if (max) args.emplace_back(b.result());
            b.set(0, sluice::apply(name + "_grad", args, b.attrs().all()));
          },
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  });
  std::vector<Arg> args{{"grad", Role::kFloat}, {"x", Role::kFloat}};
  if (max) args.push_back({"y", Role::kFloat});
  registry.add({
      .name = name + "_grad",
      .doc = "The gradient of " + name + ".",
      .args = args,
      .attrs = attrs,
      .infer = [](const InferContext& c) -> std::vector<Type> {
        checked_pool_grad(shapes_of(c), c.attrs);
        return {c.args[1]};
      },
      .compute = compute_pool_grad,
      .gradient =
          [max](Gradient& b) {
            if (!b.needs(0)) return;
            b.set(0, max ? sluice::apply("max_pool_grad_grad", {b.grad(), b.arg(1), b.arg(2)},
                                         b.attrs().all())
                         : sluice::apply("average_pool", {b.grad()}, b.attrs().all()));
          },
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  });
}

}  // namespace

void add_pool_kernels(Registry& registry) {
  add_pool(registry, "max_pool",
           "The largest element of each window over 2-D images. With `output_shape` in the place "
           "of `kernel_shape`, the windows adapt to the image. With `overhang` they are counted as "
           "in Paddle, and may lie partly or wholly outside it. With `negative_pads`, SAME padding "
           "may be negative, as in ONNX Runtime.",
           true);
  add_pool(registry, "average_pool",
           "The mean of each window over 2-D images. Windows are defined as for max_pool.", false);
  registry.add_replaceable(add_max_pool_grad_grad);
}

}  // namespace sluice::dense
