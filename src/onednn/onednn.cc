// The only file that calls oneDNN.
#include "kernels/nn/onednn.h"

#include <algorithm>
#include <initializer_list>
#include <unordered_map>

#include "onednn/versions.h"

// These resolve to whichever OpenMP runtime oneDNN loads, and are null if it has none.
extern "C" [[gnu::weak]] int omp_get_max_threads();
extern "C" [[gnu::weak]] void omp_set_num_threads(int threads);

namespace sluice::dense {
namespace {

using Desc = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;

// Keeps oneDNN from starting threads beside the workers. The setting belongs to the calling thread,
// on which the host or its kernels may use OpenMP too, so it is put back.
class OneThread {
 public:
  OneThread() : before_(omp_get_max_threads == nullptr ? 1 : omp_get_max_threads()) {
    if (before_ != 1) omp_set_num_threads(1);
  }
  OneThread(const OneThread&) = delete;
  OneThread& operator=(const OneThread&) = delete;
  ~OneThread() {
    if (before_ != 1) omp_set_num_threads(before_);
  }

 private:
  const int before_;
};

class Primitive {
 public:
  struct Buffer {
    int role;
    const void* data;
  };

  Primitive() = default;
  explicit Primitive(const dnnl::primitive_desc_base& description)
      : description_(description), primitive_(description.get()) {}

  int64_t scratch_bytes() const {
    return static_cast<int64_t>(description_.scratchpad_desc().get_size());
  }

  void run(std::initializer_list<Buffer> buffers) const {
    const OneThread serially;
    const dnnl::engine engine = description_.get_engine();
    std::unordered_map<int, dnnl::memory> args;
    for (const auto& [role, data] : buffers) {
      args[role] = {description_.query_md(dnnl::query::exec_arg_md, role), engine,
                    const_cast<void*>(data)};
    }
    dnnl::stream stream(engine);
    primitive_.execute(stream, args);
    stream.wait();
  }

 private:
  dnnl::primitive_desc_base description_;
  dnnl::primitive primitive_;
};

class GeneratedConvolution final : public Onednn::Convolution {
 public:
  GeneratedConvolution(const dnnl::engine& engine, const Onednn::ConvShape& shape)
      : pass_(shape.pass) {
    constexpr auto kFloat = dnnl::memory::data_type::f32;
    using Dims = dnnl::memory::dims;
    Dims weights{shape.y[1] / shape.groups, shape.x[1] / shape.groups, shape.taps[0],
                 shape.taps[1]};
    if (shape.groups > 1) weights.insert(weights.begin(), shape.groups);
    const Desc x(Dims(shape.x.begin(), shape.x.end()), kFloat, Tag::nhwc);
    const Desc y(Dims(shape.y.begin(), shape.y.end()), kFloat, Tag::nhwc);
    const Desc plain(weights, kFloat, shape.groups > 1 ? Tag::goihw : Tag::oihw);
    const Dims gaps{shape.dilations[0] - 1, shape.dilations[1] - 1}, no_padding{0, 0};
    const std::tuple operation(
        dnnl::algorithm::convolution_direct, x, Desc(weights, kFloat, Tag::any), y,
        Dims{shape.strides[0], shape.strides[1]}, gaps, no_padding, no_padding);
    dnnl::primitive_attr options;
    options.set_scratchpad_mode(dnnl::scratchpad_mode::user);

    const auto forward = describe_operation<dnnl::convolution_forward>(
        engine, options, std::tuple_cat(std::tuple(dnnl::prop_kind::forward_training), operation));
    dnnl::primitive_desc_base chosen = forward;
    const bool unpacks = pass_ == Onednn::Pass::kWeights;
    if (unpacks) {
      chosen = describe_operation<dnnl::convolution_backward_weights>(engine, options, operation,
                                                                      forward);
    } else if (pass_ == Onednn::Pass::kInput) {
      chosen =
          describe_operation<dnnl::convolution_backward_data>(engine, options, operation, forward);
    }
    const Desc packed = unpacks ? chosen.diff_weights_desc(0) : chosen.weights_desc(0);
    convolve_ = Primitive(chosen);
    reorder_ = Primitive(dnnl::reorder::primitive_desc(engine, unpacks ? packed : plain, engine,
                                                       unpacks ? plain : packed, options));
    scratch_bytes = std::max(convolve_.scratch_bytes(), reorder_.scratch_bytes());
    packed_size = static_cast<int64_t>(packed.get_size() / sizeof(float));
    packed_form = layout_key(packed);
  }

  void run(const float* x, const float* weights, const float* y, void* scratch) const override {
    using enum Onednn::Pass;
    convolve_.run({{pass_ == kInput ? DNNL_ARG_DIFF_SRC : DNNL_ARG_SRC, x},
                   {pass_ == kWeights ? DNNL_ARG_DIFF_WEIGHTS : DNNL_ARG_WEIGHTS, weights},
                   {pass_ == kForward ? DNNL_ARG_DST : DNNL_ARG_DIFF_DST, y},
                   {DNNL_ARG_SCRATCHPAD, scratch}});
  }

  void reorder(const float* from, float* to, void* scratch) const override {
    reorder_.run({{DNNL_ARG_FROM, from}, {DNNL_ARG_TO, to}, {DNNL_ARG_SCRATCHPAD, scratch}});
  }

 private:
  const Onednn::Pass pass_;
  Primitive convolve_;
  Primitive reorder_;
};

class Library final : public Onednn {
 public:
  // Unlike a matmul primitive, sgemm generates no code for each new shape, and it is as fast.
  void multiply(const Product& p) const override {
    const OneThread serially;
    dnnl::error::wrap_c_api(dnnl_sgemm(p.a_transposed ? 'T' : 'N', p.b_transposed ? 'T' : 'N',
                                       p.rows, p.columns, p.depth, 1, p.a, p.a_stride, p.b,
                                       p.b_stride, p.add ? 1 : 0, p.out, p.out_stride),
                            "could not multiply matrices");
  }

  std::shared_ptr<const Convolution> generate(const ConvShape& shape) const override {
    const OneThread serially;
    return std::make_shared<GeneratedConvolution>(engine_, shape);
  }

 private:
  // A primitive refers to its engine, but does not keep it alive.
  const dnnl::engine engine_{dnnl::engine::kind::cpu, 0};
};

}  // namespace

extern "C" [[gnu::visibility("default")]] const Onednn* sluice_onednn() {
  static const Library kLibrary;
  return &kLibrary;
}

}  // namespace sluice::dense
