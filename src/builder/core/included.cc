// Programs that were loaded or built before, as blocks of a new one.

#include "builder/core/included.h"

#include <algorithm>
#include <map>

#include "base/fail.h"
#include "base/text.h"
#include "builder/core/draft.h"
#include "kernels/signature.h"
#include "program/body.h"
#include "program/descs.h"
#include "program/literal.h"

namespace sluice {
namespace {

using IncludedOps = google::protobuf::RepeatedPtrField<proto::OpDesc>;

std::vector<IncludedOps*> nested_ops(proto::OpDesc& op) {
  if (op.has_scope()) return {op.mutable_scope()->mutable_ops()};
  if (op.has_while_loop()) return {op.mutable_while_loop()->mutable_ops()};
  if (op.has_for_loop()) return {op.mutable_for_loop()->mutable_ops()};
  if (op.has_for_each()) return {op.mutable_for_each()->mutable_ops()};
  if (op.has_if_else()) {
    return {op.mutable_if_else()->mutable_then_ops(), op.mutable_if_else()->mutable_else_ops()};
  }
  std::vector<IncludedOps*> bodies;
  bodies.reserve(op.select().cases_size());
  for (int i = 0; i < op.select().cases_size(); ++i) {
    bodies.push_back(op.mutable_select()->mutable_cases(i)->mutable_ops());
  }
  return bodies;
}

void rename_blocks(IncludedOps& ops, const std::string& included_as) {
  for (proto::OpDesc& op : ops) {
    if (op.has_go())
      op.mutable_go()->set_block(building::included_name(included_as, op.go().block()));
    if (op.has_call()) {
      op.mutable_call()->set_block(building::included_name(included_as, op.call().block()));
    }
    for (IncludedOps* body : nested_ops(op)) rename_blocks(*body, included_as);
  }
}

bool has_all_kernels(const Registry& registry, const Registry& of) {
  return std::ranges::all_of(of.kernels(), [&](const auto& entry) {
    const auto found = registry.kernels().find(entry.first);
    return found != registry.kernels().end() && found->second == entry.second;
  });
}

// Types the straight-line ops of a verified block again, as the builder's own.
class Recovery {
 public:
  Recovery(Draft& draft, building::Block& block) : draft_(draft), block_(block) {
    for (const building::Port& param : block.params) current_[param.name] = param.variable;
    for (const building::Port& result : block.results)
      declared_.emplace(result.name, result.variable->type);
  }

  bool run() {
    const proto::BlockDesc desc = included_desc(block_);
    building::Ops ops;
    for (const proto::OpDesc& op : desc.ops()) {
      if (!op.has_constant() && !op.has_kernel() && !op.has_call() && !op.has_print()) return false;
      ops.push_back(recover(op));
      ops.back().origin = op.origin().empty() ? block_.name : op.origin();
    }
    for (const building::Port& result : block_.results) {
      ops.push_back(building::copy_op(result.variable, input(result.name), block_.name));
    }
    block_.ops = std::move(ops);
    return true;
  }

 private:
  building::Input input(const std::string& operand) {
    return is_literal(operand) ? building::Input{.literal = operand}
                               : building::Input{current_.at(operand)};
  }

  // A new variable for each assignment, since each may give other sizes.
  building::Variable* output(const std::string& name, const Type& type) {
    return current_[name] = draft_.make_variable(type, name);
  }

  building::Op recover(const proto::OpDesc& desc) {
    if (desc.has_kernel()) return recover_kernel(desc.kernel());
    if (desc.has_constant()) {
      const Tensor value = from_desc(desc.constant().value());
      return {.kind = building::Kind::kConstant,
              .out = {output(desc.constant().out(), {value.dtype(), value.shape()})},
              .value = value};
    }
    if (desc.has_print()) {
      building::Op op{.kind = building::Kind::kPrint, .text = desc.print().label()};
      for (const std::string& value : desc.print().values()) op.in.push_back(input(value));
      return op;
    }
    building::Op op{.kind = building::Kind::kCall, .text = desc.call().block()};
    for (const std::string& arg : desc.call().args()) op.in.push_back(input(arg));
    const building::Block& callee = *draft_.find_block(op.text);
    for (const std::string& out : desc.call().out()) {
      op.out.push_back(output(out, callee.results[op.out.size()].variable->type));
    }
    return op;
  }

  building::Op recover_kernel(const proto::Kernel& desc) {
    building::Op op{.kind = building::Kind::kKernel, .text = desc.type()};
    for (const auto& [name, value] : desc.attrs()) op.attributes.emplace(name, from_desc(value));
    std::vector<TypedOperand> operands;
    for (const std::string& arg : desc.args()) {
      const building::Variable* variable = op.in.emplace_back(input(arg)).variable;
      operands.push_back(variable != nullptr ? TypedOperand{arg, variable->type}
                                             : TypedOperand{arg});
    }
    std::vector<std::optional<Type>> assigned;
    for (const std::string& out : desc.out()) {
      assigned.emplace_back();
      if (declared_.contains(out)) assigned.back() = declared_.at(out);
      if (current_.contains(out)) assigned.back() = current_.at(out)->type;
    }
    const ResolvedCall call =
        resolve_call(draft_.kernels->kernel(op.text), operands, op.attributes, assigned);
    for (size_t i = 0; i < op.in.size(); ++i) op.in[i].value = call.context.literals[i];
    for (const std::string& out : desc.out())
      op.out.push_back(output(out, call.results[op.out.size()]));
    op.checked = call.context.attrs;
    if (!desc.ok().empty()) op.ok = output(desc.ok(), DType::kBool);
    return op;
  }

  Draft& draft_;
  building::Block& block_;
  std::map<std::string, building::Variable*> current_;
  std::map<std::string, Type> declared_;
};

}  // namespace

proto::BlockDesc included_desc(const building::Block& block) {
  const Source& source = *ProgramBody::of(*block.included_from).source;
  const proto::BlockDesc& original = source.desc.blocks(block.included_index);
  proto::BlockDesc desc = original;
  desc.set_name(block.name);
  rename_blocks(*desc.mutable_ops(), block.included_as);
  // Each call passes the defaults itself, and weights are too large to be held twice.
  for (proto::VarDesc& param : *desc.mutable_params()) param.clear_initial();
  for (int i = 0; i < desc.ops_size(); ++i) {
    const auto position = source.positions.find(&original.ops(i));
    if (position == source.positions.end() || !desc.ops(i).origin().empty()) continue;
    desc.mutable_ops(i)->set_origin(fmt::format("{}:{}", source.name, position->second.line));
  }
  return desc;
}

bool recover_ops(Draft& draft, building::Block& block) {
  return !block.ops.empty() || Recovery(draft, block).run();
}

void Builder::include(std::string_view name, const Program& program, Origin origin) {
  if (name.empty()) draft_->refuse(origin, "a block's name cannot be empty");
  ProgramBody body = ProgramBody::of(program);
  if (body.kernels == nullptr || has_all_kernels(*draft_->kernels, *body.kernels)) {
    body.kernels = draft_->kernels;
  } else if (!has_all_kernels(*body.kernels, *draft_->kernels)) {
    draft_->refuse(origin, "the program has other kernels than this builder; give both one set");
  }
  ProgramBody::wrap(body).check();
  std::list<building::Block> added;
  for (const proto::BlockDesc& desc : body.source->desc.blocks()) {
    building::Block block{.name = building::included_name(std::string(name), desc.name()),
                          .complete = true,
                          .included_from = program,
                          .included_index = static_cast<int>(added.size()),
                          .included_as = std::string(name)};
    if (draft_->find_block(block.name) != nullptr) {
      draft_->refuse(origin, fmt::format("there is a block {} already", quote(block.name)));
    }
    const auto port = [&](const proto::VarDesc& var) {
      return building::Port{var.name(), draft_->make_variable(from_desc(var.type()), var.name()),
                            var.has_initial() ? from_desc(var.initial()) : Tensor()};
    };
    for (const proto::VarDesc& param : desc.params()) block.params.push_back(port(param));
    for (const proto::VarDesc& result : desc.results()) block.results.push_back(port(result));
    added.push_back(std::move(block));
  }
  draft_->kernels = body.kernels;
  draft_->blocks.splice(draft_->blocks.end(), added);
}

}  // namespace sluice
