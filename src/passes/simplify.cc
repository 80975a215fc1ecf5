// Every rule here is exact, also for NaN, infinities and the sign of zero.
#include <algorithm>
#include <numeric>

#include "kernels/shape/axes.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice::passes {
namespace {

// Whether a cast from `narrow` to `wide` and back changes no value.
bool holds_all_of(DType wide, DType narrow) {
  if (narrow == DType::kBool) return is_number(wide);
  if (!is_number(wide) || !is_number(narrow) || (is_float(narrow) && !is_float(wide))) return false;
  return element_bytes(wide) > element_bytes(narrow);
}

void simplify_cast(Rewriter& rewriter, const Op& op) {
  const DType to = op.out[0]->type.dtype();
  Value* x = op.in[0];
  const Op* inner = rewriter.maker_of(x);
  if (calls(inner, "cast") && inner->in[0]->type.dtype() == to &&
      holds_all_of(x->type.dtype(), to)) {
    x = inner->in[0];
  }
  if (x->type.dtype() == to) rewriter.replace_by(x);
}

void simplify_transpose(Rewriter& rewriter, Op& op) {
  std::vector<int64_t> axes = permutation_of(op);
  Value* x = op.in[0];
  const Op* inner = rewriter.maker_of(x);
  if (calls(inner, "transpose")) {
    const std::vector<int64_t> first = permutation_of(*inner);
    for (int64_t& axis : axes) axis = first[axis];
    x = inner->in[0];
  }
  if (std::ranges::is_sorted(axes)) return rewriter.replace_by(x);
  if (x != op.in[0]) rewriter.replace(rewriter.call("transpose", {x}, {{"perm", axes}}));
}

// One size is often known where the whole shape is not.
void simplify_gather(Rewriter& rewriter, const Op& op) {
  const Op* shape = rewriter.maker_of(op.in[0]);
  const Value& index = *op.in[1];
  if (!calls(shape, "shape") || shape->checked.integer("start") != 0 ||
      !index.constant.has_value() || index.type != Type(DType::kInt64)) {
    return;
  }
  const auto axis = index.constant.item<int64_t>();
  if (axis < 0 || axis >= op.in[0]->type.shape()[0]) return;
  rewriter.replace(rewriter.call("size", {shape->in[0]}, {{"axis", axis}}));
}

// Reading the sizes needs no transposition.
void simplify_shape(Rewriter& rewriter, const Op& op) {
  const Op* inner = rewriter.maker_of(op.in[0]);
  if (!calls(inner, "transpose") || op.checked.integer("start") != 0 || op.checked.has("end"))
    return;
  const std::vector<int64_t> axes = permutation_of(*inner);
  Value* sizes = rewriter.emit("shape", {inner->in[0]});
  rewriter.replace(rewriter.call("gather", {sizes, rewriter.constant({{std::ssize(axes)}, axes})}));
}

void simplify_size(Rewriter& rewriter, const Op& op) {
  const Op* inner = rewriter.maker_of(op.in[0]);
  if (!calls(inner, "transpose") || !op.checked.has("axis")) return;
  const std::vector<int64_t> axes = permutation_of(*inner);
  const int axis = checked_axis(op.checked.integer("axis"), static_cast<int>(axes.size()));
  rewriter.replace(rewriter.call("size", {inner->in[0]}, {{"axis", axes[axis]}}));
}

// The operand that the op gives back as it is, if there is one.
Value* unchanged_operand(const Op& op) {
  const std::string& kernel = op.text;
  if (kernel == "stop_gradient") return op.in[0];
  if (kernel == "mul" && is_scalar_of(*op.in[0], 1)) return op.in[1];
  if ((kernel == "mul" || kernel == "div") && is_scalar_of(*op.in[1], 1)) return op.in[0];
  const bool adds_integers = kernel == "add" && is_integer(op.in[0]->type.dtype());
  if (adds_integers && is_scalar_of(*op.in[0], 0)) return op.in[1];
  if ((adds_integers || kernel == "sub") && is_scalar_of(*op.in[1], 0)) return op.in[0];
  return nullptr;
}

// Turns a one-element constant into a scalar, which the other passes recognize, if another operand
// already has the result's rank.
void simplify_single_elements(Rewriter& rewriter, Op& op) {
  const auto is_single = [](const Value* value) {
    return value->constant.has_value() && value->constant.count() == 1 &&
           is_plain(value->type.dtype());
  };
  const bool has_full_rank = std::ranges::any_of(op.in, [&](const Value* value) {
    return !is_single(value) && value->type.shape().rank() == op.out[0]->type.shape().rank();
  });
  std::vector<Value*> in = op.in;
  for (Value*& value : in) {
    if (has_full_rank && is_single(value) && !value->type.is_scalar()) {
      value = rewriter.constant(value->constant.reshaped({}));
    }
  }
  if (in != op.in) rewriter.set_operands(op, std::move(in));
}

}  // namespace

void simplify(ir::Block& block, const Registry& kernels) {
  rewrite(block, kernels, [](Rewriter& rewriter, Op& op) {
    if (op.kind == ir::Kind::kCheckSizes) {
      const Type& wanted = op.elements[0];
      if (widen(op.in[0]->type, wanted) == wanted) rewriter.replace_by(op.in[0]);
      return;
    }
    if (!is_pure(op)) return;
    if (!is_copy(op) && op.kernel->elementwise && !op.unfused)
      simplify_single_elements(rewriter, op);
    if (op.text == "cast") return simplify_cast(rewriter, op);
    if (op.text == "transpose") return simplify_transpose(rewriter, op);
    if (op.text == "shape") return simplify_shape(rewriter, op);
    if (op.text == "size") return simplify_size(rewriter, op);
    if (op.text == "gather") return simplify_gather(rewriter, op);
    if (Value* same = unchanged_operand(op)) rewriter.replace_by(same);
  });
}

}  // namespace sluice::passes
