#include "builder/autodiff/loop_products.h"

#include "tensor/dtype.h"

namespace sluice::building {
namespace {

int rank_of(const ir::Value* value) {
  return value->is_literal() ? 0 : variable_of(value)->type.shape().rank();
}

bool swaps_axes(const Op* op) {
  if (op == nullptr || op->kind != Kind::kKernel || op->text != "transpose") return false;
  if (op->ok != nullptr || op->stops_gradient) return false;
  const std::span<const int64_t> order = op->checked.integers("perm");
  return order.empty() || order[0] == 1;
}

// A product with many rows is efficient already, so keeping its factors would not pay.
bool is_thick(const Op& op, int weight_arg) {
  constexpr int64_t kManyRows = 256;
  const Shape& result = variable_of(op.out[0])->type.shape();
  const int64_t width = result[weight_arg == 0 ? 0 : result.rank() - 1];
  return width > 0 && result.count() / width >= kManyRows;
}

}  // namespace

std::optional<WeightedProduct> as_weighted_product(const Op& op,
                                                   FunctionRef<bool(Variable*)> is_fixed) {
  const bool is_matmul = op.text == "matmul";
  if (op.kind != Kind::kKernel || op.ok != nullptr || (!is_matmul && op.text != "linear") ||
      is_narrow(variable_of(op.out[0])->type.dtype())) {
    return std::nullopt;
  }
  for (const int arg : {1, 0}) {
    const ir::Value* weight = op.in[arg];
    if (rank_of(weight) != 2 || (arg == 0 && (!is_matmul || rank_of(op.in[1]) > 2))) continue;
    WeightedProduct product{arg, variable_of(weight), is_matmul && arg == 1};
    if (!is_fixed(product.weight) && !weight->is_merge && swaps_axes(weight->maker)) {
      product = {arg, variable_of(weight->maker->in[0]), !product.is_transposed};
    }
    if (is_fixed(product.weight) && !is_thick(op, arg)) return product;
  }
  return std::nullopt;
}

LoopProduct::LoopProduct(Draft& draft, const Step& backward, const WeightedProduct& product,
                         Origin origin)
    : draft_(draft),
      product_(product),
      origin_(origin),
      reached_(declare(backward, {.kind = Kind::kConstant, .value = Tensor(false)}, DType::kBool,
                       "reached")) {
  const Type rows(product.weight->type.dtype(), {-1, -1});
  for (Variable*& list : factors_) {
    Op empty{.kind = Kind::kKernel,
             .text = "sequence_empty",
             .attributes = {{"dtype", rows.dtype()}, {"shape", rows.shape()}}};
    list = declare(backward, std::move(empty), Type::list(rows), "factors");
  }
}

Variable* LoopProduct::declare(const Step& backward, Op op, const Type& type, const char* hint) {
  Variable* variable = draft_.make_variable_in(draft_.path.body_at(backward.position), type, hint);
  op.origin = draft_.place(origin_);
  op.out = {draft_.path.new_value(variable)};
  op.speculative = true;
  draft_.path.insert_before(backward, std::move(op));
  return variable;
}

void LoopProduct::append(Variable* list, const Var& rows) {
  draft_.store(list, apply("sequence_insert", {draft_.wrap(list), rows}), origin_);
}

void LoopProduct::add_turn(const Var& x, const Var& gradient, Variable* reached_if) {
  const auto as_rows = [&](const Var& factor) {
    const int rank = factor.type().shape().rank();
    if (rank != 2) return apply("flatten", {factor}, {{"axis", rank - 1}});
    return product_.weight_arg == 0 ? apply("transpose", {factor}) : factor;
  };
  append(factors_[product_.is_transposed ? 1 : 0], as_rows(gradient));
  append(factors_[product_.is_transposed ? 0 : 1], as_rows(x));
  if (reached_if == nullptr) return draft_.store(reached_, true, origin_);
  draft_.store(reached_, draft_.wrap(reached_) || draft_.wrap(reached_if), origin_);
}

Var LoopProduct::gradient_of(const Var& weight) {
  const Var zero =
      draft_.wrap(draft_.emit_constant(Tensor::zeros(weight.type().dtype(), {}), origin_));
  std::vector<Operand> args;
  for (const int axis : {0, 1}) {
    // The loop may have run zero times, and an empty list cannot be concatenated.
    append(factors_[axis], apply("fill", {zero, 0, apply("size", {weight}, {{"axis", axis}})}));
    args.emplace_back(apply("concat_from_sequence", {draft_.wrap(factors_[axis])}));
  }
  args.emplace_back(weight);
  return apply("linear_grad", args, {{"of", std::vector<int64_t>{1}}});
}

}  // namespace sluice::building
