// Ops that read or write by indices, or that give indices.
#include "onnx/node.h"

namespace sluice::onnx {
namespace {

// The rows that GatherND or ScatterND name, in data whose indexed axes are flattened into one.
struct IndexedRows {
  IndexedRows(const Term& data, const Term& indices, int64_t batch_axes) {
    Writer& writer = data.writer();
    const int64_t depth = indices.shape()[axis_in(indices, -1)];
    if (depth < 0) unsupported("indices whose last size only a run can tell");
    if (batch_axes < 0 || batch_axes >= indices.rank() || depth > data.rank() - batch_axes) {
      fail("the indices {} do not fit the data {}", to_string(indices.shape()),
           to_string(data.shape()));
    }
    const auto batch = static_cast<int>(batch_axes), indexed = static_cast<int>(batch + depth);
    const Terms batch_sizes = sizes(data, 0, batch);
    rows = along(reshape(positions(writer, product(writer, batch_sizes)), batch_sizes), 0,
                 indices.rank() - 1);
    for (int axis = batch; axis < indexed; ++axis) {
      // The gather checks each index, and counts a negative one from the end.
      const Term index =
          gather(positions(writer, size(data, axis)), gather(indices, axis - batch, -1));
      rows = axis == 0 ? index : rows * size(data, axis) + index;
    }
    if (depth == 0) rows = call("expand", joined({rows}, sizes(indices, 0, indices.rank() - 1)));
    flat = reshape(data, joined({product(writer, sizes(data, 0, indexed))}, sizes(data, indexed)));
  }

  Term flat;
  Term rows;
};

std::string scatter_reduction(const Node& n) {
  return n.choice("reduction", {"none", "add", "mul", "max", "min"});
}

Term translate_scatter_nd(const Node& n) {
  const IndexedRows place(n.in(0), n.in(1), 0);
  const Term flat = call("scatter_slices", {place.flat, place.rows, n.in(2)},
                         {{"reduction", scatter_reduction(n)}});
  return call("reshape_like", {flat, n.in(0)});
}

Term translate_scatter_elements(const Node& n) {
  return n.writer.call("scatter_elements", n.inputs,
                       {{"axis", n.integer("axis", 0)}, {"reduction", scatter_reduction(n)}});
}

Term translate_one_hot(const Node& n) {
  const Term hot =
      call("one_hot", {cast(n.in(0), DType::kInt64), cast(scalar(n.in(1)), DType::kInt64)},
           {{"axis", n.integer("axis", -1)}});
  return where(hot > 0, gather(n.in(2), 1), gather(n.in(2), 0));
}

Term translate_compress(const Node& n) {
  const Term kept = gather(call("non_zero", {n.in(1)}), 0);
  return n.has("axis") ? gather(n.in(0), kept, n.integer("axis"))
                       : gather(reshape(n.in(0), {product(n.writer, sizes(n.in(0)))}), kept);
}

Terms translate_top_k(const Node& n) {
  const Term k = n.has(1) ? scalar(n.in(1)) : n.integer("k");
  return call_all("top_k", {n.in(0), k},
                  {{"axis", n.integer("axis", -1)}, {"largest", n.flag("largest", true)}});
}

// For each place in the last two axes of x, how far it is above the main diagonal.
Term diagonals_of(const Term& x) {
  return positions(x.writer(), size(x, -1)) - unsqueeze(positions(x.writer(), size(x, -2)), {1});
}

Term translate_trilu(const Node& n) {
  const Term diagonals = diagonals_of(n.in(0)), k = n.has(1) ? scalar(n.in(1)) : 0;
  return where(n.flag("upper", true) ? diagonals >= k : diagonals <= k, n.in(0),
               zero_like(n.in(0)));
}

Term translate_reverse_sequence(const Node& n) {
  const Term& x = n.in(0);
  const int time = axis_in(x, n.integer("time_axis", 0)),
            batch = axis_in(x, n.integer("batch_axis", 1));
  const Term steps = along(positions(n.writer, size(x, time)), time, x.rank());
  const Term lengths = along(cast(n.in(1), DType::kInt64), batch, x.rank());
  const Term sources = where(steps < lengths, lengths - 1 - steps, steps);
  return call("gather_elements", {x, call("expand", joined({sources}, sizes(x)))},
              {{"axis", time}});
}

Term translate_tensor_scatter(const Node& n) {
  const Term &cache = n.in(0), &update = n.in(1);
  const int axis = axis_in(cache, n.integer("axis", -2));
  Term places = along(positions(n.writer, size(update, axis)), axis, cache.rank());
  if (n.has(2)) places = places + along(n.in(2), 0, cache.rank());
  if (n.choice("mode", {"linear", "circular"}) == "circular") places = places % size(cache, axis);
  return call("scatter_elements", {cache, call("expand", joined({places}, sizes(update))), update},
              {{"axis", axis}});
}

Term translate_non_max_suppression(const Node& n) {
  const auto setting = [&](size_t input, const Term& fallback) {
    return n.has(input) ? scalar(n.in(input)) : fallback;
  };
  Terms args{n.in(0), n.in(1), setting(2, 0), setting(3, 0.0)};
  if (n.has(4)) args.push_back(scalar(n.in(4)));
  return call("non_max_suppression", args, {{"center_point_box", n.flag("center_point_box")}});
}

Rule arg_extreme(const char* op, const char* kernel) {
  return {op, "axis keepdims select_last_index", [kernel](const Node& n) {
            return call(kernel, {n.in(0)},
                        {{"axis", n.integer("axis", 0)},
                         {"keepdims", n.flag("keepdims", true)},
                         {"select_last_index", n.flag("select_last_index")}});
          }};
}

}  // namespace

Rules index_rules() {
  return {
      arg_extreme("ArgMax", "arg_max"),
      arg_extreme("ArgMin", "arg_min"),
      {"Compress", "axis", translate_compress},
      {"EyeLike", "dtype k",
       [](const Node& n) {
         return cast(diagonals_of(n.in(0)) == n.integer("k", 0), n.dtype("dtype", n.in(0).dtype()));
       }},
      {"Gather", "axis",
       [](const Node& n) { return gather(n.in(0), n.in(1), n.integer("axis", 0)); }},
      {"GatherElements", "axis",
       [](const Node& n) {
         return n.writer.call("gather_elements", n.inputs, {{"axis", n.integer("axis", 0)}});
       }},
      {"GatherND", "batch_dims",
       [](const Node& n) {
         const IndexedRows place(n.in(0), n.in(1), n.integer("batch_dims", 0));
         return gather(place.flat, place.rows);
       }},
      {"NonMaxSuppression", "center_point_box", translate_non_max_suppression},
      {"NonZero", "", [](const Node& n) { return call("non_zero", {n.in(0)}); }},
      {"OneHot", "axis", translate_one_hot},
      {"ReverseSequence", "batch_axis time_axis", translate_reverse_sequence},
      {"Scatter", "axis", translate_scatter_elements},
      {"ScatterElements", "axis reduction", translate_scatter_elements},
      {"ScatterND", "reduction", translate_scatter_nd},
      {"TensorScatter", "axis mode", translate_tensor_scatter},
      {"TopK", "axis k largest sorted", translate_top_k},
      {"Trilu", "upper", translate_trilu},
  };
}

}  // namespace sluice::onnx
