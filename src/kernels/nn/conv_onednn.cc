// Convolution by oneDNN's primitives, which are generated for each size and so are cached.
#include <map>
#include <optional>

#include "kernels/nn/common.h"
#include "kernels/nn/conv_method.h"
#include "kernels/nn/use_onednn.h"
#include "tensor/constant.h"

namespace sluice::dense {
namespace {

using Pass = Onednn::Pass;

class ConvPass {
 public:
  ConvPass(KernelHost& host, const ConvSize& size, Pass pass) {
    const auto sizes = [](const Images& images) {
      return std::array{images.count, images.channels, images.height, images.width};
    };
    const Onednn::ConvShape shape{.x = sizes(size.in),
                                  .y = sizes(size.out),
                                  .taps = {size.down.taps, size.across.taps},
                                  .strides = {size.down.stride, size.across.stride},
                                  .dilations = {size.down.dilation, size.across.dilation},
                                  .groups = size.groups,
                                  .pass = pass};
    Cache& cache = host.workspace().get<Cache>();
    if (!cache.contains(shape)) {
      if (cache.size() == kMostCached) cache.clear();
      use_onednn([&](const Onednn& onednn) { cache.emplace(shape, onednn.generate(shape)); });
    }
    code_ = cache.at(shape);
  }

  int64_t packed_size() const { return code_->packed_size; }
  const std::string& packed_form() const { return code_->packed_form; }

  void run(const float* x, const float* weights, const float* y, Workspace& workspace) const {
    void* memory = scratch<ConvPass, uint8_t>(workspace, code_->scratch_bytes);
    use_onednn([&](const Onednn& /*unused*/) { code_->run(x, weights, y, memory); });
  }

  void reorder(const float* from, float* to, Workspace& workspace) const {
    void* memory = scratch<ConvPass, uint8_t>(workspace, code_->scratch_bytes);
    use_onednn([&](const Onednn& /*unused*/) { code_->reorder(from, to, memory); });
  }

 private:
  using Cache = std::map<Onednn::ConvShape, std::shared_ptr<const Onednn::Convolution>>;
  static constexpr size_t kMostCached = 256;

  std::shared_ptr<const Onednn::Convolution> code_;
};

// The forward pass, or the one that gives dx.
class WeightedPass final : public ConvForward<float> {
 public:
  WeightedPass(KernelHost& host, const ConvSize& size, Pass pass, const Tensor& weights)
      : pass_(host, size, pass), forward_(pass == Pass::kForward) {
    packed_ = prepared(weights, pass_.packed_form(), [&] {
      Tensor packed = uninitialized(DType::kFloat32, {pass_.packed_size()}, host.pool());
      pass_.reorder(elements<float>(weights), writable_elements<float>(packed), host.workspace());
      return packed;
    });
  }

  void run(const float* from, float* to, Workspace& workspace) const override {
    pass_.run(forward_ ? from : to, elements<float>(packed_), forward_ ? to : from, workspace);
  }

 private:
  ConvPass pass_;
  Tensor packed_;
  bool forward_;
};

class OnednnBackward final : public ConvBackward<float> {
 public:
  OnednnBackward(KernelHost& host, const ConvSize& size, const Tensor& weights, bool with_dx,
                 bool with_dw) {
    if (with_dw) weights_pass_.emplace(host, size, Pass::kWeights);
    if (with_dx) input_pass_.emplace(host, size, Pass::kInput, weights);
  }

  int64_t sums_size() const override { return weights_pass_ ? weights_pass_->packed_size() : 0; }

  void run(const Call& call, Workspace& workspace) const override {
    if (input_pass_) input_pass_->run(call.grad, call.dx, workspace);
    if (!weights_pass_) return;
    float* dw = scratch<OnednnBackward, float>(workspace, sums_size());
    weights_pass_->run(call.x, dw, call.grad, workspace);
    add_rows(dw, 1, sums_size(), call.sums);
  }

  void unpack(const float* sums, float* dw, Workspace& workspace) const override {
    weights_pass_->reorder(sums, dw, workspace);
  }

 private:
  std::optional<ConvPass> weights_pass_;
  std::optional<WeightedPass> input_pass_;
};

}  // namespace

std::unique_ptr<ConvForward<float>> onednn_forward(KernelHost& host, const ConvSize& size,
                                                   const Tensor& weights) {
  return std::make_unique<WeightedPass>(host, size, Pass::kForward, weights);
}

std::unique_ptr<ConvBackward<float>> onednn_backward(KernelHost& host, const ConvSize& size,
                                                     const Tensor& weights, bool with_dx,
                                                     bool with_dw) {
  return std::make_unique<OnednnBackward>(host, size, weights, with_dx, with_dw);
}

}  // namespace sluice::dense
