#include "builder/autodiff/pooled_convolutions.h"

#include <algorithm>
#include <iterator>

#include "builder/autodiff/forward_pass.h"
#include "kernels/nn/window.h"
#include "tensor/dtype.h"

namespace sluice::building {
namespace {

bool is_plain_call(const Op& op, std::string_view kernel) {
  return op.kind == Kind::kKernel && op.text == kernel && op.ok == nullptr && !op.stops_gradient;
}

// Only the op right before is looked at, so that what it reads is still in its variables.
Op* feeding_op(Ops& ops, Ops::iterator& op, std::string_view kernel,
               const std::vector<Variable*>& inputs) {
  if (op == ops.begin()) return nullptr;
  Op& before = *std::prev(op);
  if (!is_plain_call(before, kernel) || before.out[0] != op->in[0]) return nullptr;
  const Variable* between = variable_of(before.out[0]);
  if (between->declared || std::ranges::count(inputs, between) > 0) return nullptr;
  return &*--op;
}

void pool_within(Draft& draft, Step& step, const std::vector<Variable*>& inputs) {
  const Op& pool = *step.op;
  if (!is_plain_call(pool, "max_pool") || !dense::pools_squares(pool.checked)) return;
  auto at = step.op;
  Op* relu = feeding_op(*step.list, at, "relu", inputs);
  Op* conv = feeding_op(*step.list, at, "conv", inputs);
  if (conv == nullptr || conv->checked.text("activation") != "none" ||
      conv->checked.has("out_layout") ||
      conv->checked.text("layout") != pool.checked.text("layout") ||
      is_narrow(variable_of(pool.out[0])->type.dtype())) {
    return;
  }
  Op fused{.kind = Kind::kKernel,
           .origin = conv->origin,
           .text = "conv_max_pool",
           .in = conv->in,
           .attributes = conv->attributes};
  if (relu != nullptr) fused.attributes["activation"] = "relu";
  const Type corners = draft.resolve(draft.kernels->kernel(fused.text), fused, {}).results[1];
  Body& body = draft.path.body_at(step.position);
  fused.out = {pool.out[0], draft.path.new_value(draft.make_variable_in(body, corners, "corners"))};
  // They stay only if something else reads them.
  conv->speculative = true;
  if (relu != nullptr) relu->speculative = true;
  draft.path.replace(step, {std::move(fused)});
}

}  // namespace

void pool_within_convolutions(Draft& draft, const std::vector<Variable*>& outputs,
                              const std::vector<Variable*>& inputs, const std::string& origin) {
  const ForwardPass forward(draft, outputs, inputs, origin);
  for (const ForwardPass::Node& node : forward.nodes) {
    if (node.step->list != nullptr) pool_within(draft, *node.step, inputs);
  }
}

}  // namespace sluice::building
