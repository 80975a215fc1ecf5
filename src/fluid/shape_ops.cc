// Ops that select, join and rearrange elements.
#include <algorithm>
#include <limits>

#include "base/fail.h"
#include "fluid/translation.h"
#include "kernels/shape/axes.h"
#include "program/literal.h"

namespace sluice::fluid {
namespace {

// Integers from the first of the input slots that is filled, or else from the attribute.
std::vector<Operand> given_integers(Translation& t, std::string_view first, std::string_view second,
                                    std::string_view attribute) {
  if (t.has(first)) return t.scalars(first);
  return t.has(second) ? t.scalars(second) : operands_of(t.op().integers(attribute));
}

void translate_reshape(Translation& t) {
  std::vector<Operand> args = given_integers(t, "ShapeTensor", "Shape", "shape");
  args.insert(args.begin(), t.input("X"));
  t.give(t.apply("reshape", args));
}

void translate_flatten_range(Translation& t) {
  const Var x = t.input("X");
  const int rank = x.type().shape().rank();
  const int first = checked_axis(t.op().integer("start_axis", 1), rank);
  const int last = checked_axis(t.op().integer("stop_axis", 1), rank);
  if (last < first) fail("stop_axis comes before start_axis");
  std::vector<Operand> args{x};
  for (int axis = 0; axis < first; ++axis) args.emplace_back(0);
  // Computes the merged size explicitly, since reshape cannot infer a -1 for an empty batch.
  Var merged = t.size(x, first);
  for (int axis = first + 1; axis <= last; ++axis)
    merged = t.apply("mul", {merged, t.size(x, axis)});
  args.emplace_back(merged);
  for (int axis = last + 1; axis < rank; ++axis) args.emplace_back(t.size(x, axis));
  t.give(t.apply("reshape", args));
}

// Paddle ignores a named axis whose size is not 1, and treats an empty list as all axes. Ranks are
// fixed here, so an unknown size is assumed to be 1 only if its axis is named.
void translate_squeeze(Translation& t) {
  const Shape shape = t.expected_shape(t.node().input("X"));
  const std::vector<int64_t> given = t.op().integers("axes");
  AxisSet named;
  for (const int64_t axis : given) named.set(checked_axis(axis, shape.rank()));
  std::vector<int64_t> axes;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    if (given.empty() ? shape[axis] == 1 : named[axis] && sizes_match(shape[axis], 1)) {
      axes.push_back(axis);
    }
  }
  if (axes.empty()) return t.give(t.input("X"));
  t.give(t.scalar_as_declared(t.apply("squeeze", {t.input("X")}, {{"axes", axes}})));
}

void translate_shape(Translation& t) {
  t.give(t.apply("cast", {t.apply("shape", {t.input("Input")})}, {{"to", DType::kInt32}}));
}

// Paddle writes x[i] as the slice from i to i + 1, which for the last element ends at 0.
Operand end_of_index(Translation& t, const Operand& end) {
  constexpr int64_t kFar = std::numeric_limits<int32_t>::max();
  if (end.is_number()) return std::get<int64_t>(end.number()) == 0 ? kFar : end;
  return t.apply("where", {t.apply("equal", {end, 0}), kFar, end});
}

void translate_slice(Translation& t) {
  const std::vector<int64_t> axes = t.op().integers("axes");
  const std::vector<int64_t> dropped = t.op().integers("decrease_axis");
  std::vector<Operand> args = given_integers(t, "StartsTensor", "StartsTensorList", "starts");
  const std::vector<Operand> ends = given_integers(t, "EndsTensor", "EndsTensorList", "ends");
  if (args.size() != axes.size() || ends.size() != axes.size() || axes.size() > Shape::kMaxRank) {
    fail("it needs a start and an end for each axis");
  }
  for (size_t i = 0; i < axes.size(); ++i) {
    args.push_back(std::ranges::count(dropped, axes[i]) > 0 ? end_of_index(t, ends[i]) : ends[i]);
  }
  args.insert(args.begin(), t.input("Input"));
  const Var part = t.apply("slice", args, {{"axes", axes}});
  if (dropped.empty()) return t.give(part);
  t.give(t.scalar_as_declared(t.apply("squeeze", {part}, {{"axes", dropped}})));
}

void translate_concat(Translation& t) {
  const std::vector<const Edge*>& edges = t.node().all("X");
  std::vector<Operand> parts;
  parts.reserve(edges.size());
  for (const Edge* edge : edges) parts.emplace_back(t.input(*edge));
  t.give(t.apply("concat", parts, {{"axis", t.op().integer("axis", 0)}}));
}

void translate_lookup(Translation& t) {
  Var ids = t.input("Ids");
  if (t.op().type == "lookup_table") ids = t.apply("squeeze", {ids}, {{"axes", -1}});
  const Var table = t.input("W");
  if (table.type().shape().rank() != 2) fail("the table must be a matrix");
  // Unlike gather, Paddle does not count negative ids from the end.
  t.apply("check_range", {t.apply("reduce_min", {ids}), 0}, {{"what", "an id"}});
  const int64_t padding = t.op().integer("padding_idx", -1);
  if (padding < 0) return t.give(t.apply("gather", {table, ids}));
  // The padding's id need not have a row.
  const Var is_padding = t.apply("equal", {ids, padding});
  const Var rows = t.apply("gather", {table, t.apply("where", {is_padding, 0, ids})});
  t.give(t.apply("where", {t.apply("unsqueeze", {is_padding}, {{"axes", -1}}), 0, rows}));
}

// The text, where there is one, is exact; the float may have been rounded.
void translate_fill(Translation& t) {
  const DType dtype = dtype_of(t.op().integer("dtype", 5)).value();
  const std::string text = t.op().text("str_value", "");
  const bool is_exact = dtype != DType::kBool && text.find_first_of("0123456789") != text.npos;
  const Var value =
      t.constant(is_exact ? parse_literal(text, dtype) : Tensor(t.op().real("value", 0)));
  std::vector<Operand> args = given_integers(t, "ShapeTensor", "ShapeTensorList", "shape");
  args.insert(args.begin(), t.apply("cast", {value}, {{"to", dtype}}));
  t.give(t.apply("fill", args));
}

constexpr Rule kShapeRules[] = {
    {"assign", "X", "Out", "", [](Translation& t) { t.give(t.input("X")); }},
    {"reshape reshape2", "X Shape ShapeTensor", "Out", "shape", translate_reshape},
    {"flatten flatten2", "X", "Out", "axis",
     [](Translation& t) {
       t.give(t.apply("flatten", {t.input("X")}, {{"axis", t.op().integer("axis", 1)}}));
     }},
    {"flatten_contiguous_range", "X", "Out", "start_axis stop_axis", translate_flatten_range},
    {"squeeze squeeze2", "X", "Out", "axes", translate_squeeze},
    {"transpose transpose2", "X", "Out", "axis data_format",
     [](Translation& t) {
       t.give(t.apply("transpose", {t.input("X")}, {{"perm", t.op().integers("axis")}}));
     }},
    {"shape", "Input", "Out", "", translate_shape},
    {"slice", "Input StartsTensor EndsTensor StartsTensorList EndsTensorList", "Out",
     "axes starts ends decrease_axis infer_flags", translate_slice},
    {"concat", "X", "Out", "axis", translate_concat},
    {"lookup_table lookup_table_v2", "Ids W", "Out", "padding_idx", translate_lookup},
    {"fill_constant", "ShapeTensor ShapeTensorList", "Out",
     "shape value str_value dtype=0|2|3|5|6|20", translate_fill},
};

}  // namespace

std::span<const Rule> shape_rules() { return kShapeRules; }

}  // namespace sluice::fluid
