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
  weighted_layer<Linear>(module, "Linear", "[..., inputs] to [..., outputs].")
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
          "Starts from these values. Another module's weight is tied.");
  weighted_layer<Embedding>(module, "Embedding", "Integers to their rows of `weight`.")
      .def(nb::init<Builder&, const Operand&, const Operand&>(), "builder"_a, "rows"_a, "width"_a);
  weighted_layer<Conv1d>(module, "Conv1d", "Over [rows, channels, length].")
      .def(
          "__init__",
          [](Conv1d* self, Builder& b, int64_t inputs, int64_t outputs, int64_t kernel,
             int64_t stride, int64_t padding, int64_t dilation, int64_t groups, bool bias) {
            new (self) Conv1d(b, inputs, outputs, kernel, {stride, padding, dilation, groups, bias},
                              here());
          },
          "builder"_a, "inputs"_a, "outputs"_a, "kernel"_a, nb::kw_only(), "stride"_a = 1,
          "padding"_a = 0, "dilation"_a = 1, "groups"_a = 1, "bias"_a = true);
  weighted_layer<Conv2d>(module, "Conv2d", "Over [images, channels, height, width].")
      .def(
          "__init__",
          [](Conv2d* self, Builder& b, int64_t inputs, int64_t outputs, Size2d kernel,
             Size2d stride, Size2d padding, Size2d dilation, int64_t groups, bool bias) {
            new (self) Conv2d(b, inputs, outputs, kernel, {stride, padding, dilation, groups, bias},
                              here());
          },
          "builder"_a, "inputs"_a, "outputs"_a, "kernel"_a, nb::kw_only(), "stride"_a = 1,
          "padding"_a = 0, "dilation"_a = 1, "groups"_a = 1, "bias"_a = true);
  weighted_layer<ConvTranspose2d>(module, "ConvTranspose2d",
                                  "Over [images, channels, height, width].")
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
      "Over [rows, channels, ...]. In training it updates its running statistics.")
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

template <class Pool>
void bind_pool(nb::module_& module, const char* name) {
  LayerClass<Pool>(module, name, "Over images. The stride is the kernel's size by default.")
      .def(
          "__init__",
          [](Pool* self, Size2d kernel, std::optional<Size2d> stride, Size2d padding,
             bool ceil_mode, bool count_include_pad) {
            new (self) Pool(kernel, {stride, padding, ceil_mode, count_include_pad});
          },
          "kernel"_a, nb::kw_only(), "stride"_a = nb::none(), "padding"_a = 0,
          "ceil_mode"_a = false, "count_include_pad"_a = true);
}

void bind_weightless(nb::module_& module) {
  using namespace nn;
  bind_pool<MaxPool2d>(module, "MaxPool2d");
  bind_pool<AvgPool2d>(module, "AvgPool2d");
  LayerClass<AdaptiveAvgPool2d>(module, "AdaptiveAvgPool2d", "Gives images of `size`.")
      .def(nb::init<Size2d>(), "size"_a);
  LayerClass<AdaptiveMaxPool2d>(module, "AdaptiveMaxPool2d", "Gives images of `size`.")
      .def(nb::init<Size2d>(), "size"_a);
  LayerClass<Upsample>(module, "Upsample", "Multiplies the sizes after the channels by `scale`.")
      .def(
          "__init__",
          [](Upsample* self, double scale, const std::string& mode, bool align_corners) {
            new (self) Upsample(scale, {mode, align_corners});
          },
          "scale"_a, nb::kw_only(), "mode"_a = "nearest", "align_corners"_a = false);
  LayerClass<Dropout>(module, "Dropout", "In training, zeroes this share of the elements.")
      .def(nb::init<double>(), "ratio"_a = 0.5);
  LayerClass<Relu>(module, "Relu", "max(x, 0).").def(nb::init<>());
  LayerClass<Flatten>(module, "Flatten", "[rows, ...] to [rows, everything else].")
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
  nb::class_<KeyValueCache>(
      module, "KeyValueCache",
      "The positions that one attention layer has seen. make_cache() makes one.")
      .def(
          "length", [](const KeyValueCache& self) { return self.length(here()); },
          "The number of positions.")
      .def(
          "clear", [](const KeyValueCache& self) { self.clear(here()); }, "Forgets them.")
      .def_ro("keys", &KeyValueCache::keys)
      .def_ro("values", &KeyValueCache::values);
  LayerClass<MultiheadAttention>(module, "MultiheadAttention",
                                 "As PyTorch's: a BOOL mask is true where a query may NOT look.")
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
          "Self-attention, unless a key and a value are given.")
      .def("make_cache", &MultiheadAttention::make_cache, "rows"_a,
           "An empty cache, for generating one position at a time.");
  transformer_layer<TransformerEncoderLayer>(
      module, "TransformerEncoderLayer",
      "Self-attention and two linear layers. With `causal`, a layer of a GPT.")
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
      "The same, with attention to an encoder's output between the two parts.")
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
  LayerClass<Layer>(module, name,
                    "As PyTorch's, but calling it gives only the output at every step.")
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
          "Gives the output, the last hidden state and, for an Lstm, the last cell. `lengths` are "
          "those of\npadded sequences.");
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
