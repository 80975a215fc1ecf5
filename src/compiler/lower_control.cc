// Blocks, scopes, branches, loops and jumps.
#include "base/fail.h"
#include "base/text.h"
#include "compiler/lowering.h"

namespace sluice {

void Lowering::start_block(Opcode opcode, const std::string& name, const Names& args,
                           const Names* out) {
  const auto found = plan_.block_index.find(name);
  if (found == plan_.block_index.end()) {
    fail("unknown block {}{}", quote(name), suggest(name, plan_.blocks, &BlockPlan::name));
  }
  const BlockPlan& callee = plan_.blocks[found->second];
  if (std::ssize(callee.params) != args.size()) {
    fail("block {} has {}, but is given {}", quote(name),
         counted(std::ssize(callee.params), "param"), counted(args.size(), "argument"));
  }
  if (out != nullptr && std::ssize(callee.results) != out->size()) {
    fail("block {} has {}, but `out` names {}", quote(name),
         counted(std::ssize(callee.results), "result"), out->size());
  }
  std::vector<Slot> slots;
  for (int i = 0; i < args.size(); ++i) {
    const Declared& param = callee.params[i];
    const std::string place = fmt::format("param {} of block {}", quote(param.name), quote(name));
    slots.push_back(operand_as(args[i], param.type, place));
    check_sizes_later(slots.back(), param.type, place);
  }

  BlockCall call{index_, found->second, static_cast<uint32_t>(plan_.fields.size()), {}, site_};
  emit({.opcode = opcode, .b = static_cast<uint32_t>(plan_.calls.size())});
  for (const Slot slot : slots) pass(slot);
  move_resources(slots);
  for (int i = 0; out != nullptr && i < out->size(); ++i) {
    call.out.push_back(variables_.assign(out->Get(i), callee.results[i].type));
    use(Use::Kind::kWrite, call.out.back());
  }
  plan_.calls.push_back(std::move(call));
}

void Lowering::scope(const proto::Scope& desc) {
  emit({Opcode::kScopeEnter, desc.cancel()});
  scopes_.push_back(desc.cancel());
  ops(desc.ops(), "ops");
  scopes_.pop_back();
  emit({Opcode::kScopeLeave, desc.cancel()});
}

void Lowering::if_else(const proto::IfElse& desc) {
  Slot cond = kScratchSlot;
  attempt([&] { cond = condition(desc.cond()); });
  const Label otherwise = new_label();
  const Label end = new_label();
  emit_branch({.opcode = Opcode::kJumpUnless, .a = cond}, otherwise);
  use(Use::Kind::kRead, cond);
  variables_.branches(2, [&](int branch) {
    if (branch == 0) {
      ops(desc.then_ops(), "then_ops");
      emit_jump(end);
    } else {
      place(otherwise);
      ops(desc.else_ops(), "else_ops");
    }
  });
  place(end);
}

// The test stands after the body, so that a turn costs one instruction.
void Lowering::loop(const Ops& body, const std::function<void()>& begin_turn,
                    const std::function<void(Label)>& test) {
  const Label turn = new_label();
  const Loop labels{new_label(), new_label(), scopes_.size()};
  emit_jump(labels.next_turn);
  place(turn);
  loops_.push_back(labels);
  variables_.loop(*plan_.sites[site_].op, [&] {
    begin_turn();
    ops(body, "ops");
  });
  loops_.pop_back();
  place(labels.next_turn);
  test(turn);
  place(labels.end);
}

void Lowering::while_loop(const proto::WhileLoop& desc) {
  const bool endless = desc.cond().empty();
  Slot cond = kScratchSlot;
  if (!endless) attempt([&] { cond = condition(desc.cond()); });
  loop(
      desc.ops(), [] {},
      [&](Label turn) {
        emit_branch({.opcode = endless ? Opcode::kTurn : Opcode::kTurnIf, .a = cond}, turn);
        flow_.steps.back().falls_through = !endless;
        use(Use::Kind::kRead, cond);
      });
}

void Lowering::for_loop(const proto::ForLoop& desc) {
  const Slot turns = variables_.loop_state(DType::kInt64, site_, SavedSlot::Part::kTurns);
  const Slot count = variables_.loop_state(DType::kInt64, site_, SavedSlot::Part::kCount);
  Slot index = kScratchSlot;
  attempt([&] { emit_copy(count, integer(desc.count())); });
  if (!desc.index().empty()) {
    attempt([&] { index = variables_.assign(desc.index(), DType::kInt64); });
  }
  emit_copy(turns, variables_.literal(int64_t{0}));
  loop(
      desc.ops(), [&] { use(Use::Kind::kWrite, index); },
      [&](Label turn) {
        emit_branch({.opcode = Opcode::kTurnCount, .a = turns, .b = index}, turn);
      });
}

void Lowering::for_each(const proto::ForEach& desc) {
  Transfer transfer{.slots = {kScratchSlot}};
  bool typed = false;
  attempt_assigning(desc.out(), desc.index(), [&] {
    transfer = incoming(desc.channel(), desc.out());
    // The body may assign the variable, but the loop keeps to the channel that it began with.
    const Slot given = transfer.channel;
    transfer.channel = variables_.loop_state(Type(type(given)), site_, SavedSlot::Part::kChannel);
    emit_copy(transfer.channel, given);
    typed = true;
  });
  const bool counts = !desc.index().empty();
  const Slot turns =
      counts ? variables_.loop_state(DType::kInt64, site_, SavedSlot::Part::kTurns) : kScratchSlot;
  if (counts) emit_copy(turns, variables_.literal(int64_t{0}));
  const auto begin_turn = [&] {
    if (!typed) return;
    attempt_assigning(desc.out(), desc.index(), [&] {
      accept(transfer, desc.out());
      if (!counts) return;
      emit_copy(variables_.assign(desc.index(), DType::kInt64), turns);
      const auto one = static_cast<int32_t>(variables_.literal(int64_t{1}));
      emit({.opcode = Opcode::kAdd, .a = turns, .b = turns, .c = one});
    });
  };
  loop(desc.ops(), begin_turn, [&](Label turn) {
    emit_branch({.opcode = Opcode::kTurnRecv, .a = transfer.channel, .b = transfer.slots[0]}, turn);
    use(Use::Kind::kRead, transfer.channel);
  });
}

void Lowering::jump(proto::Jump kind) {
  if (kind != proto::BREAK && kind != proto::CONTINUE && kind != proto::RETURN) {
    fail("a jump must be BREAK, CONTINUE or RETURN");
  }
  if (kind != proto::RETURN && loops_.empty()) {
    fail("{} is not inside a loop", proto::Jump_Name(kind));
  }
  const size_t kept = kind == proto::RETURN ? 0 : loops_.back().scopes;
  for (size_t open = scopes_.size(); open > kept; --open) {
    emit({Opcode::kScopeLeave, scopes_[open - 1]});
  }
  emit_jump(kind == proto::RETURN  ? end_
            : kind == proto::BREAK ? loops_.back().end
                                   : loops_.back().next_turn);
}

}  // namespace sluice
