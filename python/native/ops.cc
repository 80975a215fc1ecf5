// sluice/ops.h, lists.h and autodiff.h.
#include "sluice/ops.h"

#include "building.h"
#include "sluice/lists.h"

namespace sluice::python {
namespace {

using Operands = const std::vector<Operand>&;
using Axes = std::optional<std::variant<int64_t, std::vector<int64_t>>>;

template <class Signature>
struct NamedOp {
  const char* name;
  Signature* emit;
  const char* doc;
};

void bind_elementwise(nb::module_& ops) {
  for (const auto& [name, emit, doc] : std::initializer_list<NamedOp<Var(const Var&, Origin)>>{
           {"abs", abs, "The magnitude of each element."},
           {"sign", sign, "-1, 0 or 1 for each element."},
           {"floor", floor, "Rounds down."},
           {"ceil", ceil, "Rounds up."},
           {"round", round, "Halves go to the even neighbour."},
           {"exp", exp, "e to the power of each element."},
           {"log", log, "The natural logarithm."},
           {"sqrt", sqrt, "The square root."},
           {"sin", sin, "The sine, of radians."},
           {"cos", cos, "The cosine, of radians."},
           {"erf", erf, "The error function."},
           {"is_nan", is_nan, "Whether each element is NaN."},
           {"is_inf", is_inf, "Whether each element is infinite."},
           {"relu", relu, "max(x, 0)."},
           {"gelu", gelu, "x times the normal distribution's function of x."},
           {"tanh", tanh, "The hyperbolic tangent."},
           {"sigmoid", sigmoid, "1 / (1 + exp(-x))."},
           {"silu", silu, "x * sigmoid(x)."},
           {"softplus", softplus, "log(1 + exp(x))."},
           {"hard_sigmoid", hard_sigmoid, "clip(x / 6 + 1 / 2, 0, 1)."},
           {"hard_swish", hard_swish, "x * hard_sigmoid(x)."},
           {"non_zero", non_zero,
            "Indices: a row for each axis, and a column for each element that is not zero."},
           {"shape", shape, "The sizes at run time, as an INT64 vector."},
           {"zeros_like", zeros_like, "Zeros of the same dtype and shape."},
           {"stop_gradient", stop_gradient,
            "The same value, which gradients treat as a constant."}}) {
    ops.def(name, [emit = emit](const Var& x) { return emit(x, here()); }, "x"_a, doc);
  }
  ops.def("reciprocal", reciprocal, "x"_a, "1 / x.");
  ops.def("gelu_tanh", gelu_tanh, "x"_a, "gelu(), by the approximation that GPT-2 uses.");
  ops.def("ones_like", ones_like, "x"_a, "Ones of the same dtype and shape.");
  ops.def(
      "cast", [](const Var& x, DType to) { return cast(x, to, here()); }, "x"_a, "to"_a,
      "Integers wrap; a float truncates and saturates.");
  ops.def("minimum", minimum, "a"_a, "b"_a, "The lesser of each pair.");
  ops.def("maximum", maximum, "a"_a, "b"_a, "The greater of each pair.");
  ops.def("clip", clip, "x"_a, "low"_a, "high"_a, "The bounds are scalars.");
  ops.def("where", where, "condition"_a, "if_true"_a, "if_false"_a,
          "Chooses each element. Both sides are computed.");
  ops.def(
      "leaky_relu", [](const Var& x, double slope) { return leaky_relu(x, slope, here()); }, "x"_a,
      "slope"_a = 0.01, "x, or slope * x below 0.");
  ops.def(
      "elu", [](const Var& x, double alpha) { return elu(x, alpha, here()); }, "x"_a,
      "alpha"_a = 1.0, "x, or alpha * (exp(x) - 1) below 0.");
  ops.def("matmul", matmul, "a"_a, "b"_a, "a @ b, as NumPy's.");
  ops.def("tril", tril, "x"_a, "diagonal"_a = 0,
          "Zeroes what is above a diagonal of the last two axes.");
  ops.def("triu", triu, "x"_a, "diagonal"_a = 0,
          "Zeroes what is below a diagonal of the last two axes.");
}

void bind_reductions(nb::module_& ops) {
  for (const auto& [name, emit, doc] :
       std::initializer_list<NamedOp<Var(const Var&, const ReduceOptions&, Origin)>>{
           {"reduce_sum", reduce_sum, "The sum over `axes`, or over all."},
           {"reduce_mean", reduce_mean, "The mean over `axes`, or over all."},
           {"reduce_prod", reduce_prod, "The product over `axes`, or over all."},
           {"reduce_max", reduce_max,
            "The greatest over `axes`, or over all. Of BOOL, whether any is true."},
           {"reduce_min", reduce_min,
            "The least over `axes`, or over all. Of BOOL, whether all are true."}}) {
    const auto reduce = [emit = emit](const Var& x, const Axes& axes, bool keepdims) {
      ReduceOptions options{.keepdims = keepdims};
      if (axes)
        options.axes = axes->index() == 0 ? std::vector{std::get<0>(*axes)} : std::get<1>(*axes);
      return emit(x, options, here());
    };
    ops.def(name, reduce, "x"_a, "axes"_a = nb::none(), nb::kw_only(), "keepdims"_a = false, doc);
  }
  for (const auto& [name, emit, doc] : std::initializer_list<NamedOp<Var(const Var&, int, Origin)>>{
           {"arg_max", arg_max, "The index of the greatest along an axis."},
           {"arg_min", arg_min, "The index of the least along an axis."},
           {"softmax", softmax, "Probabilities from scores, along an axis."},
           {"log_softmax", log_softmax, "The logarithm of softmax(), computed stably."}}) {
    ops.def(
        name, [emit = emit](const Var& x, int axis) { return emit(x, axis, here()); }, "x"_a,
        "axis"_a = -1, doc);
  }
  for (const auto& [name, emit, doc] :
       std::initializer_list<NamedOp<Var(const Operand&, const SortOptions&)>>{
           {"sort", sort, "Equal elements keep their order, and NaN comes last."},
           {"arg_sort", arg_sort, "The indices that sort() takes its elements from."}}) {
    ops.def(
        name,
        [emit = emit](const Operand& x, int axis, bool descending) {
          return emit(x, {axis, descending});
        },
        "x"_a, "axis"_a = -1, nb::kw_only(), "descending"_a = false, doc);
  }
  ops.def("top_k", top_k, "x"_a, "k"_a, "axis"_a = -1,
          "The k greatest elements along the axis, in order, and their indices.");
  ops.def("cumsum", cumsum, "x"_a, "axis"_a, "Running sums.");
}

void bind_shapes(nb::module_& ops) {
  ops.def(
      "size", [](const Var& x, std::optional<int> axis) { return size(x, axis, here()); }, "x"_a,
      "axis"_a = nb::none(), "The size of one axis at run time, or else the number of elements.");
  ops.def(
      "reshape", [](const Var& x, Operands sizes) { return reshape(x, sizes, here()); }, "x"_a,
      "sizes"_a, "One size may be -1, for what is left.");
  ops.def(
      "flatten", [](const Var& x, int axis) { return flatten(x, axis, here()); }, "x"_a,
      "axis"_a = 1, "A matrix, whose rows are the axes before `axis`.");
  ops.def(
      "squeeze", [](const Var& x, int axis) { return squeeze(x, axis, here()); }, "x"_a, "axis"_a,
      "Removes an axis of size 1.");
  ops.def(
      "unsqueeze", [](const Var& x, int axis) { return unsqueeze(x, axis, here()); }, "x"_a,
      "axis"_a, "Adds an axis of size 1.");
  ops.def(
      "expand", [](const Var& x, Operands sizes) { return expand(x, sizes, here()); }, "x"_a,
      "sizes"_a, "Broadcasts to these sizes.");
  ops.def("tile", tile, "x"_a, "copies"_a,
          "Copies side by side, so many along each of the last axes.");
  ops.def("flip", flip, "x"_a, "axis"_a, "Reverses one axis.");
  ops.def(
      "transpose",
      [](const Var& x, const std::vector<int64_t>& order) { return transpose(x, order, here()); },
      "x"_a, "order"_a = nb::tuple(),
      "Axis i of the result is axis order[i] of x. By default the axes are reversed.");
  ops.def(
      "concat", [](const std::vector<Var>& parts, int axis) { return concat(parts, axis, here()); },
      "parts"_a, "axis"_a = 0, "Joins along an axis.");
  ops.def(
      "stack", [](const std::vector<Var>& parts, int axis) { return stack(parts, axis, here()); },
      "parts"_a, "axis"_a = 0, "Joins along a new axis.");
  ops.def(
      "split", [](const Var& x, Operands sizes, int axis) { return split(x, sizes, axis, here()); },
      "x"_a, "sizes"_a, "axis"_a = 0, "Parts of these sizes along an axis.");
  ops.def(
      "pad",
      [](const Var& x, int axis, const Operand& before, const Operand& after,
         const std::string& mode,
         const Operand& value) { return pad(x, axis, before, after, {mode, value}); },
      "x"_a, "axis"_a, "before"_a, "after"_a, nb::kw_only(), "mode"_a = "constant", "value"_a = 0,
      "Pads one axis. `mode` is \"constant\", \"reflect\", \"edge\" or \"wrap\".");
}

void bind_indices(nb::module_& ops) {
  ops.def("gather", gather, "data"_a, "indices"_a, "axis"_a = 0,
          "Replaces the axis by those of `indices`, taking the slice that each names.");
  ops.def(
      "gather_elements",
      [](const Var& data, const Var& indices, int axis) {
        return gather_elements(data, indices, axis, here());
      },
      "data"_a, "indices"_a, "axis"_a, "As torch.gather: one element for each index.");
  ops.def(
      "scatter",
      [](const Var& data, const Operand& indices, const Operand& updates, int axis,
         const std::string& reduction) {
        return scatter(data, indices, updates, {axis, reduction});
      },
      "data"_a, "indices"_a, "updates"_a, nb::kw_only(), "axis"_a = 0, "reduction"_a = "none",
      "`data` with `updates` where gather() would read. `reduction` may be \"add\", \"mul\", "
      "\"max\" or \"min\".");
  ops.def(
      "scatter_elements",
      [](const Var& data, const Var& indices, const Var& updates, int axis,
         const std::string& reduction) {
        return scatter_elements(data, indices, updates, {axis, reduction}, here());
      },
      "data"_a, "indices"_a, "updates"_a, nb::kw_only(), "axis"_a = 0, "reduction"_a = "none",
      "As scatter(), where gather_elements() would read.");
  ops.def("one_hot", one_hot, "indices"_a, "depth"_a, "dtype"_a = DType::kFloat32,
          "A new last axis, with 1 at each index.");
  ops.def(
      "hash_bucket", hash_bucket, "x"_a, "buckets"_a,
      "A number below `buckets` for each integer or string, the same in every run and release.");
}

void bind_new_tensors(nb::module_& ops) {
  ops.def("fill", fill, "builder"_a, "value"_a, "sizes"_a, "A tensor with every element `value`.");
  ops.def("range", range, "builder"_a, "start"_a, "limit"_a, "step"_a = 1,
          "A vector, as numpy.arange gives.");
  ops.def(
      "random_uniform",
      [](Builder& b, Operands sizes, double low, double high, DType dtype, Operands keys) {
        return random_uniform(b, sizes, {low, high, dtype, keys}, here());
      },
      "builder"_a, "sizes"_a = nb::tuple(), nb::kw_only(), "low"_a = 0.0, "high"_a = 1.0,
      "dtype"_a = DType::kFloat32, "keys"_a = nb::tuple(),
      "Like every random op, a function of the run's seed and of `keys`. By default those are the "
      "op,\nand the turn of each loop around it or a stream's epoch and item.");
  ops.def(
      "random_normal",
      [](Builder& b, Operands sizes, double mean, double deviation, DType dtype, Operands keys) {
        return random_normal(b, sizes, {mean, deviation, dtype, keys}, here());
      },
      "builder"_a, "sizes"_a = nb::tuple(), nb::kw_only(), "mean"_a = 0.0, "deviation"_a = 1.0,
      "dtype"_a = DType::kFloat32, "keys"_a = nb::tuple(), "See random_uniform().");
  ops.def(
      "random_categorical",
      [](const Var& logits, Operands keys) { return random_categorical(logits, keys, here()); },
      "logits"_a, nb::kw_only(), "keys"_a = nb::tuple(),
      "One class in the place of the last axis.");
  ops.def("random_permutation", random_permutation, "builder"_a, "count"_a, nb::kw_only(),
          "keys"_a = nb::tuple(), "The numbers below `count` in a random order.");
  ops.def("dropout", dropout, "x"_a, "ratio"_a, "training"_a = true, nb::kw_only(),
          "keys"_a = nb::tuple(),
          "Zeroes this share of the elements, and scales the rest to match.");
}

void bind_lists(nb::module_& ops) {
  ops.def(
      "empty_list", [](Builder& b, const Type& item) { return empty_list(b, item, here()); },
      "builder"_a, "item"_a,
      "A variable that holds a list of tensors or of channels. Index it with [].");
  ops.def(
      "make_list", [](Operands items) { return make_list(items, here()); }, "items"_a,
      "A list of at least one item.");
  ops.def("list_length", list_length, "items"_a, "How many items it has.");
  ops.def("list_append", list_append, "items"_a, "item"_a,
          "A longer list: `items.assign(list_append(items, x))`. It costs no copy.");
  ops.def("list_insert", list_insert, "items"_a, "position"_a, "item"_a,
          "The list with an item before the one at `position`.");
  ops.def("list_replace", list_replace, "items"_a, "position"_a, "item"_a,
          "The list with another item at `position`.");
  ops.def("list_erase", list_erase, "items"_a, "position"_a = -1,
          "The list without the item at `position`.");
  ops.def("concat_list", concat_list, "items"_a, "axis"_a = 0,
          "As concat(). An empty list fails the run.");
  ops.def("stack_list", stack_list, "items"_a, "axis"_a = 0,
          "As stack(). An empty list fails the run.");
}

}  // namespace

void bind_ops(nb::module_& ops) {
  bind_elementwise(ops);
  bind_reductions(ops);
  bind_shapes(ops);
  bind_indices(ops);
  bind_new_tensors(ops);
  bind_lists(ops);
  ops.def(
      "gradients",
      [](const Var& loss, const std::vector<Var>& inputs) {
        return gradients(loss, inputs, here());
      },
      "loss"_a, "inputs"_a,
      "The gradient of a float scalar for each input. It passes loops, branches, calls and lists.");
  ops.def(
      "recompute",
      [](const nb::callable& function, const nb::args& args) {
        return unpacked(recompute(function_of(function), arguments_as<Var>(args, "a Var"), here()));
      },
      "function"_a, "args"_a,
      "Gives function(*args). A gradient computes again what it needs of it, which saves memory.");
}

}  // namespace sluice::python
