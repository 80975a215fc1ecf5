#include "fluid/folding.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice::fluid {
namespace {

const Node* only_reader(const Edge& edge) {
  return edge.readers.size() == 1 ? edge.readers[0] : nullptr;
}

std::string fused_activation(const Op& op) {
  return op.type == "relu" || is_usual_hard_swish(op) ? op.type : "";
}

// y = x * scale + shift in each channel, kept in double so that the weights are rounded only once.
// An op that it cannot take, or that is malformed, is left for its own rule.
class ChannelMap {
 public:
  ChannelMap(const Translation& t, DType dtype, int64_t channels)
      : t_(t),
        dtype_(dtype),
        channels_last_(takes_channels_last(t.op())),
        scale_(channels, 1),
        shift_(channels, 0) {}

  bool take_bias(const Node& convolution) {
    const std::optional<Numbers> bias = vector_in(convolution, "Bias");
    if (bias) shift_ = *bias;
    return bias.has_value();
  }

  bool take(const Node& node, const Edge& x) {
    if (!node.has("X") || node.all("X").size() != 1) return false;
    if (node.op.type == "batch_norm") return &node.input("X") == &x && take_norm(node);
    if (node.op.type == "scale") return !node.has("ScaleTensor") && take_scale(node.op);
    const bool adds = node.op.type == "elementwise_add";
    if (!adds && node.op.type != "elementwise_mul") return false;
    const std::optional<Numbers> other = broadcast_in(node, &node.input("X") == &x ? "Y" : "X");
    for (size_t c = 0; other && c < scale_.size(); ++c) {
      adds ? follow(c, 1, (*other)[c]) : follow(c, (*other)[c], 0);
    }
    return other.has_value();
  }

  // The filters of a transposed convolution are [inputs, outputs / groups, height, width].
  Tensor weights(Tensor w, bool is_transposed) const {
    const Shape shape = w.shape();
    const int64_t run = w.count() / shape[0] / (is_transposed ? shape[1] : 1);
    const int64_t group_size = w.count() / (std::ssize(scale_) / (is_transposed ? shape[1] : 1));
    visit_float(dtype_, [&]<class T>() {
      const std::span<T> values = w.mutable_values<T>();
      for (int64_t at = 0; at < w.count(); at += run) {
        const int64_t channel =
            is_transposed ? at / group_size * shape[1] + at / run % shape[1] : at / run;
        for (T& value : values.subspan(at, run)) value = static_cast<T>(value * scale_[channel]);
      }
    });
    return w;
  }

  Tensor bias() const {
    return visit_float(dtype_, [&]<class T>() {
      return Tensor({std::ssize(shift_)}, std::vector<T>(shift_.begin(), shift_.end()));
    });
  }

 private:
  using Numbers = std::vector<double>;

  void follow(size_t channel, double scale, double shift) {
    scale_[channel] *= scale;
    shift_[channel] = shift_[channel] * scale + shift;
  }

  Tensor parameter_in(const Node& node, std::string_view slot) const {
    if (!node.has(slot) || node.all(slot).size() != 1) return {};
    const Tensor tensor = t_.parameter(node.input(slot));
    return tensor.has_value() && tensor.dtype() == dtype_ ? tensor : Tensor();
  }

  // Later versions of Paddle reshape a bias to [1, channels, 1, 1] before they add it.
  Tensor perhaps_reshaped_parameter_in(const Node& node, std::string_view slot) const {
    const Node* writer =
        node.has(slot) && node.all(slot).size() == 1 ? node.input(slot).writer : nullptr;
    if (writer == nullptr || !writer->op.type.starts_with("reshape"))
      return parameter_in(node, slot);
    const Tensor tensor = parameter_in(*writer, "X");
    const std::vector<int64_t> sizes = writer->op.integers("shape");
    if (!tensor.has_value() || writer->inputs.size() != 1 || sizes.size() != 4) return {};
    Shape shape{1, 1, 1, 1};
    shape[channels_last_ ? 3 : 1] = tensor.count();
    const auto fits = [](int64_t asked, int64_t size) {
      return asked == -1 || (asked == size && size > 0);
    };
    return std::ranges::equal(sizes, shape, fits) && std::ranges::count(sizes, 1) >= 3
               ? tensor.reshaped(shape)
               : Tensor();
  }

  // From one number, or from one for each channel.
  Numbers for_each_channel(const Tensor& tensor) const {
    const Tensor wide = convert_exactly(tensor, DType::kFloat64);
    const std::span<const double> values = wide.values<double>();
    return values.size() == 1 ? Numbers(scale_.size(), values[0])
                              : Numbers(values.begin(), values.end());
  }

  std::optional<Numbers> vector_in(const Node& node, std::string_view slot) const {
    const Tensor tensor = parameter_in(node, slot);
    if (!tensor.has_value() || tensor.shape() != Shape{std::ssize(scale_)}) return std::nullopt;
    return for_each_channel(tensor);
  }

  // An elementwise op's operand, if it varies along the channels alone.
  std::optional<Numbers> broadcast_in(const Node& node, std::string_view slot) const {
    const Tensor tensor = perhaps_reshaped_parameter_in(node, slot);
    if (!tensor.has_value()) return std::nullopt;
    const Shape& shape = tensor.shape();
    const int64_t axis = node.op.integer("axis", -1), first = axis == -1 ? 4 - shape.rank() : axis;
    if (first < 0 || first > 4 - shape.rank()) return std::nullopt;
    for (int i = 0; i < shape.rank(); ++i) {
      const bool is_channel = first + i == (channels_last_ ? 3 : 1);
      if (shape[i] != 1 && !(is_channel && shape[i] == std::ssize(scale_))) return std::nullopt;
    }
    return for_each_channel(tensor);
  }

  bool take_norm(const Node& node) {
    const std::optional<Numbers> scale = vector_in(node, "Scale"), bias = vector_in(node, "Bias"),
                                 mean = vector_in(node, "Mean"),
                                 variance = vector_in(node, "Variance");
    if (!scale || !bias || !mean || !variance) return false;
    if (takes_channels_last(node.op) != channels_last_) return false;
    const double epsilon = node.op.real("epsilon", 1e-5);
    for (size_t c = 0; c < scale_.size(); ++c) {
      const double factor = (*scale)[c] / std::sqrt((*variance)[c] + epsilon);
      follow(c, factor, (*bias)[c] - (*mean)[c] * factor);
    }
    return true;
  }

  bool take_scale(const Op& op) {
    const double scale = op.real("scale", 1), bias = op.real("bias", 0);
    const double shift = op.flag("bias_after_scale", true) ? bias : bias * scale;
    for (size_t c = 0; c < scale_.size(); ++c) follow(c, scale, shift);
    return true;
  }

  const Translation& t_;
  DType dtype_;
  bool channels_last_;
  Numbers scale_, shift_;
};

// Leaves `folded` without operands if the weights have to stay as they are.
void fold_arithmetic(Translation& t, bool is_transposed, Folded& folded) {
  const Edge& filter = t.node().input("Filter");
  const Tensor w = t.parameter(filter);
  // Each reader of shared weights would need a copy of its own.
  if (!w.has_value() || only_reader(filter) == nullptr) return;
  const int64_t groups = t.op().integer("groups", 1);
  if (!is_float(w.dtype()) || w.shape().rank() != 4 || w.count() == 0) return;
  if (groups < 1 || w.shape()[0] % groups != 0) return;
  ChannelMap map(t, w.dtype(), is_transposed ? w.shape()[1] * groups : w.shape()[0]);
  if (t.has("Bias") && !map.take_bias(t.node())) return;
  while (const Node* next = only_reader(*folded.output)) {
    if (!map.take(*next, *folded.output)) break;
    folded.output = next->output;
  }
  if (folded.output == t.node().output) return;
  folded.operands = {t.constant(map.weights(w, is_transposed)), t.constant(map.bias())};
}

}  // namespace

Folded fold_followers(Translation& t, bool is_transposed) {
  Folded folded{.output = t.node().output};
  fold_arithmetic(t, is_transposed, folded);
  if (folded.operands.empty()) {
    folded.operands.emplace_back(t.plain("Filter"));
    if (t.has("Bias")) folded.operands.emplace_back(t.plain("Bias"));
  }
  if (const Node* next = only_reader(*folded.output); next != nullptr && next->has("X")) {
    folded.activation = next->all("X").size() == 1 ? fused_activation(next->op) : "";
    if (!folded.activation.empty()) folded.output = next->output;
  }
  return folded;
}

}  // namespace sluice::fluid
