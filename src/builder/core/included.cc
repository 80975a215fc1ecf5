// Programs that were loaded or built before, as blocks of a new one.

#include "builder/core/included.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/fail.h"
#include "base/text.h"
#include "compiler/plan.h"
#include "ir/protobuf.h"
#include "ir/user_blocks.h"
#include "program/body.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

bool has_all_kernels(const Registry& registry, const Registry& of) {
  const auto includes = [](const auto& all, const auto& some) {
    return std::ranges::all_of(some, [&](const auto& entry) {
      const auto found = all.find(entry.first);
      return found != all.end() && found->second == entry.second;
    });
  };
  return includes(registry.kernels(), of.kernels()) && includes(registry.blocks(), of.blocks());
}

// Copies the types from `verified`: the same block, read in the same way and then verified.
void take_types(ir::Block& block, const ir::Block& verified) {
  for (size_t i = 0; i < block.values.size(); ++i) {
    ir::Value& value = block.values[i];
    value.type = verified.values[i].type;
    if (value.is_literal()) value.constant = verified.values[i].constant;
  }
}

// Reads a program with its blocks renamed for inclusion, and with its file's lines as the ops'
// origins. Throws InvalidProgram.
ir::Module read_included(const ProgramBody& program, std::string_view as) {
  const ir::Module verified = compile(ProgramBody::wrap(program), /*optimize=*/false).module;
  const auto renamed = [&](const std::string& block) {
    return block == "main" ? std::string(as) : fmt::format("{}.{}", as, block);
  };
  const Source& source = *program.source;
  Sites sites(program.source);
  ir::Module module = ir::from_protobuf(sites);
  for (size_t i = 0; i < module.blocks.size(); ++i)
    take_types(module.blocks[i], verified.blocks[i]);
  std::unordered_set<std::string> own_blocks;  // The others are C++ blocks.
  for (const ir::Block& block : module.blocks) own_blocks.insert(block.name);
  for (ir::Block& block : module.blocks) {
    block.name = renamed(block.name);
    ir::walk(block.ops, [&](ir::Op& op) {
      if (building::runs_block(op) && own_blocks.contains(op.text)) op.text = renamed(op.text);
      const auto position = source.positions.find(sites[op.site].message);
      if (position == source.positions.end() || !op.origin.empty()) return;
      op.origin = fmt::format("{}:{}", source.name, position->second.line);
    });
  }
  return module;
}

void add_included(Draft& draft, ir::Block included) {
  building::Block& block = draft.add_block(included.name);
  const auto own = [&](const ir::Port& port) {
    return draft.path.new_value(draft.make_variable(port.type, port.value->text()));
  };
  for (ir::Port& param : included.params) {
    // Each call passes the defaults itself, and weights are too large to be held twice.
    block.add_param(param.value->text(), own(param)).initial =
        std::exchange(param.initial, {}).whole();
  }
  for (const ir::Port& result : included.results)
    block.add_result(result.value->text(), own(result));
  block.included = std::move(included);
  block.complete = true;
}

bool can_adopt(const ir::Op& op) {
  using enum ir::Kind;
  const bool is_control = op.kind == kIfElse || op.kind == kWhile || op.kind == kFor ||
                          (op.kind == kScope && op.ok == nullptr) ||
                          ir::has_trait(op.kind, ir::kEndsPath);
  return (is_control || op.kind == kConstant || op.kind == kKernel || op.kind == kCall ||
          op.kind == kPrint) &&
         std::ranges::all_of(op.regions, [](const ir::Region& region) {
           return std::ranges::all_of(region.ops, can_adopt);
         });
}

// A builder's variable has one type, so each value gets a variable of its own. Only where paths
// meet must the values of a variable share one, with the sizes that they all have.
class Adoption {
 public:
  Adoption(Draft& draft, building::Block& block)
      : draft_(draft), block_(block), included_(*block.included) {
    for (const ir::Port& param : included_.params) note_write(*param.value, param.type);
    ir::walk(included_.ops, [&](const ir::Op& op) {
      ir::for_each_write(op, [&](const ir::Value* value) { note_write(*value, value->type); });
      for (const ir::Value* merged : op.merged) shared_[merged->variable];
      if (op.kind != ir::Kind::kReturn) return;
      for (const ir::Port& result : included_.results) shared_[result.value->variable];
    });
  }

  ir::Ops ops() {
    ir::Ops ops = included_.ops;
    ir::Ops params;
    for (size_t i = 0; i < included_.params.size(); ++i) {
      params.push_back(building::copy_op(written(*included_.params[i].value),
                                         block_.params[i].value, block_.name));
    }
    adopt(ops);
    ops.splice(ops.begin(), params);
    ops.splice(ops.end(), giving_results());
    return ops;
  }

 private:
  void note_write(const ir::Value& value, const Type& type) {
    Type& widest = widest_.try_emplace(value.variable, type).first->second;
    widest = widen(widest, type);
  }

  building::Variable* variable_for(const ir::Value& value) {
    const auto shared = shared_.find(value.variable);
    building::Variable*& own = shared != shared_.end() ? shared->second : own_[&value];
    const bool is_widest = shared != shared_.end() && widest_.contains(value.variable);
    if (own == nullptr) {
      own = draft_.make_variable(is_widest ? widest_.at(value.variable) : value.type, value.text());
    }
    return own;
  }

  ir::Value* written(const ir::Value& value) {
    return values_[&value] = draft_.path.new_value(variable_for(value));
  }

  ir::Value* read(const ir::Value& value) {
    if (value.is_literal()) return draft_.path.literal(value.literal, value.constant);
    const auto found = values_.find(&value);
    return found != values_.end() ? found->second : draft_.path.new_value(variable_for(value));
  }

  ir::Ops giving_results() {
    ir::Ops ops;
    for (size_t i = 0; i < included_.results.size(); ++i) {
      ir::Value* result = draft_.path.new_value(building::variable_of(block_.results[i].value));
      ops.push_back(building::copy_op(result, read(*included_.results[i].value), block_.name));
    }
    return ops;
  }

  void adopt(ir::Ops& ops) {
    for (auto op = ops.begin(); op != ops.end(); ++op) {
      if (op->origin.empty()) op->origin = block_.name;
      if (op->kind == ir::Kind::kReturn) ops.splice(op, giving_results());
      for (ir::Value*& in : op->in) in = read(*in);
      std::vector<std::optional<Type>> assigned;
      assigned.reserve(op->out.size());
      for (const ir::Value* out : op->out) assigned.emplace_back(out->type);
      if (op->kind == ir::Kind::kKernel) {
        draft_.resolve(draft_.kernels->kernel(op->text), *op, std::move(assigned));
      }
      ir::for_each_write(*op, [&](ir::Value*& value) { value = written(*value); });
      building::note_constant(*op);
      op->merged.clear();
      for (ir::Region& region : op->regions) {
        region.arguments.clear();
        adopt(region.ops);
      }
    }
  }

  Draft& draft_;
  building::Block& block_;
  const ir::Block& included_;
  std::unordered_map<const ir::Variable*, Type> widest_;
  std::unordered_map<const ir::Variable*, building::Variable*> shared_;
  std::unordered_map<const ir::Value*, building::Variable*> own_;
  std::unordered_map<const ir::Value*, ir::Value*> values_;
};

}  // namespace

const building::Block* building::block_to_run(Draft& draft, std::string_view name) {
  const UserBlock* function = draft.kernels->find_block(name);
  if (function != nullptr && draft.find_block(name) == nullptr) {
    add_included(draft, ir::block_of(*function));
    draft.find_block(name)->is_cpp = true;
  }
  return draft.find_block(name);
}

bool building::adopt_included_ops(Draft& draft, Block& block) {
  if (!block.ops.empty()) return true;
  if (!std::ranges::all_of(block.included->ops, can_adopt)) return false;
  block.ops = Adoption(draft, block).ops();
  draft.path.number(block);
  return true;
}

void Builder::include(std::string_view name, const Program& program, Origin origin) {
  if (name.empty()) draft_->refuse(origin, "a block's name cannot be empty");
  ProgramBody body = ProgramBody::of(program);
  if (body.kernels == nullptr || has_all_kernels(*draft_->kernels, *body.kernels)) {
    body = body.with_kernels(draft_->kernels);
  } else if (!has_all_kernels(*body.kernels, *draft_->kernels)) {
    draft_->refuse(origin, "the program has other kernels than this builder; give both one set");
  }
  ir::Module module = read_included(body, name);
  for (const ir::Block& block : module.blocks) {
    if (draft_->find_block(block.name) == nullptr) continue;
    draft_->refuse(origin, fmt::format("there is a block {} already", quote(block.name)));
  }
  draft_->kernels = body.kernels;
  if (!body.source->weights.empty()) draft_->most_weights_inside = 0;
  for (ir::Block& block : module.blocks) add_included(*draft_, std::move(block));
}

}  // namespace sluice
