// Arithmetic, activations and matrix products.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/fail.h"
#include "fluid/translation.h"
#include "kernels/shape/axes.h"
#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice::fluid {
namespace {

// `count` axes from `first` on.
std::vector<int64_t> axis_range(int64_t first, int64_t count) {
  std::vector<int64_t> axes(count);
  std::iota(axes.begin(), axes.end(), first);
  return axes;
}

// Applies the kernel to X, and then to `others`, element by element.
void map_input(Translation& t, std::string_view kernel, const Attributes& attributes = {},
               std::vector<Operand> others = {}) {
  others.insert(others.begin(), t.input("X"));
  t.give(t.apply(kernel, others, attributes));
}

void translate_hard_swish(Translation& t) {
  const double threshold = t.op().real("threshold", 6), scale = t.op().real("scale", 6);
  const double offset = t.op().real("offset", 3);
  if (threshold == 6 && scale == 6 && offset == 3) return map_input(t, "hard_swish");
  const Var gate = t.apply("clip", {t.apply("add", {t.input("X"), offset}), 0, threshold});
  map_input(t, "mul", {}, {t.apply("div", {gate, scale})});
}

void translate_swish(Translation& t) {
  const Var x = t.input("X");
  const double beta = t.op().real("beta", 1);
  map_input(t, "mul", {}, {t.apply("sigmoid", {beta == 1 ? x : t.apply("mul", {x, beta})})});
}

// Paddle converts the numbers to the tensor's dtype first.
void translate_scale(Translation& t) {
  Var y = t.input("X");
  const DType dtype = y.type().dtype();
  const auto converted = [&](double number) {
    return is_integer(dtype) ? std::trunc(number) : number;
  };
  const double bias = converted(t.op().real("bias", 0));
  const double factor = converted(t.op().real("scale", 1));
  const bool bias_is_last = t.op().flag("bias_after_scale", true);
  if (bias != 0 && !bias_is_last) y = t.apply("add", {y, bias});
  if (t.has("ScaleTensor")) {
    const Var given = t.apply("reshape", {t.input("ScaleTensor")});
    y = t.apply("mul", {y, t.apply("cast", {given}, {{"to", dtype}})});
  } else if (factor != 1) {
    y = t.apply("mul", {y, factor});
  }
  if (bias != 0 && bias_is_last) y = t.apply("add", {y, bias});
  t.give(y);
}

void translate_dropout(Translation& t) {
  if (t.op().text("dropout_implementation", "") == "upscale_in_train") return t.give(t.input("X"));
  map_input(t, "mul", {}, {1 - t.op().real("dropout_prob", 0.5)});
}

// Reshapes `part` to `rank` axes, with its first axis at `axis`. Trailing axes of size 1 that
// extend past the end are dropped.
Var aligned(Translation& t, const Var& part, int rank, int64_t axis) {
  const int64_t first = axis < 0 ? rank - rank_of(part) + axis + 1 : axis;
  if (first < 0 || first > rank) fail("the axis {} is out of range for {} axes", axis, rank);
  Var var = part;
  const int64_t spare = rank - first - rank_of(part);
  if (spare < 0) {
    var = t.apply("squeeze", {var}, {{"axes", axis_range(rank_of(part) + spare, -spare)}});
  }
  std::vector<int64_t> added = axis_range(0, first);
  for (int64_t last = rank - spare; last < rank; ++last) added.push_back(last);
  return t.apply("unsqueeze", {var}, {{"axes", added}});
}

// For operands of equal rank, Paddle ignores `axis` unless their shapes differ and Y's last `axis`
// sizes are all 1, so that they can extend past the end.
bool shifts_equal_ranks(Translation& t, int64_t axis) {
  const Shape x = t.expected_shape(t.node().input("X")), y = t.expected_shape(t.node().input("Y"));
  return axis > 0 && axis <= y.rank() && x != y &&
         std::all_of(y.end() - axis, y.end(), [](int64_t size) { return size == 1; });
}

void translate_elementwise(Translation& t) {
  const std::string kernel = t.op().type.substr(std::string_view("elementwise_").size());
  Var x = t.input("X"), y = t.input("Y");
  const int64_t axis = t.op().integer("axis", -1);
  if (rank_of(x) < rank_of(y)) {
    x = aligned(t, x, rank_of(y), axis);
  } else if (rank_of(x) > rank_of(y) || shifts_equal_ranks(t, axis)) {
    y = aligned(t, y, rank_of(x), axis);
  }
  t.give(t.apply(kernel, {x, y}));
}

void translate_sum(Translation& t) {
  const std::vector<const Edge*>& terms = t.node().all("X");
  Var total = t.input(*terms[0]);
  for (size_t i = 1; i < terms.size(); ++i) total = t.apply("add", {total, t.input(*terms[i])});
  t.give(total);
}

void translate_softmax(Translation& t) {
  t.give(t.apply("softmax", {t.input("X")}, {{"axis", t.op().integer("axis", -1)}}));
}

// Scale and Bias are vectors over all the normalized axes, and either may be missing.
void translate_layer_norm(Translation& t) {
  const Var x = t.input("X");
  const int rank = x.type().shape().rank();
  const int first = checked_axis(t.op().integer("begin_norm_axis", 1), rank);
  const auto spread = [&](std::string_view kernel, const Var& values) {
    std::vector<Operand> args{values};
    for (int axis = first; axis < rank; ++axis) args.emplace_back(t.size(x, axis));
    return t.apply(kernel, args);
  };
  const auto weights = [&](std::string_view slot) {
    return first == rank - 1 ? t.input(slot) : spread("reshape", t.input(slot));
  };
  const auto ones = [&] {
    return spread("fill", t.constant(convert_exactly(Tensor(1), x.type().dtype())));
  };
  std::vector<Operand> args{x, t.has("Scale") ? weights("Scale") : ones()};
  if (t.has("Bias")) args.emplace_back(weights("Bias"));
  t.give(t.apply("layer_normalization", args,
                 {{"axis", first}, {"epsilon", t.op().real("epsilon", 1e-5)}}));
}

// Each operand is flattened to a matrix whose rows are its leading axes. The result has X's leading
// axes and Y's trailing axes.
void translate_mul(Translation& t) {
  std::vector<Operand> matrices, sizes;
  for (const bool is_x : {true, false}) {
    const Var operand = t.input(is_x ? "X" : "Y");
    const Shape shape = operand.type().shape();
    const char* name = is_x ? "x_num_col_dims" : "y_num_col_dims";
    const int64_t split = t.op().integer(name, 1);
    if (split < 1 || split >= shape.rank()) {
      fail("{} is {}, for a tensor of {} axes", name, split, shape.rank());
    }
    matrices.emplace_back(shape.rank() == 2 ? operand
                                            : t.apply("flatten", {operand}, {{"axis", split}}));
    for (int axis = is_x ? 0 : split; axis < (is_x ? split : shape.rank()); ++axis) {
      sizes.push_back(shape[axis] >= 0 ? Operand(shape[axis]) : Operand(t.size(operand, axis)));
    }
  }
  const Var product = t.apply("matmul", matrices);
  if (sizes.size() == 2) return t.give(product);
  sizes.insert(sizes.begin(), product);
  t.give(t.apply("reshape", sizes, {{"allowzero", 1}}));
}

// To matmul, a transposed vector is a column on the left and a row on the right; matmul_v2 leaves
// it as it is.
Var transposed_operand(Translation& t, const Var& x, bool is_left) {
  const int rank = x.type().shape().rank();
  if (rank < 2) {
    return t.op().type == "matmul" ? t.apply("unsqueeze", {x}, {{"axes", is_left ? 1 : 0}}) : x;
  }
  std::vector<int64_t> order = axis_range(0, rank);
  std::swap(order[rank - 2], order[rank - 1]);
  return t.apply("transpose", {x}, {{"perm", order}});
}

void translate_matmul(Translation& t) {
  const bool is_v2 = t.op().type == "matmul_v2";
  Var x = t.input("X"), y = t.input("Y");
  if (t.op().flag(is_v2 ? "trans_x" : "transpose_X", false)) x = transposed_operand(t, x, true);
  if (t.op().flag(is_v2 ? "trans_y" : "transpose_Y", false)) y = transposed_operand(t, y, false);
  const Var product = t.apply("matmul", {x, y});
  const double alpha = t.op().real("alpha", 1);
  t.give(t.scalar_as_declared(alpha == 1 ? product : t.apply("mul", {product, alpha})));
}

void translate_cast(Translation& t) {
  map_input(t, "cast", {{"to", dtype_of(t.op().integer("out_dtype", 5)).value()}});
}

constexpr Rule kMathRules[] = {
    {"relu sigmoid tanh exp sqrt abs", "X", "Out", "",
     [](Translation& t) { map_input(t, t.op().type); }},
    {"relu6", "X", "Out", "threshold",
     [](Translation& t) { map_input(t, "clip", {}, {0, t.op().real("threshold", 6)}); }},
    {"leaky_relu", "X", "Out", "alpha",
     [](Translation& t) { map_input(t, "leaky_relu", {{"alpha", t.op().real("alpha", 0.02)}}); }},
    {"hard_sigmoid", "X", "Out", "slope offset",
     [](Translation& t) {
       map_input(t, "hard_sigmoid",
                 {{"alpha", t.op().real("slope", 0.2)}, {"beta", t.op().real("offset", 0.5)}});
     }},
    {"hard_swish", "X", "Out", "threshold scale offset", translate_hard_swish},
    {"swish", "X", "Out", "beta", translate_swish},
    {"scale", "X ScaleTensor", "Out", "scale bias bias_after_scale", translate_scale},
    {"dropout", "X Seed", "Out",
     "is_test=true|1 dropout_prob dropout_implementation=downgrade_in_infer|upscale_in_train seed "
     "fix_seed",
     translate_dropout},
    {"cast", "X", "Out", "in_dtype out_dtype=0|2|3|5|6|20", translate_cast},
    {"elementwise_add elementwise_sub elementwise_mul elementwise_div elementwise_max "
     "elementwise_min",
     "X Y", "Out", "axis", translate_elementwise},
    {"sum", "X", "Out", "", translate_sum},
    {"softmax", "X", "Out", "axis data_format", translate_softmax},
    {"layer_norm", "X Scale Bias", "Y", "begin_norm_axis epsilon", translate_layer_norm},
    {"mul", "X Y", "Out", "x_num_col_dims y_num_col_dims", translate_mul},
    {"matmul", "X Y", "Out", "transpose_X transpose_Y alpha head_number=1", translate_matmul},
    {"matmul_v2", "X Y", "Out", "trans_x trans_y", translate_matmul},
};

}  // namespace

std::span<const Rule> math_rules() { return kMathRules; }

}  // namespace sluice::fluid
