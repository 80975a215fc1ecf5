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
           {"round", round, "Rounds to the nearest integer, with ties to even."},
           {"exp", exp, "e to the power of each element."},
           {"log", log, "The natural logarithm."},
           {"sqrt", sqrt, "The square root."},
           {"sin", sin, "The sine, of radians."},
           {"cos", cos, "The cosine, of radians."},
           {"erf", erf, "The error function."},
           {"is_nan", is_nan, "Whether each element is NaN."},
           {"is_inf", is_inf, "Whether each element is infinite."},
           {"relu", relu, "max(x, 0)."},
           {"gelu", gelu, "x times the standard normal cumulative distribution function of x."},
           {"tanh", tanh, "The hyperbolic tangent."},
           {"sigmoid", sigmoid, "1 / (1 + exp(-x))."},
           {"silu", silu, "x * sigmoid(x)."},
           {"softplus", softplus, "log(1 + exp(x))."},
           {"hard_sigmoid", hard_sigmoid, "clip(x / 6 + 1 / 2, 0, 1)."},
           {"hard_swish", hard_swish, "x * hard_sigmoid(x)."},
           {"non_zero", non_zero,
            "Returns the indices of the non-zero elements: a row for each axis, and a column for "
            "each\n"
            "element."},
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
      "Converts to the dtype `to`. Integers wrap; a float that becomes an integer truncates and\n"
      "saturates.");
  ops.def("minimum", minimum, "a"_a, "b"_a, "The elementwise minimum.");
  ops.def("maximum", maximum, "a"_a, "b"_a, "The elementwise maximum.");
  ops.def("clip", clip, "x"_a, "low"_a, "high"_a,
          "Limits each element to the range from `low` to `high`, which are scalars.");
  ops.def("where", where, "condition"_a, "if_true"_a, "if_false"_a,
          "Takes each element from `if_true` or `if_false`, by `condition`. Both are computed.");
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
           {"reduce_sum", reduce_sum, "The sum over `axes`, or over all axes."},
           {"reduce_mean", reduce_mean, "The mean over `axes`, or over all axes."},
           {"reduce_prod", reduce_prod, "The product over `axes`, or over all axes."},
           {"reduce_max", reduce_max,
            "The maximum over `axes`, or over all axes. For BOOL, whether any element is true."},
           {"reduce_min", reduce_min,
            "The minimum over `axes`, or over all axes. For BOOL, whether all elements are "
            "true."}}) {
    const auto reduce = [emit = emit](const Var& x, const Axes& axes, bool keepdims) {
      ReduceOptions options{.keepdims = keepdims};
      if (axes)
        options.axes = axes->index() == 0 ? std::vector{std::get<0>(*axes)} : std::get<1>(*axes);
      return emit(x, options, here());
    };
    ops.def(name, reduce, "x"_a, "axes"_a = nb::none(), nb::kw_only(), "keepdims"_a = false, doc);
  }
  for (const auto& [name, emit, doc] : std::initializer_list<NamedOp<Var(const Var&, int, Origin)>>{
           {"arg_max", arg_max, "The index of the maximum along an axis."},
           {"arg_min", arg_min, "The index of the minimum along an axis."},
           {"softmax", softmax, "Probabilities from scores, along an axis."},
           {"log_softmax", log_softmax, "The logarithm of softmax(), computed stably."}}) {
    ops.def(
        name, [emit = emit](const Var& x, int axis) { return emit(x, axis, here()); }, "x"_a,
        "axis"_a = -1, doc);
  }
  for (const auto& [name, emit, doc] :
       std::initializer_list<NamedOp<Var(const Operand&, const SortOptions&)>>{
           {"sort", sort, "Sorts along an axis. The sort is stable, and NaN comes last."},
           {"arg_sort", arg_sort, "Returns the indices that would sort x along an axis."}}) {
    ops.def(
        name,
        [emit = emit](const Operand& x, int axis, bool descending) {
          return emit(x, {axis, descending});
        },
        "x"_a, "axis"_a = -1, nb::kw_only(), "descending"_a = false, doc);
  }
  ops.def("top_k", top_k, "x"_a, "k"_a, "axis"_a = -1,
          "The k greatest elements along the axis, in order, and their indices.");
  ops.def("cumsum", cumsum, "x"_a, "axis"_a, "Returns the cumulative sums along an axis.");
}

void bind_shapes(nb::module_& ops) {
  ops.def(
      "size", [](const Var& x, std::optional<int> axis) { return size(x, axis, here()); }, "x"_a,
      "axis"_a = nb::none(),
      "Returns the size of `axis` at run time, or without `axis` the number of elements.");
  ops.def(
      "reshape", [](const Var& x, Operands sizes) { return reshape(x, sizes, here()); }, "x"_a,
      "sizes"_a, "Returns x with the shape `sizes`. One size may be -1, and is then inferred.");
  ops.def(
      "flatten", [](const Var& x, int axis) { return flatten(x, axis, here()); }, "x"_a,
      "axis"_a = 1,
      "Reshapes to a matrix: the axes before `axis` become its rows, and the rest its columns.");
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
          "Repeats x. `copies` has the number of repeats for each of its last axes.");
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
      "x"_a, "sizes"_a, "axis"_a = 0, "Splits x along an axis into parts of these sizes.");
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
          "Returns the slices of `data` at `indices` along an axis, as numpy.take does.");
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
      "Returns `data` with `updates` written where gather() would read. `reduction` may be "
      "\"add\",\n"
      "\"mul\", \"max\" or \"min\".");
  ops.def(
      "scatter_elements",
      [](const Var& data, const Var& indices, const Var& updates, int axis,
         const std::string& reduction) {
        return scatter_elements(data, indices, updates, {axis, reduction}, here());
      },
      "data"_a, "indices"_a, "updates"_a, nb::kw_only(), "axis"_a = 0, "reduction"_a = "none",
      "Like scatter(), but writes where gather_elements() would read.");
  ops.def("one_hot", one_hot, "indices"_a, "depth"_a, "dtype"_a = DType::kFloat32,
          "Adds a last axis of size `depth`, with 1 at each index and 0 elsewhere.");
  ops.def("hash_bucket", hash_bucket, "x"_a, "buckets"_a,
          "Hashes each integer or string to a number below `buckets`, the same in every run and\n"
          "release.");
}

void bind_new_tensors(nb::module_& ops) {
  ops.def("fill", fill, "builder"_a, "value"_a, "sizes"_a, "A tensor with every element `value`.");
  ops.def("range", range, "builder"_a, "start"_a, "limit"_a, "step"_a = 1,
          "Returns the numbers from `start` up to but excluding `limit`, as numpy.arange does.");
  ops.def(
      "random_uniform",
      [](Builder& b, Operands sizes, double low, double high, DType dtype, Operands keys) {
        return random_uniform(b, sizes, {low, high, dtype, keys}, here());
      },
      "builder"_a, "sizes"_a = nb::tuple(), nb::kw_only(), "low"_a = 0.0, "high"_a = 1.0,
      "dtype"_a = DType::kFloat32, "keys"_a = nb::tuple(),
      "Returns uniform random numbers from `low` to `high`. As with every random op, they depend\n"
      "only on the run's seed and on `keys`. The default keys identify the op and the iteration "
      "of\n"
      "each enclosing loop, or a stream's epoch and item.");
  ops.def(
      "random_normal",
      [](Builder& b, Operands sizes, double mean, double deviation, DType dtype, Operands keys) {
        return random_normal(b, sizes, {mean, deviation, dtype, keys}, here());
      },
      "builder"_a, "sizes"_a = nb::tuple(), nb::kw_only(), "mean"_a = 0.0, "deviation"_a = 1.0,
      "dtype"_a = DType::kFloat32, "keys"_a = nb::tuple(),
      "Returns normally distributed random numbers. See random_uniform() for `keys`.");
  ops.def(
      "random_categorical",
      [](const Var& logits, Operands keys) { return random_categorical(logits, keys, here()); },
      "logits"_a, nb::kw_only(), "keys"_a = nb::tuple(),
      "Draws an INT64 class for each vector of unnormalized log-probabilities along the last "
      "axis.");
  ops.def("random_permutation", random_permutation, "builder"_a, "count"_a, nb::kw_only(),
          "keys"_a = nb::tuple(), "The numbers below `count` in a random order.");
  ops.def("dropout", dropout, "x"_a, "ratio"_a, "training"_a = true, nb::kw_only(),
          "keys"_a = nb::tuple(),
          "Zeroes each element with probability `ratio`, and scales the rest by 1 / (1 - ratio).");
}

void bind_lists(nb::module_& ops) {
  ops.def(
      "empty_list", [](Builder& b, const Type& item) { return empty_list(b, item, here()); },
      "builder"_a, "item"_a,
      "Returns a variable with an empty list of `item`, a tensor or channel type. Index it with "
      "[].");
  ops.def(
      "make_list", [](Operands items) { return make_list(items, here()); }, "items"_a,
      "Returns a list of these items. There must be at least one.");
  ops.def("list_length", list_length, "items"_a, "Returns the number of items in the list.");
  ops.def("list_append", list_append, "items"_a, "item"_a,
          "Returns the list with `item` appended. `items.assign(list_append(items, x))` makes no "
          "copy.");
  ops.def("list_insert", list_insert, "items"_a, "position"_a, "item"_a,
          "Returns the list with `item` inserted before `position`.");
  ops.def("list_replace", list_replace, "items"_a, "position"_a, "item"_a,
          "Returns the list with the item at `position` replaced by `item`.");
  ops.def("list_erase", list_erase, "items"_a, "position"_a = -1,
          "Returns the list without the item at `position`.");
  ops.def("concat_list", concat_list, "items"_a, "axis"_a = 0,
          "Joins a list's tensors along an axis. An empty list fails the run.");
  ops.def("stack_list", stack_list, "items"_a, "axis"_a = 0,
          "Joins a list's tensors along a new axis. An empty list fails the run.");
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
      "Returns the gradient of `loss`, a float scalar, for each input. Gradients flow through\n"
      "loops, branches, calls and lists.");
  ops.def(
      "recompute",
      [](const nb::callable& function, const nb::args& args) {
        return unpacked(recompute(function_of(function), arguments_as<Var>(args, "a Var"), here()));
      },
      "function"_a, "args"_a,
      "Returns function(*args). The backward pass recomputes the function's intermediate values\n"
      "instead of keeping them, which saves memory.");
}

}  // namespace sluice::python
