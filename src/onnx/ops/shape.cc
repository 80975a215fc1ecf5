// Ops that make, measure, cut, join and rearrange tensors.
#include <algorithm>

#include "onnx/node.h"
#include "onnx/ops/axes.h"

namespace sluice::onnx {
namespace {

Term translate_constant(const Node& n) {
  if (n.attributes.size() != 1) fail("it needs exactly one attribute");
  const std::string_view name = n.attributes.begin()->first;
  const auto vector = [&]<class T>(const std::vector<T>& values) {
    return n.writer.constant(Tensor({std::ssize(values)}, values));
  };
  if (name == "value_int") return n.writer.constant(n.integer(name));
  if (name == "value_float") return n.writer.constant(static_cast<float>(n.real(name)));
  if (name == "value_string") return n.writer.constant(n.text(name));
  if (name == "value_ints") return vector(n.integers(name));
  if (name == "value_strings") return vector(n.texts(name));
  if (name != "value_floats") return n.writer.constant(n.tensor(name));
  const std::vector<double> reals = n.reals(name);
  return vector(std::vector<float>(reals.begin(), reals.end()));
}

Term translate_shape(const Node& n) {
  const int rank = n.in(0).rank();
  const auto bound = [&](int64_t axis) {
    return static_cast<int>(std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank));
  };
  return n.writer.vector_of(
      sizes(n.in(0), bound(n.integer("start", 0)), bound(n.integer("end", rank))), DType::kInt64);
}

Term translate_constant_of_shape(const Node& n) {
  const Term value = n.writer.constant(n.has("value") ? n.tensor("value") : Tensor(0.0F));
  return fill(scalar(value), scalars(n.in(0), n.declared_rank()));
}

Term translate_reshape(const Node& n) {
  const Attributes attributes = n.flag("allowzero") ? Attributes{{"allowzero", 1}} : Attributes();
  return call("reshape", joined({n.in(0)}, scalars(n.in(1), n.declared_rank())), attributes);
}

// Without axes, an axis of unknown size is dropped only if the declared output rank requires it.
Term translate_squeeze(const Node& n) {
  const Term& x = n.in(0);
  const Terms given = n.integers("axes", 1);
  if (!given.empty()) return without_axes(x, given);
  const bool drops_unknown =
      n.declared_rank() ==
      std::ranges::count_if(x.shape(), [](int64_t size) { return std::abs(size) != 1; });
  Integers axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (x.shape()[axis] == 1 || (x.shape()[axis] < 0 && drops_unknown)) {
      axes.push_back(axis);
    } else {
      require(size(x, axis) != 1,
              "a Squeeze without axes meets a free size of 1; import the model with that input's "
              "shape");
    }
  }
  return squeeze(x, axes);
}

Term translate_unsqueeze(const Node& n) {
  const Term& x = n.in(0);
  const Terms axes = n.integers("axes", 1);
  if (const std::optional<Integers> known = known_integers(axes)) return unsqueeze(x, *known);
  const int64_t rank = x.rank() + std::ssize(axes);
  const Term ones = fill(n.writer.constant(int64_t{1}), {rank});
  return reshape(x, scalars(call("scatter_slices",
                                 {ones, other_axes(n.writer, axes, rank), call("shape", {x})})));
}

Terms translate_split(const Node& n) {
  const Terms parts = n.has(1) ? scalars(n.in(1), std::ssize(n.wanted)) : n.integers("split", 1);
  Attributes attributes{{"axis", n.integer("axis", 0)}};
  if (parts.empty()) attributes["num_outputs"] = n.integer("num_outputs", std::ssize(n.wanted));
  return call_all("split", joined({n.in(0)}, parts), attributes);
}

// For a step that is known only at run time.
Term sliced_by_indices(const Term& x, int axis, const Term& start, const Term& end,
                       const Term& step) {
  const Term length = size(x, axis);
  const Term lowest = where(step > 0, 0, -1), highest = length + lowest;
  const auto from_start = [&](const Term& at) { return where(at < 0, at + length, at); };
  const Term first = least(greatest(from_start(start), 0), highest);
  return gather(x, call("range", {first, least(greatest(from_start(end), lowest), highest), step}),
                axis);
}

Term translate_slice(const Node& n) {
  Term x = n.in(0);
  const Terms starts = n.integers("starts", 1), ends = n.integers("ends", 2);
  Terms axes = n.integers("axes", 3), steps = n.integers("steps", 4);
  if (axes.empty()) axes = scalars(positions(n.writer, starts.size()));
  if (steps.empty()) steps.assign(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() ||
      steps.size() != starts.size()) {
    fail("its starts, ends, axes and steps differ in number");
  }
  const std::optional<Integers> known_axes = known_integers(axes),
                                known_steps = known_integers(steps);
  if (starts.empty()) return x;
  if (known_axes && known_steps) {
    Attributes attributes{{"axes", *known_axes}};
    if (*known_steps != Integers(steps.size(), 1)) {
      attributes.insert({{"steps", *known_steps}, {"start_inside", 1}});
    }
    return call("slice", joined(joined({x}, starts), ends), attributes);
  }
  const auto for_each_axis = [&](int64_t fallback, const Terms& values) {
    return scalars(spread_over_axes(fill(n.writer.constant(fallback), {x.rank()}), axes, values));
  };
  const Terms firsts = for_each_axis(0, starts), lasts = for_each_axis(INT64_MAX, ends);
  const Terms strides = for_each_axis(1, steps);
  for (int axis = 0; axis < x.rank(); ++axis) {
    const bool is_whole = known_axes && std::ranges::none_of(*known_axes, [&](int64_t given) {
                            return axis_in(x, given) == axis;
                          });
    if (!is_whole) x = sliced_by_indices(x, axis, firsts[axis], lasts[axis], strides[axis]);
  }
  return x;
}

Term translate_pad(const Node& n) {
  const Term& x = n.in(0);
  const Terms axes = n.integers("axes", 3);
  const size_t count = axes.empty() ? x.rank() : axes.size();
  const Terms pads = n.has(1) ? scalars(n.in(1), 2 * count) : n.integers("pads", 1);
  if (pads.size() != 2 * count) fail("it needs {} pads, not {}", 2 * count, pads.size());
  Terms befores(pads.begin(), pads.begin() + std::ssize(pads) / 2),
      afters(pads.begin() + std::ssize(pads) / 2, pads.end());
  std::optional<Integers> padded = axes.empty() ? axes_between(0, x.rank()) : known_integers(axes);
  if (!padded) {
    const Term zeros = fill(n.writer.constant(int64_t{0}), {x.rank()});
    befores = scalars(spread_over_axes(zeros, axes, befores));
    afters = scalars(spread_over_axes(zeros, axes, afters));
    padded = axes_between(0, x.rank());
  }
  for (auto i = std::ssize(befores) - 1; i >= 0; --i) {
    if (befores[i].integer() != 0 || afters[i].integer() != 0) continue;
    befores.erase(befores.begin() + i);
    afters.erase(afters.begin() + i);
    padded->erase(padded->begin() + i);
  }
  if (padded->empty()) return x;
  Term value = n.has("value") ? number_like(x, n.real("value")) : zero_like(x);
  if (n.has(2) && n.in(2).shape().count() != 0) value = scalar(n.in(2));
  return call(
      "pad", joined(joined({x, value}, befores), afters),
      {{"axes", *padded}, {"mode", n.choice("mode", {"constant", "reflect", "edge", "wrap"})}});
}

Term translate_tile(const Node& n) {
  Term x = n.in(0);
  const Terms copies = scalars(n.in(1), x.rank());
  if (std::ssize(copies) != x.rank()) fail("it needs a count for each of the {} axes", x.rank());
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (copies[axis].integer() == 1) continue;
    Terms whole = sizes(x), spread(x.rank() + 1, 1);
    spread[axis] = copies[axis];
    whole[axis] = whole[axis] * copies[axis];
    x = reshape(call("expand", joined({unsqueeze(x, {axis})}, spread)), whole);
  }
  return x;
}

int64_t block_size_of(const Node& n) {
  const int64_t block = n.integer("blocksize");
  if (block < 1 || block > INT32_MAX) fail("the blocksize cannot be {}", block);
  if (n.in(0).rank() != 4) fail("its input must have 4 axes");
  return block;
}

Term translate_depth_to_space(const Node& n) {
  const int64_t block = block_size_of(n);
  const Terms s = sizes(n.in(0));
  const Term channels = s[1] / (block * block);
  const Term spread = n.choice("mode", {"DCR", "CRD"}) == "DCR"
                          ? transpose(reshape(n.in(0), {s[0], block, block, channels, s[2], s[3]}),
                                      {0, 3, 4, 1, 5, 2})
                          : transpose(reshape(n.in(0), {s[0], channels, block, block, s[2], s[3]}),
                                      {0, 1, 4, 2, 5, 3});
  return reshape(spread, {s[0], channels, s[2] * block, s[3] * block});
}

Term translate_space_to_depth(const Node& n) {
  const int64_t block = block_size_of(n);
  const Terms s = sizes(n.in(0));
  const Term height = s[2] / block, width = s[3] / block;
  const Term cut = reshape(n.in(0), {s[0], s[1], height, block, width, block});
  return reshape(transpose(cut, {0, 3, 5, 1, 2, 4}), {s[0], s[1] * (block * block), height, width});
}

Term translate_center_crop_pad(const Node& n) {
  Term x = n.in(0);
  const Integers axes = n.has("axes") ? n.integers("axes") : axes_between(0, x.rank());
  const Terms wanted = scalars(cast(n.in(1), DType::kInt64), std::ssize(axes));
  if (wanted.size() != axes.size()) fail("it needs a size for each of its axes");
  for (size_t i = 0; i < axes.size(); ++i) {
    const Term added = wanted[i] - size(x, axes[i]);
    x = pad(x, axes[i], added / 2, added - added / 2, zero_like(x));
  }
  return x;
}

Term translate_transpose(const Node& n) {
  Integers order = n.integers("perm");
  if (order.empty()) {
    order = axes_between(0, n.in(0).rank());
    std::ranges::reverse(order);
  }
  return transpose(n.in(0), order);
}

}  // namespace

Rules shape_rules() {
  return {
      {"CenterCropPad", "axes", translate_center_crop_pad},
      {"Concat", "axis",
       [](const Node& n) {
         return n.writer.call("concat", n.inputs, {{"axis", n.integer("axis")}});
       }},
      {"Constant",
       "value sparse_value value_float value_floats value_int value_ints value_string "
       "value_strings",
       translate_constant},
      {"ConstantOfShape", "value", translate_constant_of_shape},
      {"DepthToSpace", "blocksize mode", translate_depth_to_space},
      {"Expand", "",
       [](const Node& n) {
         return call("expand", joined({n.in(0)}, scalars(n.in(1), n.declared_rank())));
       }},
      {"Flatten", "axis",
       [](const Node& n) { return call("flatten", {n.in(0)}, {{"axis", n.integer("axis", 1)}}); }},
      {"Identity", "", [](const Node& n) { return n.in_or(0, {}); }},
      {"Pad", "mode pads value", translate_pad},
      {"Range", "",
       [](const Node& n) {
         return call("range", {scalar(n.in(0)), scalar(n.in(1)), scalar(n.in(2))});
       }},
      {"Reshape", "allowzero", translate_reshape},
      {"Shape", "start end", translate_shape},
      {"Size", "", [](const Node& n) { return product(n.writer, sizes(n.in(0))); }},
      {"Slice", "starts ends axes", translate_slice},
      {"SpaceToDepth", "blocksize", translate_space_to_depth},
      {"Split", "axis split num_outputs", translate_split, 2},
      {"Squeeze", "axes", translate_squeeze},
      {"Tile", "", translate_tile, 6},
      {"Transpose", "perm", translate_transpose},
      {"Unsqueeze", "axes", translate_unsqueeze},
  };
}

}  // namespace sluice::onnx
