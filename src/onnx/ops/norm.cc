// Normalizations.
#include <algorithm>

#include "base/limits.h"
#include "onnx/node.h"

namespace sluice::onnx {
namespace {

Terms translate_batch_normalization(const Node& n) {
  const Term& x = n.in(0);
  if (!n.flag("spatial", true)) unsupported("statistics for each position");
  if (n.opset < 14 && n.wanted.size() > 1) unsupported("training before opset 14");
  const Term wide = widened(x);
  Terms args{x.rank() == 1 ? unsqueeze(wide, {1}) : wide};
  for (size_t i = 1; i <= 4; ++i) args.push_back(cast(n.in(i), wide.dtype()));
  Attributes attributes{{"epsilon", n.real("epsilon", 1e-5)}};
  if (n.flag("training_mode"))
    attributes.insert({{"training_mode", 1}, {"momentum", n.real("momentum", 0.9)}});
  Terms results = call_all("batch_normalization", args, attributes);
  results[0] = cast(x.rank() == 1 ? squeeze(results[0], {1}) : results[0], x.dtype());
  for (size_t i = 1; i < results.size(); ++i) results[i] = cast(results[i], n.in(3).dtype());
  return results;
}

// Normalizes each of `groups` groups of an item's channels, without the scale and the bias.
Term normalized_groups(const Node& n, const Term& groups) {
  const Term x = widened(n.in(0));
  const Term length = product(n.writer, sizes(x, 1)) / groups;
  const Term rows = reshape(x, {size(x, 0), groups, length});
  return call("layer_normalization", {rows, fill(number_like(x, 1), {length})},
              {{"epsilon", n.real("epsilon", 1e-5)}});
}

Term scaled_on_axis_1(const Node& n, const Term& x) {
  return x * along(cast(n.in(1), x.dtype()), 1, x.rank()) +
         along(cast(n.in(2), x.dtype()), 1, x.rank());
}

Term translate_instance_normalization(const Node& n) {
  const Term& x = n.in(0);
  return cast(scaled_on_axis_1(n, reshape(normalized_groups(n, size(x, 1)), sizes(x))), x.dtype());
}

// Before opset 21, the scale and the bias have a number for each group.
Term translate_group_normalization(const Node& n) {
  const Term& x = n.in(0);
  const Term rows = normalized_groups(n, n.integer("num_groups"));
  return cast(n.opset < 21 ? reshape(scaled_on_axis_1(n, rows), sizes(x))
                           : scaled_on_axis_1(n, reshape(rows, sizes(x))),
              x.dtype());
}

Terms translate_layer_normalization(const Node& n) {
  const Term& x = n.in(0);
  const int axis = axis_in(x, n.integer("axis", -1));
  const double epsilon = n.real("epsilon", 1e-5);
  const Attributes attributes{{"axis", axis}, {"epsilon", epsilon}};
  const auto fits_kernel = [&](size_t input) {
    if (!n.has(input)) return true;
    const Shape& shape = n.in(input).shape();
    return std::equal(
        shape.begin(), shape.end(), x.shape().begin() + axis, x.shape().end(),
        [](int64_t own, int64_t wanted) { return own == wanted || (wanted < 0 && own != 1); });
  };
  Terms results;
  if (fits_kernel(1) && fits_kernel(2)) {
    results = {call("layer_normalization",
                    n.has(2) ? Terms{x, n.in(1), n.in(2)} : Terms{x, n.in(1)}, attributes)};
  } else {
    const Term scaled =
        call("layer_normalization", {x, fill(number_like(x, 1), sizes(x, axis))}, attributes) *
        n.in(1);
    results = {n.has(2) ? scaled + n.in(2) : scaled};
  }
  if (!n.wants(1) && !n.wants(2)) return results;
  const Integers axes = axes_between(axis, x.rank());
  const Term wide = cast(x, DType::kFloat32), mean = reduce("reduce_mean", wide, axes);
  const Term centred = wide - mean;
  return {results[0], mean,
          1 / call("sqrt", {reduce("reduce_mean", centred * centred, axes) + epsilon})};
}

Term translate_rms_normalization(const Node& n) {
  const Term x = widened(n.in(0));
  const Term square =
      reduce("reduce_mean", x * x, axes_between(axis_in(x, n.integer("axis", -1)), x.rank()));
  return cast(x / call("sqrt", {square + n.real("epsilon", 1e-5)}), n.in(1).dtype()) * n.in(1);
}

Term translate_lrn(const Node& n) {
  const Term x = widened(n.in(0));
  const int64_t taps = n.integer("size");
  if (taps < 1 || taps > limits::kWindowSize) fail("the size cannot be {}", taps);
  const Term squares = reshape(x * x, {size(x, 0), 1, size(x, 1), product(n.writer, sizes(x, 2))});
  const Term means = call("average_pool", {squares},
                          {{"kernel_shape", Integers{taps, 1}},
                           {"pads", Integers{(taps - 1) / 2, 0, taps / 2, 0}},
                           {"count_include_pad", 1}});
  const Term base = reshape(means, sizes(x)) * n.real("alpha", 1e-4) + n.real("bias", 1);
  return cast(x * call("pow", {base, -n.real("beta", 0.75)}), n.in(0).dtype());
}

Term translate_lp_normalization(const Node& n) {
  const Term x = widened(n.in(0));
  const Integers axes{n.integer("axis", -1)};
  const int64_t p = n.integer("p", 2);
  if (p != 1 && p != 2) fail("p must be 1 or 2");
  const Term norm = p == 1 ? reduce("reduce_sum", call("abs", {x}), axes)
                           : call("sqrt", {reduce("reduce_sum", x * x, axes)});
  return cast(x / where(norm == 0, 1, norm), n.in(0).dtype());
}

Term translate_mean_variance_normalization(const Node& n) {
  const Term x = widened(n.in(0));
  const Integers axes = n.has("axes") ? n.integers("axes") : Integers{0, 2, 3};
  const Term centred = x - reduce("reduce_mean", x, axes);
  return cast(centred / (call("sqrt", {reduce("reduce_mean", centred * centred, axes)}) + 1e-9),
              n.in(0).dtype());
}

}  // namespace

Rules norm_rules() {
  return {
      {"BatchNormalization", "epsilon momentum spatial training_mode",
       translate_batch_normalization, 7},
      {"GroupNormalization", "epsilon num_groups stash_type", translate_group_normalization},
      {"InstanceNormalization", "epsilon", translate_instance_normalization},
      {"LRN", "alpha beta bias size", translate_lrn},
      {"LayerNormalization", "axis epsilon stash_type", translate_layer_normalization},
      {"LpNormalization", "axis p", translate_lp_normalization},
      {"MeanVarianceNormalization", "axes", translate_mean_variance_normalization, 9},
      {"RMSNormalization", "axis epsilon stash_type", translate_rms_normalization},
  };
}

}  // namespace sluice::onnx
