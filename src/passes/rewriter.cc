#include "passes/rewriter.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <unordered_set>

#include "ir/kernel_calls.h"
#include "kernels/math/element_loop.h"
#include "kernels/nn/fused.h"
#include "kernels/shape/axes.h"
#include "passes/spans.h"
#include "tensor/arithmetic.h"
#include "tensor/constant.h"
#include "tensor/type_rules.h"

namespace sluice::passes {
namespace {

// Whether the operands broadcast whatever their unknown sizes turn out to be.
bool always_broadcast(const Op& op) {
  for (int back = 1; back <= op.out[0]->type.shape().rank(); ++back) {
    const Value* first = nullptr;
    int64_t size = 1;
    for (const Value* value : op.in) {
      const Shape& shape = value->type.shape();
      const int64_t own = back <= shape.rank() ? shape[shape.rank() - back] : 1;
      if (own == 1 || value == first) continue;
      if (first != nullptr && (own < 0 || own != size)) return false;
      first = value;
      size = own;
    }
  }
  return true;
}

bool takes_any_sizes(const Op& op) {
  constexpr auto kKernels = std::to_array<std::string_view>(
      {"assign", "stop_gradient", "transpose", "size", "shape", "unsqueeze"});
  if (op.text == "squeeze") {
    const Shape& shape = op.in[0]->type.shape();
    return std::ranges::all_of(op.checked.integers("axes"), [&](int64_t axis) {
      return shape[checked_axis(axis, shape.rank())] == 1;
    });
  }
  return std::ranges::count(kKernels, op.text) > 0;
}

// More may be known of its operands than when the op was verified.
bool is_accepted(const Op& op) {
  try {
    ir::infer_again(op);
    return true;
  } catch (const Error&) {
    return false;
  }
}

bool is_hazard(const Op& op) {
  if (op.kind == ir::Kind::kConstant || op.kind == ir::Kind::kKeep) return false;
  return !is_pure(op) || may_fail(op);
}

void count_reads(const Op& op, int change) {
  for (Value* value : op.in) value->uses += change;
}

std::shared_ptr<const ir::Unfused> unfused_form(std::span<Op* const> members, const Op& fused,
                                                const std::vector<Value*>& results) {
  std::unordered_set<const Value*> known(fused.in.begin(), fused.in.end());
  auto unfused = std::make_shared<ir::Unfused>(ir::Unfused{fused.in, {}, results});
  for (const Op* member : members) {
    for (const Value* value : member->in) {
      if (!value->is_literal() && !known.contains(value)) return nullptr;
    }
    known.insert(member->out.begin(), member->out.end());
    unfused->ops.push_back(*member);
  }
  return unfused;
}

}  // namespace

bool is_pure(const Op& op) {
  return op.kind == ir::Kind::kKernel && op.ok == nullptr && !op.out.empty() &&
         (op.text == "assign" || op.kernel->effects != Effects::kAny) &&
         std::ranges::none_of(
             op.in, [](const Value* value) { return value->type.kind() == Type::Kind::kResource; });
}

bool calls(const Op* op, std::string_view kernel) {
  return op != nullptr && op->text == kernel && is_pure(*op);
}

bool is_scalar_of(const Value& value, double number) {
  if (!value.constant.has_value() || !value.type.is_scalar()) return false;
  const double held = visit_plain(value.type.dtype(), [&]<class T>() {
    return arithmetic::cast<double>(value.constant.item<T>());
  });
  return held == number && !std::signbit(held);
}

bool is_reshaping(const Op* op) {
  return calls(op, "reshape") || calls(op, "squeeze") || calls(op, "unsqueeze");
}

bool has_known_sizes(const Value& value) {
  return value.type.is_tensor() &&
         std::ranges::none_of(value.type.shape(), [](int64_t size) { return size < 0; });
}

bool may_fail(const Op& op) {
  if (takes_any_sizes(op)) return false;
  if ((op.text == "reshape" || op.text == "expand") && has_known_sizes(*op.in[0]) &&
      std::all_of(op.in.begin() + 1, op.in.end(), std::mem_fn(&Value::is_literal))) {
    return !is_accepted(op);
  }
  if (op.unfused) return std::ranges::any_of(op.unfused->ops, may_fail);
  if (op.kernel->elementwise) {
    return may_refuse_elements(*op.kernel, op.in.back()->type.dtype(), op.checked) ||
           !always_broadcast(op);
  }
  if (!op.kernel->fails_only_on_sizes) return true;
  return !std::ranges::all_of(op.in, [](const Value* value) { return has_known_sizes(*value); }) ||
         !is_accepted(op);
}

void refine_sizes(Op& op) {
  const auto is_known = [](const Value* value) { return has_known_sizes(*value); };
  if (is_copy(op) || std::ranges::all_of(op.out, is_known)) return;
  const std::vector<Type> types = ir::infer_again(op);
  for (size_t i = 0; i < op.out.size() && types.size() == op.out.size(); ++i) {
    Type& type = op.out[i]->type;
    if (!type.is_tensor() || !compatible(type, types[i])) continue;
    Shape shape = type.shape();
    for (int axis = 0; axis < shape.rank(); ++axis) {
      shape[axis] = std::max(shape[axis], types[i].shape()[axis]);
    }
    type = {type.dtype(), shape};
  }
}

bool are_adjacent(const Op& first, const Op& second) {
  return first.span == second.span && second.hazards == first.hazards + (first.is_hazard ? 1 : 0);
}

bool can_sink(const Op& op, const Op& to) {
  // A branch in between may read a pinned value.
  return are_adjacent(op, to) ||
         (op.span == to.span && !may_fail(op) && std::ranges::none_of(op.out, &Value::pinned));
}

bool is_convolution(const Op* op) {
  return calls(op, "conv") || calls(op, "conv_transpose") || calls(op, "conv_max_pool") ||
         (op != nullptr && op->kernel == dense::conv_add_kernel());
}

bool gives_channels_last(const Op& convolution) {
  const CheckedAttributes& attrs = convolution.checked;
  return attrs.text(attrs.has("out_layout") ? "out_layout" : "layout") == "NHWC";
}

std::vector<SiteId> parts_of(const Op& op) {
  return op.rewritten ? op.parts : std::vector{op.site};
}

std::vector<int64_t> permutation_of(const Op& transpose) {
  const Shape axes =
      sluice::permutation_of(transpose.checked, transpose.in[0]->type.shape().rank());
  return {axes.begin(), axes.end()};
}

Op copy_op(Value* to, Value* from, SiteId site) {
  return {.kind = ir::Kind::kKernel,
          .site = site,
          .text = "assign",
          .in = {from},
          .out = {to},
          .rewritten = true};
}

void rewrite(ir::Block& block, const Registry& kernels, FunctionRef<void(Rewriter&, Op&)> rule) {
  ir::for_each_list(block.ops, [&](ir::Ops& ops) {
    Rewriter rewriter(block, kernels, ops);
    rewriter.visit([&](Op& op) { rule(rewriter, op); });
  });
}

Rewriter::Rewriter(ir::Block& block, const Registry& kernels, ir::Ops& ops)
    : block_(block), kernels_(kernels), ops_(ops), at_(ops.begin()) {
  uint32_t hazards = 0;
  for (Op& op : ops) {
    op.hazards = hazards;
    op.is_hazard = is_hazard(op);
    hazards += op.is_hazard ? 1 : 0;
  }
}

void Rewriter::visit(FunctionRef<void(Op&)> rule) {
  for (at_ = ops_.begin(); at_ != ops_.end(); ++at_) {
    if (at_->kind != ir::Kind::kKeep && !has_safe_point(*at_)) {
      count_reads(*at_, -1);
      for (Value*& value : at_->in) value = best_form(value);
      count_reads(*at_, 1);
    }
    try {
      rule(*at_);
    } catch (const Error&) {
      // A kernel rejects the newly known sizes. Leave the op as written, to fail at run time.
      continue;
    }
  }
  ops_.remove_if([](const Op& op) { return op.kind == ir::Kind::kKeep && op.in.empty(); });
}

// A pinned copy has to be made anyway, and looking past it could only keep a variable's old value
// alive.
Value* Rewriter::best_form(Value* value) {
  while (!value->is_literal()) {
    if (value->constant.has_value()) return block_.add_constant(value->constant);
    const Op* maker = maker_of(value);
    if (maker == nullptr || !is_copy(*maker)) break;
    if (value->pinned && !maker->in[0]->is_literal() && !maker->in[0]->text().empty()) break;
    value = maker->in[0];
  }
  return value;
}

Op* Rewriter::maker_of(const Value* value) const {
  Op* maker = value->maker;
  return maker != nullptr && maker->span == at_->span && is_pure(*maker) ? maker : nullptr;
}

Op* Rewriter::absorbable(const Value* value) const {
  Op* maker = maker_of(value);
  const bool is_private = maker != nullptr && value->uses == 1 && !value->pinned;
  return is_private && maker->out.size() == 1 && can_sink(*maker) ? maker : nullptr;
}

Value* Rewriter::constant(Tensor tensor) {
  const bool can_be_packed = tensor.shape().rank() > 0 && !is_constant(tensor);
  return block_.add_constant(can_be_packed ? as_constant(std::move(tensor)) : std::move(tensor));
}

Op Rewriter::call(std::string_view kernel, std::vector<Value*> in, Attributes attributes) {
  return call(kernels_.kernels().find(kernel)->second, std::move(in), std::move(attributes));
}

Op Rewriter::call(std::shared_ptr<const Kernel> kernel, std::vector<Value*> in,
                  Attributes attributes) {
  Op op{.kind = ir::Kind::kKernel,
        .site = at_->site,
        .text = kernel->name,
        .in = std::move(in),
        .attributes = std::move(attributes),
        .kernel = std::move(kernel),
        .span = at_->span,
        .hazards = at_->hazards,
        .rewritten = true};
  // A literal of the program keeps the dtype that it was given there.
  for (Value*& value : op.in) {
    if (!value->literal.empty()) value = block_.add_constant(value->constant);
  }
  for (const Type& type : ir::resolve(op)) op.out.push_back(block_.add_temporary(type));
  refine_sizes(op);
  return op;
}

Op& Rewriter::insert(Op op) {
  ++block_.edits;
  Op& inserted = *ops_.insert(at_, std::move(op));
  inserted.span = at_->span;
  inserted.hazards = at_->hazards;
  count_reads(inserted, 1);
  for (Value* out : inserted.out) out->maker = &inserted;
  return inserted;
}

void Rewriter::set_operands(Op& op, std::vector<Value*> in) {
  ++block_.edits;
  count_reads(op, -1);
  op.in = std::move(in);
  count_reads(op, 1);
}

void Rewriter::put(Op op) {
  ++block_.edits;
  count_reads(*at_, -1);
  op.span = at_->span;
  op.hazards = at_->hazards;
  op.is_hazard = at_->is_hazard;
  *at_ = std::move(op);
  count_reads(*at_, 1);
  for (Value* out : at_->out) out->maker = &*at_;
}

void Rewriter::replace_by(std::span<Value* const> values) {
  const std::vector<Value*> out = at_->out;
  for (size_t i = 0; i < out.size(); ++i) {
    Op copy = copy_op(out[i], values[i], at_->site);
    out[i]->constant = values[i]->constant;
    i + 1 < out.size() ? static_cast<void>(insert(std::move(copy))) : put(std::move(copy));
  }
}

void Rewriter::replace(Op op) {
  op.parts = parts_of(*at_);
  std::ranges::copy(at_->out, op.out.begin());
  put(std::move(op));
}

// The op stays in the list until the visit ends, since the list is being walked.
void Rewriter::erase(Op& op) {
  count_reads(op, -1);
  op = {.kind = ir::Kind::kKeep, .site = block_.site};
}

Op& Rewriter::fuse(std::span<Op* const> members, Op fused, std::vector<Value*> results) {
  fused.unfused = unfused_form(members, fused, results);
  fused.site = members.front()->site;
  fused.parts.clear();
  for (Op* member : members) {
    std::ranges::copy(parts_of(*member), std::back_inserter(fused.parts));
    if (member != &*at_) erase(*member);
  }
  std::ranges::copy(results, fused.out.begin());
  put(std::move(fused));
  return *at_;
}

}  // namespace sluice::passes
