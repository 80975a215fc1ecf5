// Convolution by oneDNN's primitives, which are generated for each size and so are cached.
#include <oneapi/dnnl/dnnl.hpp>

#include <array>
#include <map>
#include <string>

#include "kernels/nn/common.h"
#include "kernels/nn/conv_method.h"
#include "kernels/nn/product.h"
#include "tensor/constant.h"

namespace sluice::dense {
namespace {

using Desc = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;

enum class Pass { kForward, kInput, kWeights };

// It holds no scratchpad, so any number of threads may run it at once.
class Primitive {
 public:
  struct Buffer {
    int role;
    const void* data;
  };

  Primitive() = default;
  explicit Primitive(const dnnl::primitive_desc_base& description)
      : description_(description), primitive_(description.get()) {}

  void run(std::initializer_list<Buffer> buffers, Workspace& workspace) const {
    use_onednn_serially();
    const dnnl::engine engine = description_.get_engine();
    std::unordered_map<int, dnnl::memory> args;
    const auto bind = [&](int role, const void* data) {
      args[role] = {description_.query_md(dnnl::query::exec_arg_md, role), engine,
                    const_cast<void*>(data)};
    };
    for (const Buffer& buffer : buffers) bind(buffer.role, buffer.data);
    const auto bytes = static_cast<int64_t>(description_.scratchpad_desc().get_size());
    bind(DNNL_ARG_SCRATCHPAD, scratch<Primitive, uint8_t>(workspace, bytes));
    dnnl::stream stream(engine);
    primitive_.execute(stream, args);
    stream.wait();
  }

 private:
  dnnl::primitive_desc_base description_;
  dnnl::primitive primitive_;
};

// One pass, with the conversion of the weights to the layout that it prefers, or back.
struct ConvPass {
  Primitive convolve;
  Primitive reorder;
  int64_t packed_size = 0;
  std::string packed_form;  // The bytes of its description.
};

ConvPass generate_pass(const dnnl::engine& engine, const ConvSize& size, Pass pass) {
  constexpr auto kFloat = dnnl::memory::data_type::f32;
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  const auto describe = [](const Images& images) {
    return Desc({images.count, images.channels, images.height, images.width}, kFloat, Tag::nhwc);
  };
  dnnl::memory::dims shape{size.filters() / size.groups, size.in.channels / size.groups,
                           size.down.taps, size.across.taps};
  if (size.groups > 1) shape.insert(shape.begin(), size.groups);
  const Desc x = describe(size.in), y = describe(size.out), any(shape, kFloat, Tag::any);
  const Desc plain(shape, kFloat, size.groups > 1 ? Tag::goihw : Tag::oihw);
  const dnnl::memory::dims strides{size.down.stride, size.across.stride}, none{0, 0};
  const dnnl::memory::dims gaps{size.down.dilation - 1, size.across.dilation - 1};
  dnnl::primitive_attr options;
  options.set_scratchpad_mode(dnnl::scratchpad_mode::user);

  const dnnl::convolution_forward::primitive_desc forward(
      {dnnl::prop_kind::forward_training, kDirect, x, any, y, strides, gaps, none, none}, options,
      engine);
  dnnl::primitive_desc_base chosen = forward;
  if (pass == Pass::kInput) {
    chosen = dnnl::convolution_backward_data::primitive_desc(
        {kDirect, x, any, y, strides, gaps, none, none}, options, engine, forward);
  } else if (pass == Pass::kWeights) {
    chosen = dnnl::convolution_backward_weights::primitive_desc(
        {kDirect, x, any, y, strides, gaps, none, none}, options, engine, forward);
  }
  const bool back = pass == Pass::kWeights;
  const Desc packed = back ? chosen.diff_weights_desc(0) : chosen.weights_desc(0);
  const dnnl::reorder::primitive_desc reorder(engine, back ? packed : plain, engine,
                                              back ? plain : packed, options);
  return {Primitive(chosen), Primitive(reorder),
          static_cast<int64_t>(packed.get_size() / sizeof(float)),
          std::string(reinterpret_cast<const char*>(&packed.data), sizeof(packed.data))};
}

class PassCache {
 public:
  ConvPass get(const ConvSize& s, Pass pass) {
    const Key key{s.in.count,
                  s.in.channels,
                  s.in.height,
                  s.in.width,
                  s.filters(),
                  s.groups,
                  s.down.taps,
                  s.down.stride,
                  s.down.dilation,
                  s.across.taps,
                  s.across.stride,
                  s.across.dilation,
                  static_cast<int64_t>(pass)};
    if (const auto found = passes_.find(key); found != passes_.end()) return found->second;
    if (passes_.size() == kMostPasses) passes_.clear();
    use_onednn_serially();
    try {
      return passes_.emplace(key, generate_pass(engine_, s, pass)).first->second;
    } catch (const dnnl::error& error) {
      fail("oneDNN {}", error.what());
    }
  }

 private:
  using Key = std::array<int64_t, 13>;
  static constexpr size_t kMostPasses = 256;

  dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
  std::map<Key, ConvPass> passes_;
};

// The forward pass, or the one that gives dx.
class WeightedPass final : public ConvForward<float> {
 public:
  WeightedPass(KernelHost& host, const ConvSize& size, Pass pass, const Tensor& weights)
      : pass_(host.workspace().get<PassCache>().get(size, pass)), forward_(pass == Pass::kForward) {
    packed_ = prepared(weights, pass_.packed_form, [&] {
      Tensor packed = uninitialized(DType::kFloat32, {pass_.packed_size}, host.pool());
      pass_.reorder.run({{DNNL_ARG_FROM, elements(weights)}, {DNNL_ARG_TO, elements(packed)}},
                        host.workspace());
      return packed;
    });
  }

  void run(const float* from, float* to, Workspace& workspace) const override {
    pass_.convolve.run({{forward_ ? DNNL_ARG_SRC : DNNL_ARG_DIFF_DST, from},
                        {DNNL_ARG_WEIGHTS, elements(packed_)},
                        {forward_ ? DNNL_ARG_DST : DNNL_ARG_DIFF_SRC, to}},
                       workspace);
  }

 private:
  ConvPass pass_;
  Tensor packed_;
  bool forward_;
};

class OnednnBackward final : public ConvBackward<float> {
 public:
  OnednnBackward(KernelHost& host, const ConvSize& size, const Tensor& weights, bool with_dx)
      : weights_pass_(host.workspace().get<PassCache>().get(size, Pass::kWeights)) {
    if (with_dx) input_pass_.emplace(host, size, Pass::kInput, weights);
  }

  int64_t sums_size() const override { return weights_pass_.packed_size; }

  void run(const Call& call, Workspace& workspace) const override {
    if (input_pass_) input_pass_->run(call.grad, call.dx, workspace);
    float* dw = scratch<OnednnBackward, float>(workspace, sums_size());
    weights_pass_.convolve.run(
        {{DNNL_ARG_SRC, call.x}, {DNNL_ARG_DIFF_DST, call.grad}, {DNNL_ARG_DIFF_WEIGHTS, dw}},
        workspace);
    add_rows(dw, 1, sums_size(), call.sums);
  }

  void unpack(const float* sums, float* dw, Workspace& workspace) const override {
    weights_pass_.reorder.run({{DNNL_ARG_FROM, sums}, {DNNL_ARG_TO, dw}}, workspace);
  }

 private:
  ConvPass weights_pass_;
  std::optional<WeightedPass> input_pass_;
};

}  // namespace

std::unique_ptr<ConvForward<float>> onednn_forward(KernelHost& host, const ConvSize& size,
                                                   const Tensor& weights) {
  return std::make_unique<WeightedPass>(host, size, Pass::kForward, weights);
}

std::unique_ptr<ConvBackward<float>> onednn_backward(KernelHost& host, const ConvSize& size,
                                                     const Tensor& weights, bool with_dx) {
  return std::make_unique<OnednnBackward>(host, size, weights, with_dx);
}

}  // namespace sluice::dense
