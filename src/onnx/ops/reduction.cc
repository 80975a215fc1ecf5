// Sums, extremes and the like over axes, and running ones along an axis.
#include <algorithm>

#include "onnx/node.h"
#include "onnx/ops/axes.h"
#include "tensor/dtype.h"

namespace sluice::onnx {
namespace {

class Reduction {
 public:
  explicit Reduction(const Node& n)
      : keeps_(n.flag("keepdims", true)), axes_(n.integers("axes", 1)) {
    if (axes_.empty() && !n.flag("noop_with_empty_axes")) {
      axes_ = scalars(positions(n.writer, n.in(0).rank()));
    }
  }

  Term operator()(std::string_view kernel, const Term& x) const {
    const std::optional<Integers> known = known_integers(axes_);
    return known ? reduce(kernel, x, *known, keeps_) : finish(keeping_axes(kernel, x));
  }

  Term keeping_axes(std::string_view kernel, Term x) const {
    if (const std::optional<Integers> known = known_integers(axes_))
      return reduce(kernel, x, *known);
    const Term chosen = axis_vector(x.writer(), axes_, x.rank());
    for (int axis = 0; axis < x.rank(); ++axis) {
      x = branch(
          reduce("reduce_max", chosen == axis, {0}, false),
          [&] { return Terms{reduce(kernel, x, {axis})}; }, [&] { return Terms{x}; })[0];
    }
    return x;
  }

  Term finish(const Term& x) const { return keeps_ ? x : without_axes(x, axes_); }

 private:
  bool keeps_;
  Terms axes_;
};

constexpr std::string_view kReductionAttributes = "axes keepdims noop_with_empty_axes";

Rule reduction(const char* op, const char* kernel) {
  return {op, kReductionAttributes,
          [kernel](const Node& n) { return Reduction(n)(kernel, n.in(0)); }};
}

Rule float_reduction(const char* op, Term (*of)(const Reduction&, const Term&)) {
  return {op, kReductionAttributes, [of](const Node& n) {
            const Term& x = n.in(0);
            return cast(
                of(Reduction(n), is_float(x.dtype()) ? widened(x) : cast(x, DType::kFloat64)),
                x.dtype());
          }};
}

Term log_sum_exp(const Reduction& over, const Term& x) {
  const Term top = over.keeping_axes("reduce_max", x);
  const Term shift = call("stop_gradient", {where(call("is_inf", {top}), 0, top)});
  return over.finish(call("log", {over.keeping_axes("reduce_sum", call("exp", {x - shift}))}) +
                     shift);
}

Term translate_cum_sum(const Node& n) {
  return on_axis(n.in(0), n.in(1), [&](int axis) {
    return call(
        "cumsum", {n.in(0)},
        {{"axis", axis}, {"exclusive", n.flag("exclusive")}, {"reverse", n.flag("reverse")}});
  });
}

Term translate_cum_prod(const Node& n) {
  return on_axis(n.in(0), n.in(1), [&](int axis) {
    const Term x = move_axis(n.in(0), axis, 0), count = size(x, 0);
    const Term order =
        n.flag("reverse") ? count - 1 - positions(n.writer, count) : positions(n.writer, count);
    const Terms scanned = loop(n.writer, count, {}, {fill(number_like(x, 1), sizes(x, 1))},
                               [&](const Term& turn, const Terms& before, const Term&) {
                                 const Term after = before[0] * gather(x, gather(order, turn));
                                 return Turn{{after}, {n.flag("exclusive") ? before[0] : after}};
                               });
    return move_axis(call("reshape_like", {gather(scanned[1], order), x}), 0, axis);
  });
}

// Before opset 13, all the axes from `axis` on count as one.
Rule along_axis(const char* op, Term (*of)(const Term&, int)) {
  return {op, "axis", [of](const Node& n) {
            const Term& x = n.in(0);
            const int axis = axis_in(x, n.integer("axis", n.opset < 13 ? 1 : -1));
            if (n.opset >= 13 || std::all_of(x.shape().begin() + axis + 1, x.shape().end(),
                                             [](int64_t size) { return size == 1; })) {
              return of(x, axis);
            }
            return call("reshape_like", {of(call("flatten", {x}, {{"axis", axis}}), 1), x});
          }};
}

Term hard_max(const Term& x, int axis) {
  const Term first = call("arg_max", {x}, {{"axis", axis}});
  return cast(first == along(positions(x.writer(), size(x, axis)), axis, x.rank()), x.dtype());
}

}  // namespace

Rules reduction_rules() {
  return {
      reduction("ReduceMax", "reduce_max"),
      reduction("ReduceMin", "reduce_min"),
      reduction("ReduceProd", "reduce_prod"),
      reduction("ReduceSum", "reduce_sum"),
      {"ReduceL1", kReductionAttributes,
       [](const Node& n) { return Reduction(n)("reduce_sum", call("abs", {n.in(0)})); }},
      {"ReduceSumSquare", kReductionAttributes,
       [](const Node& n) { return Reduction(n)("reduce_sum", n.in(0) * n.in(0)); }},
      float_reduction("ReduceMean",
                      [](const Reduction& over, const Term& x) { return over("reduce_mean", x); }),
      float_reduction("ReduceL2",
                      [](const Reduction& over, const Term& x) {
                        return call("sqrt", {over("reduce_sum", x * x)});
                      }),
      float_reduction("ReduceLogSum",
                      [](const Reduction& over, const Term& x) {
                        return call("log", {over("reduce_sum", x)});
                      }),
      float_reduction("ReduceLogSumExp", log_sum_exp),
      {"CumSum", "exclusive reverse", translate_cum_sum},
      {"CumProd", "exclusive reverse", translate_cum_prod},
      along_axis("Softmax",
                 [](const Term& x, int axis) { return call("softmax", {x}, {{"axis", axis}}); }),
      along_axis("LogSoftmax", [](const Term& x,
                                  int axis) { return call("log_softmax", {x}, {{"axis", axis}}); }),
      along_axis("Hardmax", hard_max),
  };
}

}  // namespace sluice::onnx
