// Blocks, scopes, branches, loops and jumps.
#include <utility>

#include "compiler/lowering.h"
#include "ir/places.h"
#include "kernels/registry.h"

namespace sluice {

void Lowering::start_block(const ir::Op& op) {
  const uint32_t index = plan_.block_index.at(op.text);
  const BlockPlan& callee = plan_.blocks[index];
  std::vector<Slot> slots;
  for (size_t i = 0; i < op.in.size(); ++i) {
    const Declared& param = callee.params[i];
    slots.push_back(slot(op.in[i]));
    check_sizes(op.in[i], param.type, [&] { return ir::param_place(op.text, param.name); });
  }
  BlockCall call{index_, index, static_cast<uint32_t>(plan_.fields.size()), {}, site_};
  emit({.opcode = op.kind == ir::Kind::kGo ? Opcode::kGo : Opcode::kCall,
        .b = static_cast<uint32_t>(plan_.calls.size())});
  for (const Slot given : slots) pass(given);
  move_resources(slots);
  for (const ir::Value* out : op.out) use(Use::Kind::kWrite, call.out.emplace_back(slot(out)));
  plan_.calls.push_back(std::move(call));
}

void Lowering::function(const ir::Op& op) {
  emit({.opcode = Opcode::kFunction, .b = static_cast<uint32_t>(plan_.functions.size())});
  plan_.channels.push_back(std::make_shared<const ChannelOrigin>(
      Type::channel({}), op.text + ".channel", plan_.sites.where(site_), site_));
  plan_.functions.emplace_back(*plan_.kernels->find_block(op.text), plan_.channels.back());
  for (const ir::Value* param : op.in) use(Use::Kind::kRead, slot(param));
  for (const ir::Value* result : op.out) use(Use::Kind::kWrite, slot(result));
}

void Lowering::scope(const ir::Op& op) {
  const Label failed = contains_failures(op) ? new_label() : kNoLabel;
  emit_branch({.opcode = Opcode::kScopeEnter, .flag = op.flag, .b = op.out.empty() ? 0U : 1U},
              failed);
  scopes_.push_back({&op, on_failure_});
  if (failed != kNoLabel) on_failure_ = failed;
  ops(op.regions[0].ops);
  leave_scope(scopes_.back());
  scopes_.pop_back();
  if (failed == kNoLabel) return;

  const Label end = new_label();
  emit_jump(end);
  place(failed);
  const Slot cause = op.out.empty() ? kScratchSlot : variables_.temporary(DType::kString);
  emit({.opcode = Opcode::kCaught, .flag = !op.out.empty(), .a = cause});
  use(Use::Kind::kWrite, cause);
  if (!op.out.empty()) emit_copy(slot(op.out[0]), cause);
  set_flag(op.ok, false);
  place(end);
}

void Lowering::leave_scope(const OpenScope& scope) {
  emit({Opcode::kScopeLeave, scope.op->flag});
  on_failure_ = scope.on_failure_outside;
  set_flag(scope.op->ok, true);
  if (scope.op->out.empty()) return;
  const Slot no_error = variables_.temporary(DType::kString);
  emit_constant(no_error, Tensor(""));
  emit_copy(slot(scope.op->out[0]), no_error);
}

void Lowering::if_else(const ir::Op& op) {
  const Slot cond = slot(op.in[0]);
  const Label otherwise = new_label();
  const Label end = new_label();
  emit_branch({.opcode = Opcode::kJumpUnless, .a = cond}, otherwise);
  use(Use::Kind::kRead, cond);
  ops(op.regions[0].ops);
  emit_jump(end);
  place(otherwise);
  ops(op.regions[1].ops);
  place(end);
}

// The test follows the body, so that an iteration costs one extra instruction.
void Lowering::loop(const ir::Op& op, const std::function<void()>& begin_turn,
                    const std::function<void(Label)>& test) {
  const Label turn = new_label();
  const Loop labels{new_label(), new_label(), scopes_.size()};
  emit_jump(labels.next_turn);
  place(turn);
  loops_.push_back(labels);
  begin_turn();
  ops(op.regions[0].ops);
  loops_.pop_back();
  place(labels.next_turn);
  test(turn);
  place(labels.end);
}

void Lowering::while_loop(const ir::Op& op) {
  const bool endless = op.in[0]->is_absent();
  const Slot cond = endless ? kScratchSlot : slot(op.in[0]);
  loop(
      op, [] {},
      [&](Label turn) {
        emit_branch({.opcode = endless ? Opcode::kTurn : Opcode::kTurnIf, .a = cond}, turn);
        flow_.steps.back().falls_through = !endless;
        use(Use::Kind::kRead, cond);
      });
}

void Lowering::for_loop(const ir::Op& op) {
  const Slot turns = variables_.loop_state(DType::kInt64, site_, SavedSlot::Part::kTurns);
  const Slot count = variables_.loop_state(DType::kInt64, site_, SavedSlot::Part::kCount);
  const Slot index = op.index != nullptr ? slot(op.index) : kScratchSlot;
  // The loop test writes the index before it jumps to the body's label.
  variables_.share_across_labels(index);
  emit_copy(count, slot(op.in[0]));
  emit_copy(turns, variables_.literal(int64_t{0}));
  loop(
      op, [&] { use(Use::Kind::kWrite, index); },
      [&](Label turn) {
        emit_branch({.opcode = Opcode::kTurnCount, .a = turns, .b = index}, turn);
      });
}

void Lowering::for_each(const ir::Op& op) {
  Transfer transfer = incoming(op);
  // The body may assign the variable, but the loop keeps to the channel that it began with.
  const Slot given = transfer.channel;
  transfer.channel = variables_.loop_state(op.in[0]->type, site_, SavedSlot::Part::kChannel);
  emit_copy(transfer.channel, given);
  // The loop test writes this slot before it jumps to the body's label.
  variables_.share_across_labels(transfer.slots[0]);
  const bool counts = op.index != nullptr;
  const Slot turns =
      counts ? variables_.loop_state(DType::kInt64, site_, SavedSlot::Part::kTurns) : kScratchSlot;
  if (counts) emit_copy(turns, variables_.literal(int64_t{0}));

  const auto begin_turn = [&] {
    accept(transfer, op);
    if (!counts) return;
    emit_copy(slot(op.index), turns);
    const auto one = static_cast<int32_t>(variables_.literal(int64_t{1}));
    emit({.opcode = Opcode::kAdd, .a = turns, .b = turns, .c = one});
  };
  loop(op, begin_turn, [&](Label turn) {
    emit_branch({.opcode = Opcode::kTurnRecv, .a = transfer.channel, .b = transfer.slots[0]}, turn);
    use(Use::Kind::kRead, transfer.channel);
  });
}

void Lowering::jump(ir::Kind kind) {
  const size_t kept = kind == ir::Kind::kReturn ? 0 : loops_.back().scopes;
  const Label on_failure = on_failure_;
  for (size_t open = scopes_.size(); open > kept; --open) leave_scope(scopes_[open - 1]);
  emit_jump(kind == ir::Kind::kReturn  ? end_
            : kind == ir::Kind::kBreak ? loops_.back().end
                                       : loops_.back().next_turn);
  on_failure_ = on_failure;
}

// The empty caches count as written here, so that they stay live until their loop ends.
void Lowering::forget(const ir::Op& op) {
  set_flag(op.out[0], false);
  for (const ir::Value* cache : std::span(op.out).subspan(1)) {
    variables_.mark_cache(slot(cache));
    use(Use::Kind::kWrite, slot(cache));
  }
}

void Lowering::once(const ir::Op& op) {
  const Label first_time = new_label();
  const Label end = new_label();
  emit_branch({.opcode = Opcode::kJumpUnless, .a = slot(op.in[0])}, first_time);
  use(Use::Kind::kRead, slot(op.in[0]));
  emit_jump(end);
  place(first_time);
  ops(op.regions[0].ops);
  set_flag(op.in[0], true);
  place(end);
}

}  // namespace sluice
