// Fuses a training batch norm with its gradient. The forward op passes its statistics on, and the
// backward op absorbs the elementwise ops that feed it. Those recompute the norm's result, or an
// activation of it, so the forward pass need not store it.
#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "kernels/math/element_loop.h"
#include "kernels/nn/fused_norms.h"
#include "kernels/nn/window.h"
#include "passes/element_terms.h"
#include "passes/passes.h"
#include "tensor/dtype.h"

namespace sluice::passes {
namespace {

// `op` is a batch_normalization or its gradient, and `x` is the norm's input.
bool trains_on_rows(const Op& op, const Value& x) {
  const Shape& shape = x.type.shape();
  return op.checked.flag("training_mode") && x.type.dtype() == DType::kFloat32 &&
         (shape.rank() == 2 || dense::is_channels_last(op.checked)) && shape[shape.rank() - 1] > 0;
}

bool is_gradient_of(const Op& grad, const Op& norm) {
  const auto same = [&](int own, int other) {
    const Value *a = grad.in[own], *b = norm.in[other];
    return a == b || (a->is_literal() && b->is_literal() && a->constant == b->constant);
  };
  const std::span<const int64_t> of = grad.checked.integers("of");
  return grad.span == norm.span && same(2, 1) && same(3, 3) && same(4, 4) && of.back() <= 2 &&
         grad.checked.real("epsilon") == norm.checked.real("epsilon");
}

// Whether the value is likely to have the shape of x.
bool is_shaped_like(const Value& value, const Value& x) {
  return value.type.is_tensor() &&
         std::ranges::equal(value.type.shape(), x.type.shape(), [](int64_t a, int64_t b) {
           return a == b || (std::min(a, b) < 0 && std::max(a, b) != 1);
         });
}

bool works_on_each_element(const Op* op, const Value& x) {
  const auto fits = [&](const Value* value) {
    return (value->type.is_scalar() || is_shaped_like(*value, x)) && is_plain(value->type.dtype());
  };
  if (op == nullptr || ir::is_copy(*op) || !std::ranges::all_of(op->in, fits) ||
      !is_shaped_like(*op->out[0], x) || !is_plain(op->out[0]->type.dtype())) {
    return false;
  }
  if (!op->kernel->elementwise) return op->text == "sum_like" || op->text == "expand_like";
  return !may_refuse_elements(*op->kernel, op->in.back()->type.dtype(), op->checked);
}

// The ops of a prologue as a program.
class PrologueProgram {
 public:
  PrologueProgram(std::span<Op* const> links, Value* normalized, Value* result) {
    std::unordered_set<const Value*> defined{normalized};
    const auto read = [&](Value* value) {
      if (is_scalar_literal(*value) || !defined.insert(value).second) return;
      arguments.push_back(value);
      terms_.add_argument(value);
    };
    for (const Op* op : links) {
      std::ranges::for_each(op->in, read);
      defined.insert(op->out[0]);
    }
    read(result);
    terms_.add_argument(normalized);
    for (const Op* op : links) terms_.add_op(*op);
    terms_.add_result(result);
  }

  ElementProgram build() { return std::move(terms_).build(); }

  std::vector<Value*> arguments;  // Without `normalized`.

 private:
  ElementTerms terms_;
};

class NormJoining {
 public:
  explicit NormJoining(Rewriter& rewriter) : rewriter_(rewriter) {
    std::unordered_map<const Value*, Op*> norm_of_x;
    for (Op& op : rewriter.ops()) {
      const size_t place = places_.size();
      places_[&op] = place;
      for (const Value* value : op.in) readers_[value].push_back(&op);
      if (calls(&op, "batch_normalization") && trains_on_rows(op, *op.in[0])) {
        norm_of_x[op.in[0]] = &op;
      }
      if (!calls(&op, "batch_normalization_grad") || !trains_on_rows(op, *op.in[1])) continue;
      const auto norm = norm_of_x.find(op.in[1]);
      if (norm == norm_of_x.end() || !is_gradient_of(op, *norm->second)) continue;
      norm_of_grad_[&op] = norm->second;
      trained_.insert(norm->second);
    }
  }

  void visit(Op& op) {
    if (trained_.contains(&op)) {
      Op saving = rewriter_.call(dense::norm_with_coefficients(*op.kernel), op.in, op.attributes);
      saving.unfused = op.unfused;
      rewriter_.replace(std::move(saving));
    }
    const auto norm = norm_of_grad_.find(&op);
    if (norm == norm_of_grad_.end() || norm->second->out.size() < 4) return;
    if (is_shaped_like(*op.in[0], *op.in[1])) fuse_backward(op, *norm->second);
  }

 private:
  // This many ops of three operands each still fit in an ElementProgram.
  static constexpr size_t kMostLinks = 14;
  static constexpr int kDeepestActivation = 3;

  // The elementwise ops that can move into `grad`, and that only `grad` needs. Only the last one's
  // result may have other readers, and they must come later.
  std::vector<Op*> find_prologue(const Op& grad, const Op& norm) const {
    std::vector<Op*> links;
    std::map<size_t, Op*, std::greater<>> candidates;
    const auto consider = [&](const Value* value) {
      Op* maker = rewriter_.maker_of(value);
      if (value->pinned || !works_on_each_element(maker, *grad.in[1])) return;
      if (places_.contains(maker)) candidates[places_.at(maker)] = maker;
    };
    const auto is_free = [&](const Value* value) {
      const std::vector<const Op*>& readers = readers_.at(value);
      const auto allows = [&](const Op* reader) {
        return std::ranges::count(links, reader) > 0 ||
               (value == grad.in[0] && places_.at(reader) >= places_.at(&grad));
      };
      return value->uses == std::ssize(readers) && std::ranges::all_of(readers, allows);
    };
    if (grad.in[0] != grad.in[1]) consider(grad.in[0]);
    uint32_t hazards = 0;
    while (!candidates.empty() && links.size() < kMostLinks) {
      Op* op = candidates.extract(candidates.begin()).mapped();
      const bool passes_hazard = op->is_hazard && grad.hazards != op->hazards + 1 + hazards;
      if (passes_hazard || !is_free(op->out[0])) continue;
      hazards += op->is_hazard ? 1 : 0;
      links.push_back(op);
      for (const Value* value : op->in) {
        if (!follows_from(value, norm, kDeepestActivation)) consider(value);
      }
    }
    std::ranges::reverse(links);
    return links;
  }

  // Whether a few elementwise ops give the value from the norm's result and literals alone.
  bool follows_from(const Value* value, const Op& norm, int depth) const {
    if (value == norm.out[0]) return true;
    const Op* maker = rewriter_.maker_of(value);
    return depth > 0 && works_on_each_element(maker, *norm.in[0]) &&
           std::ranges::all_of(maker->in, [&](const Value* in) {
             return is_scalar_literal(*in) || follows_from(in, norm, depth - 1);
           });
  }

  // Emits ops that recompute such a value, and adds them to `members`.
  Value* again(Value* value, std::unordered_map<const Value*, Value*>& made,
               std::vector<Op*>& members) {
    if (is_scalar_literal(*value)) return value;
    if (const auto found = made.find(value); found != made.end()) return found->second;
    const Op& maker = *value->maker;
    std::vector<Value*> in = maker.in;
    for (Value*& operand : in) operand = again(operand, made, members);
    members.push_back(&rewriter_.insert(rewriter_.call(maker.kernel, in, maker.attributes)));
    return made[value] = members.back()->out[0];
  }

  void fuse_backward(Op& grad, const Op& norm) {
    const std::vector<Op*> links = find_prologue(grad, norm);
    Value *incoming = grad.in[0], *coefficients = norm.out[3];
    std::vector<Op*> members{
        &rewriter_.insert(rewriter_.call(dense::renormalize_kernel(), {grad.in[1], coefficients}))};
    Value* normalized = members[0]->out[0];
    std::unordered_map<const Value*, Value*> made{{norm.out[0], normalized}};
    for (Op* link : links) {
      std::vector<Value*> in = link->in;
      for (Value*& value : in) {
        const bool has_room = members.size() < kMostLinks;
        if (has_room && follows_from(value, norm, kDeepestActivation))
          value = again(value, made, members);
      }
      rewriter_.set_operands(*link, std::move(in));
    }
    members.insert(members.end(), links.begin(), links.end());
    PrologueProgram program({members.begin() + 1, members.end()}, normalized, incoming);
    const bool gives_result = !links.empty() && incoming->uses > 1;
    std::vector<Value*> results = grad.out, in = program.arguments;
    if (gives_result) results.insert(results.begin(), incoming);
    std::vector<Type> types;
    std::ranges::transform(results, std::back_inserter(types), &Value::type);
    in.insert(in.end(), grad.in.begin() + 1, grad.in.end());
    in.push_back(coefficients);
    members.push_back(&grad);
    Op fused = rewriter_.call(dense::norm_grad_kernel({program.build(), gives_result}, types),
                              std::move(in), {{"of", grad.attributes.at("of")}});
    rewriter_.fuse(members, std::move(fused), std::move(results));
  }

  Rewriter& rewriter_;
  std::unordered_map<const Op*, size_t> places_;
  std::unordered_map<const Value*, std::vector<const Op*>> readers_;
  std::unordered_map<const Op*, const Op*> norm_of_grad_;
  std::unordered_set<const Op*> trained_;
};

}  // namespace

void fuse_norms(ir::Block& block, const Registry& kernels) {
  ir::for_each_list(block.ops, [&](ir::Ops& ops) {
    const auto is_norm_grad = [](const Op& op) { return calls(&op, "batch_normalization_grad"); };
    if (std::ranges::none_of(ops, is_norm_grad)) return;
    Rewriter rewriter(block, kernels, ops);
    rewriter.visit([](Op&) {});
    NormJoining joining(rewriter);
    rewriter.visit([&](Op& op) { joining.visit(op); });
  });
}

}  // namespace sluice::passes
