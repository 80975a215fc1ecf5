// Attention becomes one kernel at its last op. Its backward pass becomes one kernel at its first
// op, and recomputes the probabilities. Both kernels read through the transposes that split the
// heads, and write in that order too; simplify then cancels the transposes that follow.
#include <algorithm>
#include <numeric>

#include "kernels/nn/attention.h"
#include "kernels/nn/fused.h"
#include "passes/attention_pattern.h"
#include "passes/passes.h"

namespace sluice::passes {
namespace {

using dense::AttentionForm;

// What becomes of an op when the visit reaches it.
struct AttentionChange {
  std::optional<Op> inserted;  // Inserted before the op.
  // The op's result becomes `source` transposed by `order`. If `source` is null, the op is erased.
  Value* source = nullptr;
  std::vector<int64_t> order;
};
using AttentionChanges = std::unordered_map<const Op*, AttentionChange>;

// Whether no other op between the first member and the last may fail or has effects.
bool runs_on_alone(std::span<Op* const> members) {
  const auto own =
      std::count_if(members.begin(), members.end() - 1, [](const Op* op) { return op->is_hazard; });
  return members.back()->hazards == members.front()->hazards + own;
}

class AttentionFusion {
 public:
  AttentionFusion(Rewriter& rewriter, const AttentionOps& ops) : rewriter_(rewriter), ops_(ops) {}

  // `first_backward` is the earliest op of the backward pass, or null.
  AttentionChanges plan(Op* first_backward) && {
    const std::span<Op* const> forward = ops_.forward;
    take_factor(AttentionForm::kQ, forward[0]->in[0]);
    take_factor(AttentionForm::kK, forward[0]->in[1]);
    form_.clears_nan = ops_.clears_nan;
    const size_t softmax = forward.size() - (ops_.clears_nan ? 4 : 2);
    for (size_t i = 0; i < softmax; ++i) {
      take_edit(*forward[i]);
      take_member(*forward[i]);
      if (forward[i]->is_hazard && !runs_on_alone(forward.subspan(i))) plan_check(*forward[i]);
    }
    for (size_t i = softmax; i + 1 < forward.size(); ++i) take_member(*forward[i]);
    take_factor(AttentionForm::kV, forward.back()->in[1]);
    plan_forward();
    if (first_backward != nullptr) plan_backward(*first_backward);
    return std::move(changes_);
  }

 private:
  void take_factor(AttentionForm::Factor factor, Value* value) {
    const int rank = value->type.shape().rank();
    std::vector<int64_t>& order = form_.orders[factor];
    order.resize(rank);
    std::iota(order.begin(), order.end(), 0);
    if (const Op* maker = rewriter_.maker_of(value); calls(maker, "transpose")) {
      const std::vector<int64_t> axes = permutation_of(*maker);
      const bool may_turn = factor == AttentionForm::kK || factor == AttentionForm::kV;
      if (axes.back() == rank - 1 || (may_turn && axes[rank - 2] == rank - 1)) {
        order = axes;
        value = maker->in[0];
        written_out_.push_back(*maker);
      }
    }
    operands_.push_back(value);
  }

  void take_edit(const Op& op) {
    if (&op == ops_.scale.op) {
      form_.scaling =
          op.text == "mul" ? AttentionForm::Scaling::kMultiplies : AttentionForm::Scaling::kDivides;
      operands_.push_back(op.in[1 - ops_.scale.scores]);
    } else if (&op == ops_.add.op) {
      form_.adds = true;
      operands_.push_back(op.in[1 - ops_.add.scores]);
    } else if (&op == ops_.fill.op) {
      form_.filling = {ops_.fill.scores == 2, op.in[3 - ops_.fill.scores]->constant.item<float>()};
      operands_.push_back(op.in[0]);
    }
  }

  void take_member(const Op& op) {
    written_out_.push_back(op);
    changes_[&op];
  }

  // Gives the value in the order of the factor's operand.
  Op in_stored_order(Value* value, AttentionForm::Factor factor) const {
    const std::vector<int64_t>& order = form_.orders[factor];
    std::vector<int64_t> inverse(order.size());
    for (size_t i = 0; i < order.size(); ++i) inverse[order[i]] = static_cast<int64_t>(i);
    return rewriter_.call("transpose", {value}, {{"perm", inverse}});
  }

  // Plans a fused call before `place`. Its unfused ops are those taken so far, then `further`.
  Op& insert_at(const Op& place, std::shared_ptr<const Kernel> kernel, std::span<Op* const> members,
                ir::Ops further, std::vector<Value*> results) {
    Op fused = rewriter_.call(std::move(kernel), operands_);
    further.insert(further.begin(), written_out_.begin(), written_out_.end());
    fused.unfused = std::make_shared<const ir::Unfused>(
        ir::Unfused{fused.in, std::move(further), std::move(results)});
    fused.site = members.empty() ? place.site : members.front()->site;
    for (const Op* member : members)
      std::ranges::copy(parts_of(*member), std::back_inserter(fused.parts));
    return changes_[&place].inserted.emplace(std::move(fused));
  }

  // The op's work moves past other ops that may fail, so leave a check in its place to fail first.
  void plan_check(const Op& op) {
    insert_at(op, dense::attention_check_kernel(form_), {}, {}, {rewriter_.constant(true)});
  }

  void give(const Op& op, Value* source, AttentionForm::Factor factor) {
    changes_[&op].source = source;
    changes_[&op].order = form_.orders[factor];
  }

  void plan_forward() {
    const Op& last = *ops_.forward.back();
    const Op stored = in_stored_order(last.out[0], AttentionForm::kQ);
    const Op& fused = insert_at(last, dense::attention_kernel(form_, stored.out[0]->type),
                                ops_.forward, {last, stored}, stored.out);
    give(last, fused.out[0], AttentionForm::kQ);
  }

  // If the first backward op succeeds, none of the others can fail.
  void plan_backward(const Op& first) {
    take_factor(AttentionForm::kGrad, ops_.grad);
    for (const Op* op : ops_.backward) take_member(*op);
    ir::Ops stored;
    std::array<bool, 3> wanted{};
    std::vector<Value*> results;
    std::vector<Type> types;
    constexpr std::array kFactors{AttentionForm::kQ, AttentionForm::kK, AttentionForm::kV};
    for (const AttentionForm::Factor factor : kFactors) {
      if (ops_.gradients[factor] == nullptr) continue;
      wanted[factor] = true;
      results.push_back(
          stored.emplace_back(in_stored_order(ops_.gradients[factor]->out[0], factor)).out[0]);
      types.push_back(results.back()->type);
    }
    const Op& fused =
        insert_at(first, dense::attention_gradient_kernel(form_, wanted, std::move(types)),
                  ops_.backward, std::move(stored), std::move(results));
    size_t result = 0;
    for (const AttentionForm::Factor factor : kFactors) {
      if (wanted[factor]) give(*ops_.gradients[factor], fused.out[result++], factor);
    }
  }

  Rewriter& rewriter_;
  const AttentionOps& ops_;
  AttentionForm form_;
  std::vector<Value*> operands_;
  ir::Ops written_out_;
  AttentionChanges changes_;
};

void apply_change(Rewriter& rewriter, Op& op, AttentionChange change) {
  if (change.inserted) rewriter.insert(std::move(*change.inserted));
  if (change.source == nullptr) return rewriter.erase(op);
  if (std::ranges::is_sorted(change.order)) return rewriter.replace_by(change.source);
  rewriter.replace(rewriter.call("transpose", {change.source}, {{"perm", change.order}}));
  op.parts.clear();
}

void fuse_attention_in(Rewriter& rewriter) {
  Readers readers;
  std::unordered_map<const Op*, size_t> places;
  rewriter.visit([&](Op& op) {
    places.emplace(&op, places.size());
    for (const Value* value : op.in) readers[value].push_back(&op);
  });
  AttentionChanges changes;
  rewriter.visit([&](Op& op) {
    if (const std::optional<AttentionOps> found =
            changes.contains(&op) ? std::nullopt : find_attention(op, readers)) {
      const auto first = std::ranges::min_element(found->backward, {},
                                                  [&](const Op* own) { return places.at(own); });
      const bool has_backward = first != found->backward.end();
      if (has_backward && places.at(*first) < places.at(found->forward.back())) return;
      AttentionChanges own =
          AttentionFusion(rewriter, *found).plan(has_backward ? *first : nullptr);
      if (std::ranges::any_of(own,
                              [&](const auto& entry) { return changes.contains(entry.first); }))
        return;
      changes.merge(own);
    }
    if (auto change = changes.extract(&op)) apply_change(rewriter, op, std::move(change.mapped()));
  });
}

// For a softmax that is no part of attention, or whose attention could not be fused.
void fuse_softmax_gradient(Rewriter& rewriter, Op& op) {
  const std::optional<std::array<Op*, 4>> members = find_softmax_gradient(op);
  if (!members || !runs_on_alone(*members) || op.out[0]->type.is_scalar()) return;
  rewriter.fuse(*members, rewriter.call(dense::softmax_gradient_kernel(), members->front()->in),
                op.out);
}

}  // namespace

void fuse_attention(ir::Block& block, const Registry& kernels) {
  ir::for_each_list(block.ops, [&](ir::Ops& ops) {
    if (std::ranges::none_of(ops, [](const Op& op) { return calls(&op, "softmax"); })) return;
    Rewriter rewriter(block, kernels, ops);
    fuse_attention_in(rewriter);
  });
  rewrite(block, kernels, [](Rewriter& rewriter, Op& op) { fuse_softmax_gradient(rewriter, op); });
}

}  // namespace sluice::passes
