// 2-D convolution: the kernels, and the backward pass.
#include <algorithm>

#include "kernels/math/gradients.h"
#include "kernels/nn/conv_plan.h"

namespace sluice::dense {
namespace {

template <class T>
std::unique_ptr<ConvBackward<T>> choose_backward(KernelHost& host, const ConvSize& size,
                                                 const Tensor& w, bool pooled, bool with_dx) {
  if constexpr (std::same_as<T, double>) {
    return loop_backward(size, elements<T>(w));
  } else {
    if (auto thin = with_dx ? nullptr : thin_backward(size)) return thin;
    if (auto sparse = pooled ? sparse_backward(host, size, elements<T>(w)) : nullptr) return sparse;
    return onednn_backward(host, size, w, with_dx);
  }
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
    const bool stages_dx = dx != nullptr && !chunks.reads_in_place;
    T* padded_dx = !stages_dx ? nullptr : scratch<PaddedDx, T>(workspace, chunks.padded_count);
    const Images& y = chunks.size.out;
    if (unpools && (y.height % 2 != 0 || y.width % 2 != 0)) std::fill_n(dy, chunks.y_count, T{});
    std::fill_n(sums, method.sums_size() + filters, T{});
    for (int64_t chunk = first; chunk < end; ++chunk) {
      const T* g = grad + chunk * step;
      if (!chunks.output.is_needless()) chunks.output.copy<true>(std::exchange(g, staged), staged);
      if (corners != nullptr) {
        load_corners(corners + chunk * step, std::exchange(g, staged), step, lanes, staged);
      }
      if (sums_bias) add_rows(g, step / filters, filters, sums + method.sums_size());
      if (unpools) unpool_squares(y, std::exchange(g, dy), lanes, dy);
      T* own_dx = dx == nullptr ? dx : dx + chunk * chunks.x_step;
      method.run({input.load(chunk), g, lanes, stages_dx ? padded_dx : own_dx, sums}, workspace);
      if (stages_dx) store_dx(padded_dx, own_dx);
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
  bool sums_bias;
};

// Of grad, x, w, and then the corners or perhaps y.
Convolution checked_backward(Shapes args, const Attrs& attrs, bool pooled) {
  const Convolution conv(args.subspan(1, 2), attrs, pooled);
  expect_shape("grad", args[0], conv.result.shape());
  if (pooled) {
    expect_shape("corners", args[3], conv.corners_shape());
  } else if (fuses_relu(attrs) != (args.size() > 3)) {
    fail("y must be given after a ReLU, and only then");
  } else if (args.size() > 3) {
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
  const Tensor grad = c.arg_count() > 3 && !pooled ? before_relu(c, 0, 3) : c.arg(0);
  const Tensor &x = c.arg(1), &w = c.arg(2);
  Tensor dx = wanted[0] ? c.allocate(kDTypeOf<T>, x.shape()) : Tensor();
  Tensor dw = c.allocate(kDTypeOf<T>, w.shape());
  Tensor dbias = c.allocate(kDTypeOf<T>, {conv.y.channels});
  T* const dx_elements = wanted[0] ? writable_elements<T>(dx) : nullptr;
  if constexpr (std::same_as<T, float>) {
    // oneDNN is faster for windows up to 3 x 3, and five times slower for larger ones.
    const bool is_large = std::max(conv.slides[0].extent(), conv.slides[1].extent()) > 3;
    if (!pooled && is_large && is_depthwise(conv)) {
      convolve_depthwise_backward(
          c.host(), conv, elements<T>(grad), elements<T>(x), w,
          {dx_elements, writable_elements<T>(dw), writable_elements<T>(dbias)});
      return wanted.set(c, {std::move(dx), std::move(dw), std::move(dbias)});
    }
  }
  const Chunks chunks(conv);
  const auto method = choose_backward<T>(c.host(), chunks.size, w, pooled, wanted[0]);
  const BackwardJob<T> job{
      chunks,      *method,  x, elements<T>(grad), pooled ? elements<uint8_t>(c.arg(3)) : nullptr,
      dx_elements, wanted[2]};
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
  method->unpack(sums, writable_elements<T>(dw), c.host().workspace());
  std::copy_n(sums + method->sums_size(), conv.y.channels, writable_elements<T>(dbias));
  wanted.set(c, {std::move(dx), std::move(dw), std::move(dbias)});
}

// Its slope does not follow from its result, so the convolution is computed again.
void differentiate_hard_swish_conv(Backward& b) {
  Attributes plain = b.attrs().all();
  plain.erase("activation");
  const Var slope = hard_swish_slope(sluice::apply("conv", with_args({}, b, 0), plain));
  emit_gradients(b, "conv_grad", {b.grad() * slope, b.arg(0), b.arg(1)}, plain);
}

void add_conv(Registry& registry, const std::string& name, const char* doc, bool pooled) {
  const Arg x{"x", Role::kFloat}, w{"w", Role::kFloat};
  std::vector<AttrSpec> attrs = conv_attributes();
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
      .compute = pooled ? std::function(compute_conv_max_pool) : conv_computation(),
      .gradient =
          [name, pooled](Backward& b) {
            if (activation_of(b.attrs()) == Activation::kHardSwish)
              return differentiate_hard_swish_conv(b);
            std::vector<Operand> args{b.grad(), b.arg(0), b.arg(1)};
            if (pooled || fuses_relu(b.attrs())) args.emplace_back(b.output(pooled ? 1 : 0));
            emit_gradients(b, name + "_grad", args, b.attrs().all());
          },
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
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
      .effects = Effects::kNone,
      .fails_only_on_sizes = true,
  });
}

}  // namespace

std::vector<AttrSpec> conv_attributes() {
  std::vector<AttrSpec> attrs = window_attributes();
  attrs.insert(
      attrs.end(),
      {{"group", AttrKind::kInt, 1}, {"out_layout", AttrKind::kString}, activation_attribute()});
  return attrs;
}

void add_conv_kernels(Registry& registry) {
  add_conv(registry, "conv",
           "2-D convolution with w [filters, channels / group, height, width], plus the bias; then "
           "the activation: none, relu or hard_swish.",
           false);
  add_conv(registry, "conv_max_pool",
           "conv with no activation but relu, then the maximum of each 2 x 2 square. The second "
           "result is for the gradient.",
           true);
}

}  // namespace sluice::dense
