#include "sluice/nn/layers.h"

#include "building.h"
#include "sluice/nn/attention.h"
#include "sluice/nn/recurrent.h"

namespace sluice::python {
namespace {

using nn::Size2d;
using ShapeArg = const std::variant<int64_t, std::vector<int64_t>>&;
using MaybeCache = const std::optional<nn::KeyValueCache>&;

template <class Layer>
using LayerClass = nb::class_<Layer, nn::Module>;

template <class Layer>
LayerClass<Layer> weighted_layer(nb::module_& module, const char* name, const char* doc) {
  LayerClass<Layer> layer(module, name, doc);
  layer.def_ro("weight", &Layer::weight);
  if constexpr (requires { &Layer::bias; }) {
    layer.def_prop_ro("bias", [](const Layer& self) {
      return self.bias.has_value() ? std::optional(self.bias) : std::nullopt;
    });
  }
  return layer;
}

Shape shape_from(ShapeArg given) {
  return given.index() == 0 ? Shape{std::get<0>(given)} : Shape(std::get<1>(given));
}

void bind_products(nb::module_& module) {
  using namespace nn;
  weighted_layer<Linear>(module, "Linear",
                         "A fully connected layer, from [..., inputs] to [..., outputs].")
      .def(
          "__init__",
          [](Linear* self, Builder& b, const Operand& inputs, const Operand& outputs, bool bias) {
            new (self) Linear(b, inputs, outputs, {bias}, here());
          },
          "builder"_a, "inputs"_a, "outputs"_a, nb::kw_only(), "bias"_a = true)
      .def(
          "__init__",
          [](Linear* self, const Var& weight, MaybeVar bias) {
            new (self) Linear(weight, or_nothing(bias), here());
          },
          "weight"_a, "bias"_a = nb::none(),
          "Initializes the layer with these values. Passing another module's weight ties the two.");
  weighted_layer<Embedding>(module, "Embedding",
                            "A lookup table that returns the row of `weight` for each index.")
      .def(nb::init<Builder&, const Operand&, const Operand&>(), "builder"_a, "rows"_a, "width"_a);
  weighted_layer<Conv1d>(module, "Conv1d", "A convolution over [rows, channels, length].")
      .def(
          "__init__",
          [](Conv1d* self, Builder& b, int64_t inputs, int64_t outputs, int64_t kernel,
             int64_t stride, int64_t padding, int64_t dilation, int64_t groups, bool bias) {
            new (self) Conv1d(b, inputs, outputs, kernel, {stride, padding, dilation, groups, bias},
                              here());
          },
          "builder"_a, "inputs"_a, "outputs"_a, "kernel"_a, nb::kw_only(), "stride"_a = 1,
          "padding"_a = 0, "dilation"_a = 1, "groups"_a = 1, "bias"_a = true);
  weighted_layer<Conv2d>(module, "Conv2d", "A convolution over [images, channels, height, width].")
      .def(
          "__init__",
          [](Conv2d* self, Builder& b, int64_t inputs, int64_t outputs, Size2d kernel,
             Size2d stride, Size2d padding, Size2d dilation, int64_t groups, bool bias) {
            new (self) Conv2d(b, inputs, outputs, kernel, {stride, padding, dilation, groups, bias},
                              here());
          },
          "builder"_a, "inputs"_a, "outputs"_a, "kernel"_a, nb::kw_only(), "stride"_a = 1,
          "padding"_a = 0, "dilation"_a = 1, "groups"_a = 1, "bias"_a = true);
  weighted_layer<ConvTranspose2d>(
      module, "ConvTranspose2d", "A transposed convolution over [images, channels, height, width].")
      .def(
          "__init__",
          [](ConvTranspose2d* self, Builder& b, int64_t inputs, int64_t outputs, Size2d kernel,
             Size2d stride, Size2d padding, Size2d output_padding, Size2d dilation, int64_t groups,
             bool bias) {
            new (self)
                ConvTranspose2d(b, inputs, outputs, kernel,
                                {stride, padding, output_padding, dilation, groups, bias}, here());
          },
          "builder"_a, "inputs"_a, "outputs"_a, "kernel"_a, nb::kw_only(), "stride"_a = 1,
          "padding"_a = 0, "output_padding"_a = 0, "dilation"_a = 1, "groups"_a = 1,
          "bias"_a = true);
}

void bind_norms(nb::module_& module) {
  using namespace nn;
  weighted_layer<BatchNorm>(
      module, "BatchNorm",
      "Batch normalization over [rows, channels, ...]. In training mode it updates its running\n"
      "statistics.")
      .def(
          "__init__",
          [](BatchNorm* self, Builder& b, int64_t channels, double epsilon, double momentum) {
            new (self) BatchNorm(b, channels, {epsilon, momentum}, here());
          },
          "builder"_a, "channels"_a, nb::kw_only(), "epsilon"_a = BatchNormOptions().epsilon,
          "momentum"_a = BatchNormOptions().momentum);
  weighted_layer<LayerNorm>(module, "LayerNorm",
                            "Normalizes over the last axes, which have `shape`.")
      .def(
          "__init__",
          [](LayerNorm* self, Builder& b, ShapeArg shape, double epsilon, bool bias) {
            new (self) LayerNorm(b, shape_from(shape), {epsilon, bias}, here());
          },
          "builder"_a, "shape"_a, nb::kw_only(), "epsilon"_a = LayerNormOptions().epsilon,
          "bias"_a = true);
  weighted_layer<RmsNorm>(
      module, "RmsNorm",
      "Divides the last axes, which have `shape`, by the root of their mean square.")
      .def(
          "__init__",
          [](RmsNorm* self, Builder& b, ShapeArg shape, double epsilon) {
            new (self) RmsNorm(b, shape_from(shape), {epsilon}, here());
          },
          "builder"_a, "shape"_a, nb::kw_only(), "epsilon"_a = RmsNormOptions().epsilon);
  weighted_layer<GroupNorm>(module, "GroupNorm", "Normalizes each row's groups of channels.")
      .def(
          "__init__",
          [](GroupNorm* self, Builder& b, int64_t groups, int64_t channels, double epsilon,
             bool affine) { new (self) GroupNorm(b, groups, channels, {epsilon, affine}, here()); },
          "builder"_a, "groups"_a, "channels"_a, nb::kw_only(),
          "epsilon"_a = GroupNormOptions().epsilon, "affine"_a = true);
}

void bind_pools(nb::module_& module) {
  using namespace nn;
  LayerClass<MaxPool2d>(module, "MaxPool2d",
                        "Max-pools images. The stride is the kernel's size by default.")
      .def(
          "__init__",
          [](MaxPool2d* self, Size2d kernel, std::optional<Size2d> stride, Size2d padding,
             bool ceil_mode) { new (self) MaxPool2d(kernel, {stride, padding, ceil_mode}); },
          "kernel"_a, nb::kw_only(), "stride"_a = nb::none(), "padding"_a = 0,
          "ceil_mode"_a = false);
  LayerClass<AvgPool2d>(module, "AvgPool2d",
                        "Average-pools images. The stride is the kernel's size by default.")
      .def(
          "__init__",
          [](AvgPool2d* self, Size2d kernel, std::optional<Size2d> stride, Size2d padding,
             bool ceil_mode, bool count_include_pad) {
            new (self) AvgPool2d(kernel, {stride, padding, ceil_mode, count_include_pad});
          },
          "kernel"_a, nb::kw_only(), "stride"_a = nb::none(), "padding"_a = 0,
          "ceil_mode"_a = false, "count_include_pad"_a = true);
}

void bind_weightless(nb::module_& module) {
  using namespace nn;
  bind_pools(module);
  LayerClass<AdaptiveAvgPool2d>(module, "AdaptiveAvgPool2d", "Average-pools images to `size`.")
      .def(nb::init<Size2d>(), "size"_a);
  LayerClass<AdaptiveMaxPool2d>(module, "AdaptiveMaxPool2d", "Max-pools images to `size`.")
      .def(nb::init<Size2d>(), "size"_a);
  LayerClass<Upsample>(module, "Upsample",
                       "Resizes the axes after the channels by the factor `scale`.")
      .def(
          "__init__",
          [](Upsample* self, double scale, const std::string& mode, bool align_corners) {
            new (self) Upsample(scale, {mode, align_corners});
          },
          "scale"_a, nb::kw_only(), "mode"_a = "nearest", "align_corners"_a = false);
  LayerClass<Dropout>(
      module, "Dropout",
      "In training mode, zeroes each element with probability `ratio` and scales up the rest.")
      .def(nb::init<double>(), "ratio"_a = 0.5);
  LayerClass<Relu>(module, "Relu", "max(x, 0).").def(nb::init<>());
  LayerClass<Flatten>(module, "Flatten", "Flattens all axes but the first into one.")
      .def(nb::init<>());
}

template <class Layer>
LayerClass<Layer> transformer_layer(nb::module_& module, const char* name, const char* doc) {
  const nn::TransformerLayerOptions defaults;
  return LayerClass<Layer>(module, name, doc)
      .def(
          "__init__",
          [](Layer* self, Builder& b, int64_t width, int64_t heads, int64_t feedforward,
             double dropout, const std::string& activation, double epsilon, bool batch_first,
             bool norm_first, bool bias) {
            new (self) Layer(
                b, width, heads,
                {feedforward, dropout, activation, epsilon, batch_first, norm_first, bias}, here());
          },
          "builder"_a, "width"_a, "heads"_a, nb::kw_only(), "feedforward"_a = defaults.feedforward,
          "dropout"_a = defaults.dropout, "activation"_a = defaults.activation,
          "epsilon"_a = defaults.epsilon, "batch_first"_a = false, "norm_first"_a = false,
          "bias"_a = true)
      .def_ro("self_attn", &Layer::self_attn);
}

void bind_attention(nb::module_& module) {
  using namespace nn;
  const auto none = nb::none();
  nb::class_<KeyValueCache>(module, "KeyValueCache",
                            "The keys and values that one attention layer has seen. "
                            "MultiheadAttention.make_cache() makes\n"
                            "one.")
      .def(
          "length", [](const KeyValueCache& self) { return self.length(here()); },
          "Returns the number of cached positions.")
      .def(
          "clear", [](const KeyValueCache& self) { self.clear(here()); }, "Empties the cache.")
      .def_ro("keys", &KeyValueCache::keys)
      .def_ro("values", &KeyValueCache::values);
  LayerClass<MultiheadAttention>(
      module, "MultiheadAttention",
      "Multi-head attention, as in PyTorch: a BOOL mask is true where a query may NOT attend.")
      .def(
          "__init__",
          [](MultiheadAttention* self, Builder& b, int64_t width, int64_t heads, double dropout,
             bool bias, std::optional<int64_t> key_width, std::optional<int64_t> value_width,
             bool batch_first) {
            new (self) MultiheadAttention(
                b, width, heads, {dropout, bias, key_width, value_width, batch_first}, here());
          },
          "builder"_a, "width"_a, "heads"_a, nb::kw_only(), "dropout"_a = 0.0, "bias"_a = true,
          "key_width"_a = none, "value_width"_a = none, "batch_first"_a = false)
      .def(
          "forward",
          [](const MultiheadAttention& self, const Var& query, MaybeVar key, MaybeVar value,
             MaybeVar mask, MaybeVar key_padding_mask, bool causal, MaybeCache cache) {
            const AttendOptions attend{or_nothing(mask), or_nothing(key_padding_mask), causal,
                                       cache};
            return key || value ? self(query, or_nothing(key), or_nothing(value), attend, here())
                                : self(query, attend, here());
          },
          "query"_a, "key"_a = none, "value"_a = none, nb::kw_only(), "mask"_a = none,
          "key_padding_mask"_a = none, "causal"_a = false, "cache"_a = none,
          "Attends to `key` and `value`, or to `query` itself if they are not given.")
      .def("make_cache", &MultiheadAttention::make_cache, "rows"_a,
           "Returns an empty KeyValueCache, for generating one position at a time.");
  transformer_layer<TransformerEncoderLayer>(
      module, "TransformerEncoderLayer",
      "Self-attention followed by two linear layers. Called with `causal`, it is a GPT layer.")
      .def(
          "forward",
          [](const TransformerEncoderLayer& self, const Var& x, MaybeVar mask,
             MaybeVar key_padding_mask, bool causal, MaybeCache cache) {
            return self(x, {or_nothing(mask), or_nothing(key_padding_mask), causal, cache}, here());
          },
          "x"_a, nb::kw_only(), "mask"_a = none, "key_padding_mask"_a = none, "causal"_a = false,
          "cache"_a = none);
  transformer_layer<TransformerDecoderLayer>(
      module, "TransformerDecoderLayer",
      "Self-attention, then attention to an encoder's output, then two linear layers.")
      .def(
          "forward",
          [](const TransformerDecoderLayer& self, const Var& x, const Var& memory, MaybeVar mask,
             MaybeVar key_padding_mask, bool causal, MaybeCache cache, MaybeVar memory_mask,
             MaybeVar memory_key_padding_mask) {
            return self(x, memory, {or_nothing(mask), or_nothing(key_padding_mask), causal, cache},
                        {or_nothing(memory_mask), or_nothing(memory_key_padding_mask)}, here());
          },
          "x"_a, "memory"_a, nb::kw_only(), "mask"_a = none, "key_padding_mask"_a = none,
          "causal"_a = false, "cache"_a = none, "memory_mask"_a = none,
          "memory_key_padding_mask"_a = none);
}

template <class Layer>
void bind_recurrent(nb::module_& module, const char* name) {
  const auto none = nb::none();
  LayerClass<Layer>(
      module, name,
      "A recurrent layer as in PyTorch, except that calling it returns only the output at every\n"
      "step. run() also returns the final state.")
      .def(
          "__init__",
          [](Layer* self, Builder& b, int64_t inputs, int64_t hidden, int64_t layers, bool bias,
             bool batch_first, double dropout, bool bidirectional) {
            new (self) Layer(b, inputs, hidden, {layers, bias, batch_first, dropout, bidirectional},
                             here());
          },
          "builder"_a, "inputs"_a, "hidden"_a, nb::kw_only(), "layers"_a = 1, "bias"_a = true,
          "batch_first"_a = false, "dropout"_a = 0.0, "bidirectional"_a = false)
      .def(
          "run",
          [](const Layer& self, const Var& x, MaybeVar hidden, MaybeVar cell, MaybeVar lengths) {
            const nn::RecurrentResult result =
                self.run(x, {or_nothing(hidden), or_nothing(cell), or_nothing(lengths)}, here());
            return unpacked(result.cell.has_value()
                                ? std::vector{result.output, result.hidden, result.cell}
                                : std::vector{result.output, result.hidden});
          },
          "x"_a, nb::kw_only(), "hidden"_a = none, "cell"_a = none, "lengths"_a = none,
          "Returns the output, the last hidden state and, for an Lstm, the last cell state. "
          "`lengths`\n"
          "are the true lengths of padded sequences.");
}

}  // namespace

void bind_layers(nb::module_& module) {
  bind_products(module);
  bind_norms(module);
  bind_weightless(module);
  bind_attention(module);
  bind_recurrent<nn::Lstm>(module, "Lstm");
  bind_recurrent<nn::Gru>(module, "Gru");
}

}  // namespace sluice::python
