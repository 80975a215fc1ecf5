// An embedding lookup returns the same row for a repeated index, and in text most indices repeat. A
// linear layer on the rows, and its gradient, then need only one product per distinct row.
#include <algorithm>
#include <unordered_map>

#include "kernels/shape/repeated_rows.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "tensor/dtype.h"

namespace sluice::passes {
namespace {

bool looks_up_rows(const Op* op) {
  return calls(op, "gather") && op->checked.integer("axis") == 0 &&
         op->in[0]->type.shape().rank() == 2;
}

// The sizes must also be known to match, since an error would report the deduplicated shape.
bool gains_from_distinct_rows(const Value& x, const Value& weight) {
  constexpr int64_t kFewestRows = 64;
  constexpr int64_t kFewestWeights = 4096;  // So that a row's product outweighs deduplication.
  const Shape& shape = x.type.shape();
  if (is_narrow(x.type.dtype()) || !has_known_sizes(weight) ||
      weight.type.shape().count() < kFewestWeights) {
    return false;
  }
  const int64_t width = weight.type.shape()[1];
  return shape[shape.rank() - 1] == width &&
         (shape.count() < 0 || shape.count() >= kFewestRows * width);
}

void multiply_distinct_rows(Rewriter& rewriter, const Op& linear) {
  Value* x = linear.in[0];
  const Op* look_up = rewriter.maker_of(x);
  if (!looks_up_rows(look_up) || !gains_from_distinct_rows(*x, *linear.in[1]) ||
      !has_known_sizes(*linear.in.back())) {
    return;
  }
  const Op& distinct = rewriter.insert(rewriter.call(distinct_indices_kernel(), {look_up->in[1]}));
  std::vector<Value*> in = linear.in;
  in[0] = rewriter.insert(rewriter.call(first_rows_kernel(), {x, distinct.out[0]})).out[0];
  Value* rows = rewriter.emit("linear", std::move(in), linear.attributes);
  rewriter.replace(rewriter.call(repeat_rows_kernel(), {rows, distinct.out[1], x}));
}

// The gradient of x is only summed by `indices`, so each group's sum may be put in its first row.
void differentiate_distinct_rows(Rewriter& rewriter, const Op& gradient, Value* indices) {
  Op check = rewriter.call(check_rows_kernel(), gradient.in);
  check.unfused = std::make_shared<const ir::Unfused>(
      ir::Unfused{check.in, {gradient}, {rewriter.constant(true)}});
  rewriter.insert(std::move(check));
  Value* x = gradient.in[1];
  const Op& distinct = rewriter.insert(rewriter.call(distinct_indices_kernel(), {indices}));
  Value *firsts = distinct.out[0], *groups = distinct.out[1];
  Value* sums =
      rewriter.insert(rewriter.call(sum_rows_kernel(), {gradient.in[0], groups, firsts})).out[0];
  Value* rows = rewriter.insert(rewriter.call(first_rows_kernel(), {x, firsts})).out[0];
  std::vector<Value*> results =
      rewriter
          .insert(rewriter.call("linear_grad", {sums, rows, gradient.in[2]}, gradient.attributes))
          .out;
  results[0] = rewriter.insert(rewriter.call(place_rows_kernel(), {results[0], firsts, x})).out[0];
  rewriter.replace_by(results);
}

// Returns the linear_grad whose gradient of x is used only by `op` to update the table, or null.
const Op* gradient_before_table(const Rewriter& rewriter, const Op& op) {
  if (!calls(&op, "scatter_slices") || op.checked.text("reduction") != "add" ||
      op.checked.integer("axis") != 0 || op.in[2]->uses != 1 || op.in[2]->pinned) {
    return nullptr;
  }
  const Op* gradient = rewriter.maker_of(op.in[2]);
  if (!calls(gradient, "linear_grad") || gradient->in.size() != 3 || gradient->out[0] != op.in[2] ||
      gradient->checked.integers("of")[0] != 0) {
    return nullptr;
  }
  const Value& x = *gradient->in[1];
  const bool repeats = !x.is_merge && looks_up_rows(x.maker) && x.maker->in[1] == op.in[1];
  return repeats && gains_from_distinct_rows(x, *gradient->in[2]) ? gradient : nullptr;
}

}  // namespace

void batch_products(ir::Block& block, const Registry& kernels) {
  std::unordered_map<const Op*, Value*> indices;
  rewrite(block, kernels, [&](Rewriter& rewriter, Op& op) {
    if (calls(&op, "linear")) multiply_distinct_rows(rewriter, op);
    if (const Op* gradient = gradient_before_table(rewriter, op)) indices[gradient] = op.in[1];
  });
  if (indices.empty()) return;
  rewrite(block, kernels, [&](Rewriter& rewriter, Op& op) {
    if (const auto found = indices.extract(&op))
      differentiate_distinct_rows(rewriter, op, found.mapped());
  });
}

}  // namespace sluice::passes
