#include <set>

#include "base/fail.h"
#include "base/limits.h"
#include "base/text.h"
#include "compiler/lowering.h"
#include "program/descs.h"
#include "program/literal.h"
#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice {

void lower_block(uint32_t index, Plan& plan, Diagnostics& diagnostics,
                 std::span<HeldObjects* const> asked) {
  const size_t errors = diagnostics.count();
  const size_t calls = plan.calls.size();
  const size_t constants = plan.constants.size();
  Variables::Hindsight hindsight;
  std::optional<Lowering> lowering;
  do {
    diagnostics.forget_after(errors);
    plan.calls.resize(calls);
    plan.constants.resize(constants);
    lowering.emplace(index, plan, diagnostics, hindsight).walk(hindsight.lists);
  } while (std::exchange(hindsight.grew, false));
  if (diagnostics.count() > errors) return;

  const Variables& variables = lowering->variables();
  analyze_liveness(lowering->flow(), variables, plan, diagnostics, asked);
  BlockPlan& block = plan.blocks[index];
  block.entry = plan.code.size();
  assemble(lowering->flow(), plan);
  for (Slot slot = 0; slot < variables.all().size(); ++slot) {
    const Variables::Variable& variable = variables[slot];
    block.frame.push_back(variable.initial);
    if (variable.type && (!variable.name.empty() || variable.part != SavedSlot::Part::kVariable)) {
      block.saved.push_back({variable.name, variable.part, variable.loop, slot, *variable.type});
    }
    if (variables.is_object(slot)) block.object_slots.push_back(slot);
  }
}

void Lowering::walk(const std::map<std::string, Type>& lists) {
  BlockPlan& block = plan_.blocks[index_];
  emit({Opcode::kMark});
  for (Declared& param : block.params) {
    site_ = param.site;
    attempt([&] {
      param.slot = variables_.assign(param.name, param.type);
      use(Use::Kind::kWrite, param.slot);
    });
  }
  for (Declared& result : block.results) {
    site_ = result.site;
    result.slot = kScratchSlot;
    attempt([&] { result.slot = variables_.declare(result.name, result.type); });
  }
  for (const auto& [name, list] : lists) variables_.declare(name, list);
  site_ = block.site;
  ops(plan_.sites.source().desc.blocks(static_cast<int>(index_)).ops(), "ops");
  finish();
}

void Lowering::finish() {
  const BlockPlan& block = plan_.blocks[index_];
  place(end_);
  for (const Declared& result : block.results) {
    if (result.slot == kScratchSlot) continue;
    site_ = result.site;
    attempt([&] {
      operand_as(result.name, result.type, "the result");
      check_sizes_later(result.slot, result.type, "the result");
    });
  }
  site_ = block.site;
  emit({Opcode::kReturn, false, 0, 0, index_});
  flow_.steps.back().falls_through = false;
  for (const Declared& result : block.results) {
    site_ = result.site;
    use(Use::Kind::kRead, result.slot);
  }
}

void Lowering::ops(const Ops& list, const char* field) {
  const SiteId parent = site_;
  for (int i = 0; i < list.size(); ++i) {
    site_ = plan_.sites.add_op(parent, field, i, list[i]);
    // A block's own ops are at depth 0, so 16 compound ops may stand one inside the other.
    if (depth_ > limits::kOpNesting) {
      diagnostics_.error(site_, fmt::format("ops nest more than {} deep", limits::kOpNesting));
      break;
    }
    ++depth_;
    op(list[i]);
    --depth_;
  }
  site_ = parent;
}

void Lowering::op(const proto::OpDesc& desc) {
  using Op = proto::OpDesc;
  switch (desc.op_case()) {
    case Op::kConstant:
      return constant(desc.constant());
    case Op::kKernel:
      return attempt_assigning(desc.kernel().out(), desc.kernel().ok(),
                               [&] { kernel(desc.kernel()); });
    case Op::kChannelCreate:
      return channel_create(desc.channel_create());
    case Op::kChannelSend:
      return attempt_assigning({}, desc.channel_send().ok(),
                               [&] { channel_send(desc.channel_send()); });
    case Op::kChannelRecv:
      return attempt_assigning(desc.channel_recv().out(), desc.channel_recv().ok(),
                               [&] { channel_recv(desc.channel_recv()); });
    case Op::kChannelClose:
      return attempt_assigning({}, desc.channel_close().ok(),
                               [&] { channel_close(desc.channel_close()); });
    case Op::kSelect:
      return select(desc.select());
    case Op::kGo:
      attempt([&] { start_block(Opcode::kGo, desc.go().block(), desc.go().args(), nullptr); });
      return;
    case Op::kScope:
      return scope(desc.scope());
    case Op::kCall:
      return attempt_assigning(desc.call().out(), "", [&] {
        start_block(Opcode::kCall, desc.call().block(), desc.call().args(), &desc.call().out());
      });
    case Op::kIfElse:
      return if_else(desc.if_else());
    case Op::kWhileLoop:
      return while_loop(desc.while_loop());
    case Op::kForLoop:
      return for_loop(desc.for_loop());
    case Op::kForEach:
      return for_each(desc.for_each());
    case Op::kJump:
      attempt([&] { jump(desc.jump()); });
      return;
    case Op::kSleep:
      attempt([&] {
        const Slot delay = milliseconds(desc.sleep().ms());
        emit({.opcode = Opcode::kSleep, .a = delay});
        use(Use::Kind::kRead, delay);
      });
      return;
    case Op::kPrint:
      attempt([&] { print(desc.print()); });
      return;
    case Op::kFail:
      emit({Opcode::kFail});
      flow_.steps.back().falls_through = false;
      return;
    case Op::kLinkOpen:
      return link_open(desc.link_open());
    case Op::kAllReduce:
    case Op::kBroadcast:
    case Op::kAllGather:
    case Op::kBarrier:
      return attempt_assigning(collective_of(desc)->out(), "", [&] { collective(desc); });
    case Op::OP_NOT_SET:
      break;
  }
  diagnostics_.error(site_, "the op is empty");
}

bool Lowering::attempt(const std::function<void()>& check) {
  try {
    check();
    return true;
  } catch (const FollowsFromError&) {
    return false;
  } catch (const Error& error) {
    diagnostics_.error(site_, error.what());
    return false;
  }
}

void Lowering::attempt_assigning(const Names& out, const std::string& ok,
                                 const std::function<void()>& check) {
  const bool passed = attempt([&] {
    std::set<std::string_view> names;
    for (const std::string& name : out) {
      if (!names.insert(name).second || (name == ok && !ok.empty())) {
        fail("the op assigns {} twice", quote(name));
      }
    }
    check();
  });
  if (passed) return;
  for (const std::string& name : out) variables_.assign_after_error(name);
  variables_.assign_after_error(ok);
}

void Lowering::emit(const Instruction& instruction) {
  flow_.steps.push_back({.instruction = instruction, .site = site_});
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
  emit({Opcode::kCast, is_float(type(from).dtype()), 0, to, from, static_cast<int32_t>(dtype)});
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
  flow_.label_steps[label] = flow_.steps.size();
  emit({Opcode::kMark});
}

void Lowering::use(Use::Kind kind, Slot slot) {
  // A scalar temporary or literal is right by construction, and holds nothing to drop.
  if (variables_[slot].name.empty() && !variables_.is_object(slot)) return;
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
  std::set<Slot> moved;
  for (const Slot slot : slots) {
    if (type(slot).kind() != Type::Kind::kResource) continue;
    if (!moved.insert(slot).second) {
      fail("{} is given twice, but a resource has one owner", quote(variables_[slot].name));
    }
    use(Use::Kind::kMoved, slot);
  }
}

Slot Lowering::operand(const std::string& text) {
  return is_literal(text) ? variables_.literal(parse_literal(text, natural_dtype(text)))
                          : variables_.find(text);
}

Slot Lowering::operand_as(const std::string& text, const Type& wanted, const std::string& place) {
  if (is_literal(text) && wanted.is_scalar()) {
    try {
      return variables_.literal(parse_literal(text, wanted.dtype()));
    } catch (const Error& error) {
      fail("{}, for {}", error.what(), place);
    }
  }
  const Slot slot = operand(text);
  variables_.settle(slot, wanted);
  if (!compatible(type(slot), wanted)) {
    fail("{} is {}, but {} must be {}", quote(text), to_string(type(slot)), place,
         to_string(wanted));
  }
  return slot;
}

Slot Lowering::scalar_operand(const std::string& text, DType literal, bool (*accepts)(DType),
                              std::string_view wanted) {
  if (is_literal(text)) return variables_.literal(parse_literal(text, literal));
  const Slot slot = variables_.find(text);
  if (!type(slot).is_scalar() || !accepts(type(slot).dtype())) {
    fail("{} is {}, but {} is needed", quote(text), to_string(type(slot)), wanted);
  }
  return slot;
}

Slot Lowering::condition(const std::string& text) {
  return scalar_operand(
      text, DType::kBool, [](DType dtype) { return dtype == DType::kBool; }, "a BOOL scalar");
}

Slot Lowering::integer(const std::string& text) {
  return scalar_operand(text, DType::kInt64, is_integer, "an integer scalar");
}

Slot Lowering::milliseconds(const std::string& text) {
  const Slot given = scalar_operand(text, DType::kFloat64, is_number, "a numeric scalar");
  if (is_float(type(given).dtype())) return given;
  const Slot real = variables_.temporary(DType::kFloat64);
  emit_cast(real, given, DType::kFloat64);
  return real;
}

void Lowering::check_sizes_later(Slot slot, const Type& wanted, const std::string& place) {
  if (!has_fixed_size(wanted)) return;
  // Looking at every item would make passing a list on take time in its length.
  if (wanted.kind() == Type::Kind::kList && widen(type(slot), wanted) == wanted) return;
  emit({.opcode = Opcode::kCheckSizes, .a = slot, .b = static_cast<uint32_t>(plan_.checks.size())});
  plan_.checks.push_back({wanted, quote(variables_[slot].name) + " does not fit " + place});
  use(Use::Kind::kRead, slot);
}

void Lowering::set_flag(const std::string& name, bool value) {
  if (!name.empty()) emit_copy(variables_.assign(name, DType::kBool), variables_.literal(value));
}

}  // namespace sluice
