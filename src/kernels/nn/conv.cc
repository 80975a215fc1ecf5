// 2-D convolution. A few images at a time pass through padding, convolution, bias, activation and
// pooling, so that what lies between those steps never leaves a core's own cache.
#include <algorithm>

#include "base/text.h"
#include "kernels/nn/conv_stages.h"

namespace sluice::dense {
namespace {

// The sizes of a whole call, which may be unknown.
struct Convolution {
  // Of x, w and perhaps the bias.
  Convolution(Shapes args, const Attrs& attrs, bool pooled)
      : x(Images::of(args[0], is_channels_last(attrs))),
        groups(attrs.integer("group")),
        relu(fuses_relu(attrs)),
        pooled(pooled) {
    const Shape& w = args[1];
    check_weights(w, attrs);
    if (args.size() > 2) expect_shape("the bias", args[2], {w[0]});
    slides = slide_window(attrs, x, {w[2], w[3]});
    y = {x.count, w[0], slides[0].outputs, slides[1].outputs, true};
    result = y;
    result.channels_last =
        is_channels_last(attrs, attrs.has("out_layout") ? "out_layout" : "layout");
    for (int64_t* size : {&result.height, &result.width}) {
      if (pooled && *size == 1) fail("the convolution's result is too small to pool");
      if (pooled && *size > 0) *size /= 2;
    }
  }

  void check_weights(const Shape& w, const Attrs& attrs) const {
    if (w.rank() != 4 || std::ranges::count(w, 0) > 0) {
      fail("w must be [filters, channels / group, height, width], not {}", to_string(w));
    }
    if (groups < 1 || (w[0] > 0 && w[0] % groups != 0)) {
      fail("{} filters do not make {} equal groups", w[0], groups);
    }
    if (x.channels >= 0 && (x.channels % groups != 0 || !sizes_match(x.channels / groups, w[1]))) {
      fail("x has {} channels, but w takes {} for each of {}", x.channels, w[1],
           counted(groups, "group"));
    }
    const std::span<const int64_t> taps = attrs.integers("kernel_shape");
    if (!taps.empty()) expect_shape("w's kernel", {w[2], w[3]}, Shape(taps));
  }

  Shape corners_shape() const { return {result.count, result.height, result.width, y.channels}; }

  Images x, y, result;
  std::array<Slide, 2> slides;
  int64_t groups;
  bool relu, pooled;
};

// How a call is cut into chunks of images. All are equal, so that one primitive serves them all.
struct Chunks {
  explicit Chunks(const Convolution& conv)
      : size{conv.x, conv.y, conv.slides[0], conv.slides[1], conv.groups} {
    constexpr int64_t kCachedFloats = 1 << 16;
    size.in.channels_last = true;
    size.in.height = (size.out.height - 1) * size.down.stride + size.down.extent();
    size.in.width = (size.out.width - 1) * size.across.stride + size.across.extent();
    size.in.count = size.out.count = 1;
    for (const Images& images : {size.in, size.out}) checked_bytes(DType::kFloat32, images.shape());
    // Large weights are read once for each chunk, which must then be large too.
    const int64_t room = std::max(kCachedFloats, size.filters() * size.filter_size());
    int64_t images = std::clamp<int64_t>(room / (size.in.image_size() + size.out.image_size()), 1,
                                         std::max<int64_t>(conv.x.count / 2, 1));
    while (conv.x.count % images != 0) --images;
    size.in.count = size.out.count = images;
    count = conv.x.count / images;
    input = {conv.x, size.in, size.down.pad_before, size.across.pad_before};
    output = {conv.result, conv.result};
    output.staged.count = images;
    x_step = images * conv.x.image_size();
    result_step = images * conv.result.image_size();
    padded_count = images * size.in.image_size();
    y_count = images * size.out.image_size();
  }

  // Shares the chunks among `pieces`, and calls piece(its index, first chunk, end, workspace).
  void run(KernelHost& host, int64_t pieces,
           FunctionRef<void(int64_t, int64_t, int64_t, Workspace&)> piece) const {
    run_pieces(host, pieces, work() / static_cast<double>(std::max<int64_t>(pieces, 1)),
               [&](int64_t i, Workspace& workspace) {
                 const FlushDenormals flush;
                 const int64_t each = count / pieces, extra = count % pieces;
                 const auto first = [&](int64_t k) { return k * each + std::min(k, extra); };
                 piece(i, first(i), first(i + 1), workspace);
               });
  }
  double work() const {
    return static_cast<double>(count * y_count) * static_cast<double>(size.filter_size()) / 16;
  }
  int64_t pieces(int64_t most) const {
    return std::min({count, most, static_cast<int64_t>(std::min(work(), 1e15)) / (1 << 14) + 1});
  }

  ConvSize size;
  Staging input, output;
  int64_t count, x_step, result_step, padded_count, y_count;
};

struct PaddedX;
struct PaddedDx;
struct WholeY;
struct StagedResult;
struct CornerLanes;

// Gives each chunk of x padded and channels-last.
template <class T>
class PaddedInput {
 public:
  PaddedInput(const Chunks& chunks, const Tensor& x, Workspace& workspace)
      : chunks_(chunks), x_(elements<T>(x)) {
    if (chunks.input.is_needless()) return;
    padded_ = scratch<PaddedX, T>(workspace, chunks.padded_count);
    std::fill_n(padded_, chunks.padded_count, T{});
  }

  const T* load(int64_t chunk) {
    const T* given = x_ + chunk * chunks_.x_step;
    if (padded_ == nullptr) return given;
    chunks_.input.copy<true>(given, padded_);
    return padded_;
  }

 private:
  const Chunks& chunks_;
  const T* x_;
  T* padded_ = nullptr;
};

template <class T>
std::unique_ptr<ConvForward<T>> choose_forward(KernelHost& host, const ConvSize& size, const T* w) {
  if constexpr (std::same_as<T, double>) {
    return loop_forward(size, w);
  } else {
    if (auto thin = thin_forward(host, size, w)) return thin;
    return onednn_forward(host, size, w);
  }
}

template <class T>
std::unique_ptr<ConvBackward<T>> choose_backward(KernelHost& host, const ConvSize& size, const T* w,
                                                 bool pooled, bool with_dx) {
  if constexpr (std::same_as<T, double>) {
    return loop_backward(size, w);
  } else {
    if (auto thin = with_dx ? nullptr : thin_backward(size)) return thin;
    if (auto sparse = pooled ? sparse_backward(host, size, w) : nullptr) return sparse;
    return onednn_backward(host, size, w, with_dx);
  }
}

template <class T>
void convolve(KernelContext& c, bool pooled) {
  const Convolution conv(shapes_of(c), c.attrs(), pooled);
  Tensor result = c.allocate(kDTypeOf<T>, conv.result.shape());
  Tensor corners = pooled ? c.allocate(DType::kUint8, conv.corners_shape()) : Tensor();
  const Chunks chunks(conv);
  const int64_t filters = conv.y.channels, step = chunks.result_step;
  const std::vector<T> zeros(c.arg_count() > 2 ? 0 : filters);
  const T* bias = c.arg_count() > 2 ? elements<T>(c.arg(2)) : zeros.data();
  const Tensor& x = c.arg(0);
  const auto method = choose_forward(c.host(), chunks.size, elements<T>(c.arg(1)));
  chunks.run(
      c.host(), chunks.pieces(32), [&](int64_t, int64_t first, int64_t end, Workspace& workspace) {
        PaddedInput<T> input(chunks, x, workspace);
        T* y = scratch<WholeY, T>(workspace, chunks.y_count + kSparePixels * filters);
        for (int64_t chunk = first; chunk < end; ++chunk) {
          T *out = writable_elements<T>(result) + chunk * step, *finished = y;
          method->run(input.load(chunk), y, workspace);
          if (pooled) {
            finished =
                chunks.output.is_needless() ? out : scratch<StagedResult, T>(workspace, step);
            auto* lanes = scratch<CornerLanes, int32_t>(workspace, step);
            pool_squares(chunks.size.out, y, bias, conv.relu, finished, lanes);
            store_corners(lanes, step, writable_elements<uint8_t>(corners) + chunk * step);
          } else {
            finish_rows(y, step / filters, filters, filters, bias, conv.relu);
          }
          if (finished != out) chunks.output.copy<false>(finished, out);
        }
      });
  c.set(0, std::move(result));
  if (pooled) c.set(1, std::move(corners));
}

// What the pieces of a backward pass share.
template <class T>
struct BackwardJob {
  // `sums` has room for the method's, and then for the bias's gradient.
  void run(int64_t first, int64_t end, T* sums, Workspace& workspace) const {
    const int64_t step = chunks.result_step, filters = chunks.size.filters();
    const bool unpools = corners != nullptr && !method.takes_pooled();
    PaddedInput<T> input(chunks, x, workspace);
    T* staged = scratch<StagedResult, T>(workspace, step);
    auto* lanes = scratch<CornerLanes, int32_t>(workspace, corners == nullptr ? 0 : step);
    T* dy = scratch<WholeY, T>(workspace, unpools ? chunks.y_count : 0);
    T* padded_dx = dx == nullptr ? dx : scratch<PaddedDx, T>(workspace, chunks.padded_count);
    const Images& y = chunks.size.out;
    if (unpools && (y.height % 2 != 0 || y.width % 2 != 0)) std::fill_n(dy, chunks.y_count, T{});
    std::fill_n(sums, method.sums_size() + filters, T{});
    for (int64_t chunk = first; chunk < end; ++chunk) {
      const T* g = grad + chunk * step;
      if (!chunks.output.is_needless()) chunks.output.copy<true>(std::exchange(g, staged), staged);
      if (corners != nullptr) {
        load_corners(corners + chunk * step, std::exchange(g, staged), step, lanes, staged);
      }
      add_rows(g, step / filters, filters, sums + method.sums_size());
      if (unpools) unpool_squares(y, std::exchange(g, dy), lanes, dy);
      method.run({input.load(chunk), g, lanes, padded_dx, sums}, workspace);
      if (dx != nullptr) store_dx(padded_dx, dx + chunk * chunks.x_step);
    }
  }

  void store_dx(const T* padded, T* to) const {
    // A stride may leave the last rows or columns of x unread.
    const Staging& s = chunks.input;
    if (s.top + s.given.height > s.staged.height || s.left + s.given.width > s.staged.width) {
      std::fill_n(to, chunks.x_step, T{});
    }
    s.copy<false>(padded, to);
  }

  const Chunks& chunks;
  const ConvBackward<T>& method;
  const Tensor& x;
  const T* grad;
  const uint8_t* corners;
  T* dx;
};

// Of grad, x, w, and then the corners or perhaps y.
Convolution checked_backward(Shapes args, const Attrs& attrs, bool pooled) {
  const Convolution conv(args.subspan(1, 2), attrs, pooled);
  expect_shape("grad", args[0], conv.result.shape());
  if (pooled) {
    expect_shape("corners", args[3], conv.corners_shape());
  } else if (conv.relu != (args.size() > 3)) {
    fail("y must be given after a ReLU, and only then");
  } else if (conv.relu) {
    expect_shape("y", args[3], conv.result.shape());
  }
  return conv;
}

// Each piece has sums of its own, which are added in order.
template <class T>
void convolve_backward(KernelContext& c, bool pooled) {
  constexpr int64_t kMostSums = 1 << 22;
  const Convolution conv = checked_backward(shapes_of(c), c.attrs(), pooled);
  const Wanted wanted(c.attrs(), 3);
  const Tensor grad = conv.relu && !pooled ? before_relu(c, 0, 3) : c.arg(0);
  const Tensor &x = c.arg(1), &w = c.arg(2);
  Tensor dx = wanted[0] ? c.allocate(kDTypeOf<T>, x.shape()) : Tensor();
  const Chunks chunks(conv);
  const auto method = choose_backward(c.host(), chunks.size, elements<T>(w), pooled, wanted[0]);
  const BackwardJob<T> job{chunks,
                           *method,
                           x,
                           elements<T>(grad),
                           pooled ? elements<uint8_t>(c.arg(3)) : nullptr,
                           wanted[0] ? writable_elements<T>(dx) : nullptr};
  const int64_t used = method->sums_size() + conv.y.channels, stride = round_up(used, 32);
  const int64_t pieces = chunks.pieces(std::clamp<int64_t>(kMostSums / stride, 2, 16));
  Tensor all_sums = c.allocate(kDTypeOf<T>, {std::max<int64_t>(pieces, 1), stride});
  T* sums = writable_elements<T>(all_sums);
  if (pieces == 0) std::fill_n(sums, used, T{});
  chunks.run(c.host(), pieces,
             [&](int64_t piece, int64_t first, int64_t end, Workspace& workspace) {
               job.run(first, end, sums + piece * stride, workspace);
             });
  run_ranges(c.host(), used, static_cast<double>(pieces), [&](int64_t begin, int64_t end) {
    for (int64_t i = 1; i < pieces; ++i)
      add_rows(sums + i * stride + begin, 1, end - begin, sums + begin);
  });
  Tensor dw = c.allocate(kDTypeOf<T>, w.shape()),
         dbias = c.allocate(kDTypeOf<T>, {conv.y.channels});
  method->unpack(sums, writable_elements<T>(dw), c.host().workspace());
  std::copy_n(sums + method->sums_size(), conv.y.channels, writable_elements<T>(dbias));
  wanted.set(c, {std::move(dx), std::move(dw), std::move(dbias)});
}

void add_conv(Registry& registry, const std::string& name, const char* doc, bool pooled) {
  const Arg x{"x", Role::kFloat}, w{"w", Role::kFloat};
  std::vector<AttrSpec> attrs = window_attributes();
  attrs.insert(
      attrs.end(),
      {{"group", AttrKind::kInt, 1}, {"out_layout", AttrKind::kString}, activation_attribute()});
  registry.add({
      .name = name,
      .doc = doc,
      .args = {x, w, {"bias", Role::kFloat, Count::kOptional}},
      .attrs = attrs,
      .infer =
          [pooled](const InferContext& c) {
            const Convolution conv(shapes_of(c), c.attrs, pooled);
            std::vector<Type> types{{c.args[0].dtype(), conv.result.shape()}};
            if (pooled) types.emplace_back(DType::kUint8, conv.corners_shape());
            return types;
          },
      .compute =
          [pooled](KernelContext& c) {
            visit_float(c.arg(0).dtype(), [&]<class T>() { convolve<T>(c, pooled); });
          },
      .gradient =
          [name, pooled](Backward& b) {
            std::vector<Operand> args{b.grad(), b.arg(0), b.arg(1)};
            if (pooled || fuses_relu(b.attrs())) args.emplace_back(b.output(pooled ? 1 : 0));
            emit_gradients(b, name + "_grad", args, b.attrs().all());
          },
  });
  attrs.push_back(Wanted::attribute());
  registry.add({
      .name = name + "_grad",
      .doc = "Gradients of " + name + ".",
      .args = {{"grad", Role::kFloat},
               x,
               w,
               pooled ? Arg{.name = "corners", .role = Role::kTensor, .dtype = DType::kUint8}
                      : Arg{"y", Role::kFloat, Count::kOptional}},
      .attrs = attrs,
      .infer =
          [pooled](const InferContext& c) {
            const std::vector<Shape> s = shapes_of(c);
            checked_backward(s, c.attrs, pooled);
            return Wanted(c.attrs, 3).types(c.args[0].dtype(), {s[1], s[2], {s[2][0]}});
          },
      .compute =
          [pooled](KernelContext& c) {
            visit_float(c.arg(0).dtype(), [&]<class T>() { convolve_backward<T>(c, pooled); });
          },
  });
}

}  // namespace

void add_conv_kernels(Registry& registry) {
  add_conv(registry, "conv",
           "2-D convolution with w [filters, channels / group, height, width], plus the bias; then "
           "the activation.",
           false);
  add_conv(registry, "conv_max_pool",
           "conv, then the maximum of each 2 x 2 square. The second result is for the gradient.",
           true);
}

}  // namespace sluice::dense
