#include <utility>

#include "compiler/lowering.h"
#include "ir/places.h"
#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice {

void lower_block(const ir::Block& block, uint32_t index, Plan& plan, Diagnostics& diagnostics,
                 std::span<HeldObjects* const> asked) {
  Lowering lowering(block, index, plan);
  lowering.walk();
  Variables& variables = lowering.variables();
  analyze_liveness(lowering.flow(), variables, plan, diagnostics, asked);

  BlockPlan& lowered = plan.blocks[index];
  lowered.entry = plan.code.size();
  assemble(lowering.flow(), plan);
  for (Slot slot = 0; slot < variables.all().size(); ++slot) {
    const Variables::Variable& variable = variables[slot];
    lowered.frame.push_back(variable.initial);
    lowered.slots.push_back({variables.is_object(slot) ? DType::kInt64 : variable.type->dtype(),
                             variables.is_object(slot), variable.is_literal, variable.is_local,
                             variable.outlasts_failure});
    if (!variable.name.empty() || variable.part != SavedSlot::Part::kVariable) {
      lowered.saved.push_back({variable.name, variable.part, variable.loop, slot, *variable.type});
    }
    if (variables.is_object(slot)) lowered.object_slots.push_back(slot);
    if (holds_channels(*variable.type)) lowered.channel_slots.push_back(slot);
  }
  for (const ir::Variable& variable : block.variables) {
    if (!variable.name.empty() && !variables.has_slot(variable)) {
      lowered.optimized_away.push_back(variable.name);
    }
  }
}

void Lowering::walk() {
  BlockPlan& lowered = plan_.blocks[index_];
  emit({Opcode::kMark});
  for (size_t i = 0; i < block_.params.size(); ++i) {
    site_ = block_.params[i].site;
    use(Use::Kind::kWrite, lowered.params[i].slot = slot(block_.params[i].value));
  }
  for (size_t i = 0; i < block_.results.size(); ++i) {
    lowered.results[i].slot = slot(block_.results[i].value);
  }
  site_ = block_.site;
  ops(block_.ops);
  finish();
}

void Lowering::finish() {
  place(end_);
  for (const ir::Port& result : block_.results) {
    site_ = result.site;
    check_sizes(result.value, result.type, [] { return std::string(ir::kResultPlace); });
  }
  site_ = block_.site;
  emit({.opcode = Opcode::kReturn, .b = index_});
  flow_.steps.back().falls_through = false;
  for (const ir::Port& result : block_.results) {
    site_ = result.site;
    use(Use::Kind::kRead, slot(result.value));
  }
}

void Lowering::ops(const ir::Ops& list, size_t skipped) {
  const SiteId parent = site_;
  for (auto next = std::next(list.begin(), skipped); next != list.end(); ++next) {
    site_ = next->site;
    const bool is_simple = next->regions.empty() && next->kind != ir::Kind::kForget;
    on_failure_ != kNoLabel&& is_simple ? op_that_may_be_undone(*next) : op(*next);
  }
  site_ = parent;
}

// After a failure a variable must still hold its old object. So the op writes to temporaries, which
// replace the old objects once it has succeeded.
void Lowering::op_that_may_be_undone(const ir::Op& op) {
  for (const ir::Value* out : op.out) {
    if (SlotType(out->type).is_object) staged_.emplace(out, variables_.temporary(out->type));
  }
  this->op(op);
  const std::unordered_map<const ir::Value*, Slot> staged = std::exchange(staged_, {});
  for (const ir::Value* out : op.out) {
    if (staged.contains(out)) emit_copy(slot(out), staged.at(out));
  }
}

void Lowering::op(const ir::Op& op) {
  using enum ir::Kind;
  switch (op.kind) {
    case kConstant:
      return assign_constant(op.out[0], op.out[0]->constant);
    case kKernel:
      return kernel(op);
    case kChannelCreate:
      return channel_create(op);
    case kSend:
      return channel_send(op);
    case kRecv:
      return channel_recv(op);
    case kClose:
      return channel_close(op);
    case kSelect:
      return select(op);
    case kGo:
    case kCall:
      return start_block(op);
    case kScope:
      return scope(op);
    case kIfElse:
      return if_else(op);
    case kWhile:
      return while_loop(op);
    case kFor:
      return for_loop(op);
    case kForEach:
      return for_each(op);
    case kBreak:
    case kContinue:
    case kReturn:
      return jump(op.kind);
    case kSleep: {
      const Slot delay = milliseconds(op.in[0]);
      emit({.opcode = Opcode::kSleep, .a = delay});
      return use(Use::Kind::kRead, delay);
    }
    case kTicker:
      return ticker(op);
    case kPrint:
    case kFail:
      return print_or_fail(op);
    case kFunction:
      return function(op);
    case kLinkOpen:
      return link_open(op);
    case kAllReduce:
    case kBroadcast:
    case kAllGather:
    case kBarrier:
      return collective(op);
    case kCheckSizes:
      assign(op.out[0], op.in[0]);
      return emit_size_check(slot(op.out[0]), op.elements[0], op.text);
    case kKeep:
      emit({Opcode::kMark});
      for (const ir::Value* value : op.in) use(Use::Kind::kRead, slot(value));
      return;
    case kForget:
      return forget(op);
    case kOnce:
      return once(op);
    case kDefault:  // Only in a select.
    case kInvalid:
      return;
  }
}

void Lowering::emit(const Instruction& instruction) {
  flow_.steps.push_back({.instruction = instruction, .site = site_, .on_failure = on_failure_});
}

void Lowering::emit_branch(Instruction instruction, Label target) {
  instruction.c = target;
  emit(instruction);
  if (target != kNoLabel) flow_.steps.back().targets.push_back(target);
}

void Lowering::emit_jump(Label target) {
  emit_branch({Opcode::kJump}, target);
  flow_.steps.back().falls_through = false;
}

void Lowering::emit_copy(Slot to, Slot from) {
  if (variables_.is_object(from)) {
    // It may have been kept in case of a failure.
    if (on_failure_ != kNoLabel) emit({.opcode = Opcode::kDrop, .a = to});
    emit({.opcode = Opcode::kTake, .a = to});
    flow_.steps.back().instruction.b = pass(from);
    move_resources({&from, 1});
  } else {
    emit({.opcode = Opcode::kCopy, .a = to, .b = from});
    use(Use::Kind::kRead, from);
  }
  use(Use::Kind::kWrite, to);
}

void Lowering::emit_cast(Slot to, Slot from, DType dtype) {
  emit({.opcode = Opcode::kCast,
        .flag = is_float(type(from).dtype()),
        .a = to,
        .b = from,
        .c = static_cast<int32_t>(dtype)});
  use(Use::Kind::kRead, from);
  use(Use::Kind::kWrite, to);
}

Label Lowering::new_label() {
  flow_.label_steps.push_back(0);
  return static_cast<Label>(flow_.label_steps.size() - 1);
}

void Lowering::place(Label label) {
  // Marks on both sides keep the label's step apart from any other label's, and from the edge on
  // which the step before falls through.
  emit({Opcode::kMark});
  ++stretch_;
  flow_.label_steps[label] = flow_.steps.size();
  emit({Opcode::kMark});
}

void Lowering::use(Use::Kind kind, Slot slot) {
  if (kind == Use::Kind::kRead) variables_.note_read(slot, stretch_);
  if (kind == Use::Kind::kWrite) variables_.note_write(slot, stretch_);
  // A scalar temporary or literal is always assigned before use, and holds nothing to drop.
  if (variables_[slot].name.empty() && !variables_.is_object(slot)) return;
  // The program as written has been checked, and a last read is a move in any case.
  if (kind == Use::Kind::kMoved && plan_.optimized) return;
  flow_.uses.push_back({kind, slot, static_cast<uint32_t>(flow_.steps.size() - 1), site_});
}

uint32_t Lowering::pass(Slot slot, Label edge) {
  const auto field = static_cast<uint32_t>(plan_.fields.size());
  if (variables_.is_object(slot)) {
    plan_.fields.push_back({slot, Field::Mode::kShare});
    use(Use::Kind::kPass, slot);
    flow_.uses.back().field = field;
    flow_.uses.back().edge = edge;
  } else {
    plan_.fields.push_back({slot, Field::Mode::kPlain});
    use(Use::Kind::kRead, slot);
  }
  return field;
}

void Lowering::move_resources(std::span<const Slot> slots) {
  for (const Slot slot : slots) {
    if (type(slot).kind() == Type::Kind::kResource) use(Use::Kind::kMoved, slot);
  }
}

Slot Lowering::slot(const ir::Value* value) {
  const auto staged = staged_.empty() ? staged_.end() : staged_.find(value);
  return staged != staged_.end() ? staged->second : variables_.of(*value);
}

Slot Lowering::slot_or(const ir::Value* value, int64_t if_absent) {
  return value->is_absent() ? variables_.literal(if_absent) : slot(value);
}

Slot Lowering::milliseconds(const ir::Value* value) {
  if (is_float(value->type.dtype())) return slot(value);
  const Slot real = variables_.temporary(DType::kFloat64);
  emit_cast(real, slot(value), DType::kFloat64);
  return real;
}

void Lowering::check_sizes(const ir::Value* value, const Type& wanted,
                           FunctionRef<std::string()> place) {
  if (!has_fixed_size(wanted)) return;
  // Checking every item would make passing a list take linear time.
  if (wanted.kind() == Type::Kind::kList && widen(value->type, wanted) == wanted) return;
  emit_size_check(slot(value), wanted, ir::misfit(*value, place()));
}

void Lowering::emit_size_check(Slot slot, const Type& wanted, std::string complaint) {
  emit({.opcode = Opcode::kCheckSizes, .a = slot, .b = static_cast<uint32_t>(plan_.checks.size())});
  plan_.checks.push_back({wanted, std::move(complaint)});
  use(Use::Kind::kRead, slot);
}

void Lowering::set_flag(const ir::Value* flag, bool value) {
  if (flag != nullptr) emit_copy(slot(flag), variables_.literal(value));
}

}  // namespace sluice
