// A snapshot records call frames, so only a block without a safe point is inlined. Its ops keep
// their sites, so messages still show their lines.
#include <algorithm>
#include <optional>
#include <unordered_map>

#include "ir/places.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "passes/spans.h"
#include "tensor/type_rules.h"

namespace sluice::passes {
namespace {

bool always_fails(const ir::Ops& ops) {
  return std::ranges::any_of(ops, [](const Op& op) {
    return op.kind == ir::Kind::kFail ||
           (op.kind == ir::Kind::kIfElse && always_fails(op.regions[0].ops) &&
            always_fails(op.regions[1].ops));
  });
}

// How many ops inlining the block adds, or nullopt if it must not be inlined.
std::optional<int64_t> inlined_size(const ir::Block& block) {
  // Each inlined copy would fold and pack its constants again.
  constexpr int64_t kMostConstantElements = 1 << 18;
  int64_t size = std::ssize(block.params) + std::ssize(block.results);
  int64_t constant_elements = 0;
  // What follows the call of a block that always fails must stay live, for snapshots.
  bool is_plain = std::ranges::none_of(block.ops, has_safe_point) && !always_fails(block.ops);
  ir::walk(block.ops, [&](const Op& op) {
    ++size;
    if (op.kind == ir::Kind::kConstant) constant_elements += op.out[0]->constant.count();
    // A snapshot knows a channel by the op that made it.
    is_plain &= op.kind != ir::Kind::kChannelCreate && op.kind != ir::Kind::kLinkOpen &&
                op.kind != ir::Kind::kTicker;
    // A kernel with `ok` takes the sizes of its zeros from its own block's declared results.
    is_plain &= op.ok == nullptr;
  });
  const auto is_resource = [](const Value& value) {
    return value.type.kind() == Type::Kind::kResource;
  };
  if (!is_plain || constant_elements > kMostConstantElements ||
      std::ranges::any_of(block.values, is_resource)) {
    return std::nullopt;
  }
  return size;
}

class Inlining {
 public:
  Inlining(ir::Block& caller, ir::Ops& ops, ir::Ops::iterator call)
      : caller_(caller), ops_(ops), call_(call) {}

  void run(const ir::Block& callee) {
    for (size_t i = 0; i < callee.params.size(); ++i) {
      const ir::Port& param = callee.params[i];
      const std::string place = ir::param_place(callee.name, param.value->text());
      pass(call_->in[i], own(param.value), param.type, call_->site,
           ir::misfit(*call_->in[i], place));
    }
    for (const Op& op : callee.ops) adopt(*ops_.insert(call_, op));
    // A call that fails writes none of its results, so all the checks come first.
    std::vector<Value*> checked;
    for (const ir::Port& result : callee.results) {
      checked.push_back(caller_.add_temporary(call_->out[checked.size()]->type));
      pass(own(result.value), checked.back(), result.type, result.site,
           ir::misfit(*result.value, ir::kResultPlace));
    }
    for (size_t i = 0; i < checked.size(); ++i) {
      pass(checked[i], call_->out[i], checked[i]->type, callee.results[i].site, "");
    }
  }

 private:
  void pass(Value* from, Value* to, const Type& declared, SiteId site, std::string complaint) {
    const bool fits = widen(from->type, declared) == declared;
    to->maker = &*ops_.insert(call_, fits ? copy_op(to, from, site)
                                          : Op{.kind = ir::Kind::kCheckSizes,
                                               .site = site,
                                               .text = std::move(complaint),
                                               .in = {from},
                                               .out = {to},
                                               .elements = {declared}});
    if (fits) to->constant = from->constant;
  }

  Value* own(const Value* value) {
    Value*& copy = values_[value];
    if (copy != nullptr) return copy;
    copy = &caller_.values.emplace_back(*value);
    copy->maker = nullptr;
    if (value->is_literal()) return copy;
    ir::Variable*& variable = variables_[value->variable];
    if (variable == nullptr) variable = caller_.add_variable();
    copy->variable = variable;
    return copy;
  }

  void adopt(Op& op) {
    const auto define = [&](Value*& value) { (value = own(value))->maker = &op; };
    ir::for_each_read(op, [&](Value*& value) { value = own(value); });
    ir::for_each_write(op, define);
    std::ranges::for_each(op.merged, define);
    for (ir::Region& region : op.regions) {
      for (Op& inner : region.ops) adopt(inner);
    }
  }

  ir::Block& caller_;
  ir::Ops& ops_;
  ir::Ops::iterator call_;
  std::unordered_map<const Value*, Value*> values_;
  std::unordered_map<const ir::Variable*, ir::Variable*> variables_;
};

struct Callee {
  ir::Block* block;
  int calls_to_unfinished = 0;
  std::vector<Callee*> callers;  // One for each call.
  std::optional<int64_t> size;
};

}  // namespace

void inline_calls(ir::Module& module) {
  // Calls can multiply a program's size exponentially, so it may grow only by this many ops.
  int64_t room = 10'000;
  std::unordered_map<std::string_view, Callee> blocks;
  for (ir::Block& block : module.blocks) blocks[block.name].block = &block;
  std::vector<Callee*> ready;
  for (ir::Block& block : module.blocks) {
    Callee& caller = blocks.at(block.name);
    ir::walk(block.ops, [&](Op& op) {
      room += 2;
      if (op.kind != ir::Kind::kCall) return;
      blocks.at(op.text).callers.push_back(&caller);
      ++caller.calls_to_unfinished;
    });
    if (caller.calls_to_unfinished == 0) ready.push_back(&caller);
  }

  // Calls form no cycle, so each block comes after all that it calls.
  for (size_t done = 0; done < ready.size(); ++done) {
    Callee& next = *ready[done];
    ir::for_each_list(next.block->ops, [&](ir::Ops& ops) {
      for (auto op = ops.begin(); op != ops.end();) {
        const Callee* callee = op->kind == ir::Kind::kCall ? &blocks.at(op->text) : nullptr;
        if (callee == nullptr || !callee->size || *callee->size > room) {
          ++op;
          continue;
        }
        room -= *callee->size;
        Inlining(*next.block, ops, op).run(*callee->block);
        op = ops.erase(op);
      }
    });
    if (!next.callers.empty()) next.size = inlined_size(*next.block);
    for (Callee* caller : next.callers) {
      if (--caller->calls_to_unfinished == 0) ready.push_back(caller);
    }
  }
}

}  // namespace sluice::passes
