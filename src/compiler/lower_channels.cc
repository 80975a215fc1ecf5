// Channel ops and select.
#include <algorithm>
#include <utility>

#include "compiler/lowering.h"
#include "ir/places.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

// Without `ok`, a receive from a closed channel fails only if it would have to make up values.
bool survives_close(const ir::Op& op) {
  return op.ok != nullptr || (op.kind == ir::Kind::kRecv && op.out.empty());
}

}  // namespace

ChannelOrigin::ChannelOrigin(Type type, std::string name, std::string where,
                             std::optional<SiteId> site)
    : type(std::move(type)), name(std::move(name)), where(std::move(where)), site(site) {
  const std::vector<Type>& elements = this->type.elements();
  width = std::max<size_t>(elements.size(), 1);
  for (uint32_t i = 0; i < elements.size(); ++i) {
    if (SlotType(elements[i]).is_object) object_words.push_back(i);
    carries_channels |= holds_channels(elements[i]);
  }
}

std::shared_ptr<const ChannelOrigin> FunctionPlan::origin_of(const Type& type) const {
  const std::lock_guard lock(mutex_);
  const auto known = std::ranges::find(origins_, type, &ChannelOrigin::type);
  if (known != origins_.end()) return *known;
  const ChannelOrigin& any = *origins_[0];
  return origins_.emplace_back(
      std::make_shared<const ChannelOrigin>(type, any.name, any.where, any.site));
}

Lowering::Transfer Lowering::outgoing(const ir::Op& op) {
  Transfer transfer{.channel = slot(op.in[0])};
  const std::vector<Type>& types = message_types(op);
  // A disabled case may hold a placeholder of any size.
  const Label checked = op.when == nullptr ? kNoLabel : new_label();
  if (checked != kNoLabel)
    emit_branch({.opcode = Opcode::kJumpUnless, .a = slot(op.when)}, checked);
  for (size_t i = 0; i < types.size(); ++i) {
    transfer.slots.push_back(slot(op.in[i + 1]));
    check_sizes(op.in[i + 1], types[i], [&] { return ir::element_place(op, i); });
  }
  if (checked != kNoLabel) place(checked);
  return transfer;
}

Lowering::Transfer Lowering::incoming(const ir::Op& op) {
  Transfer transfer{.channel = slot(op.in[0])};
  const std::vector<Type>& types = message_types(op);
  // A lone scalar arrives in its variable. Anything else arrives in a row of empty temporaries,
  // since the sender writes it, and must not have to release what a variable held.
  if (types.size() == 1 && !SlotType(types[0]).is_object) {
    transfer.slots = {op.out.empty() ? kScratchSlot : slot(op.out[0])};
    return transfer;
  }
  for (const Type& element : types) transfer.slots.push_back(variables_.temporary(element));
  if (transfer.slots.empty()) transfer.slots = {kScratchSlot};
  return transfer;
}

uint32_t Lowering::offer(const Transfer& transfer, Label edge) {
  const auto first = static_cast<uint32_t>(plan_.fields.size());
  if (transfer.slots.empty()) pass(kScratchSlot);
  for (const Slot sent : transfer.slots) {
    pass(sent, edge);
    // A select still waits on its other channels when the message leaves, and must keep them alive.
    if (edge != kNoLabel && holds_channels(type(sent))) {
      flow_.uses.back().kind = Use::Kind::kRead;
      flow_.uses.back().edge = kNoLabel;
    }
  }
  return first;
}

void Lowering::after_send(const Transfer& transfer, const ir::Op& op, Label closed) {
  const auto conclude = [&](bool was_sent) {
    emit({Opcode::kMark});
    move_resources(transfer.slots);
    for (const Slot sent : transfer.slots) {
      const bool moves = type(sent).is_tensor() || type(sent).kind() == Type::Kind::kList;
      if (moves && !op.flag) use(Use::Kind::kMoved, sent);
    }
    set_flag(op.ok, was_sent);
  };
  conclude(true);
  if (closed == kNoLabel) return;
  const Label end = new_label();
  emit_jump(end);
  place(closed);
  conclude(false);
  place(end);
}

void Lowering::accept(const Transfer& transfer, const ir::Op& op) {
  emit({Opcode::kMark});
  for (const Slot received : transfer.slots) use(Use::Kind::kWrite, received);
  for (size_t i = 0; i < op.out.size(); ++i) {
    if (slot(op.out[i]) != transfer.slots[i]) emit_copy(slot(op.out[i]), transfer.slots[i]);
  }
}

void Lowering::after_recv(const Transfer& transfer, const ir::Op& op, Label closed) {
  accept(transfer, op);
  set_flag(op.ok, true);
  if (closed == kNoLabel) return;
  const Label end = new_label();
  emit_jump(end);
  place(closed);
  for (size_t i = 0; i < op.out.size(); ++i) {
    const Slot zero = transfer.slots[i];
    emit({.opcode = Opcode::kZero, .a = zero, .b = static_cast<uint32_t>(plan_.types.size())});
    plan_.types.push_back(message_types(op)[i]);
    use(Use::Kind::kWrite, zero);
    if (slot(op.out[i]) != zero) emit_copy(slot(op.out[i]), zero);
  }
  set_flag(op.ok, false);
  place(end);
}

int32_t Lowering::add_channel_origin(const ir::Value* channel) {
  plan_.channels.push_back(std::make_shared<const ChannelOrigin>(channel->type, channel->text(),
                                                                 plan_.sites.where(site_), site_));
  return static_cast<int32_t>(plan_.channels.size() - 1);
}

void Lowering::channel_create(const ir::Op& op) {
  const Slot capacity = slot_or(op.in[0], fixed_capacity(op));
  emit({.opcode = Opcode::kCreate,
        .a = slot(op.out[0]),
        .b = capacity,
        .c = add_channel_origin(op.out[0])});
  use(Use::Kind::kRead, capacity);
  use(Use::Kind::kWrite, slot(op.out[0]));
}

void Lowering::ticker(const ir::Op& op) {
  const Slot period = milliseconds(op.in[0]);
  emit({.opcode = Opcode::kTicker,
        .a = slot(op.out[0]),
        .b = period,
        .c = add_channel_origin(op.out[0])});
  use(Use::Kind::kRead, period);
  use(Use::Kind::kWrite, slot(op.out[0]));
}

void Lowering::channel_send(const ir::Op& op) {
  const Transfer transfer = outgoing(op);
  const Label closed = survives_close(op) ? new_label() : kNoLabel;
  const Slot lone = transfer.slots.empty() ? kScratchSlot : transfer.slots[0];
  if (transfer.slots.size() <= 1 && !variables_.is_object(lone)) {
    emit_branch({.opcode = Opcode::kSendWord, .a = transfer.channel, .b = lone}, closed);
    use(Use::Kind::kRead, lone);
  } else {
    // What was to be moved but met a closed channel is dropped on that edge.
    emit_branch(
        {.opcode = Opcode::kSend, .flag = transfer.slots.size() == 1, .a = transfer.channel},
        closed);
    flow_.steps.back().instruction.b = offer(transfer, kNoLabel);
  }
  use(Use::Kind::kRead, transfer.channel);
  after_send(transfer, op, closed);
}

void Lowering::channel_recv(const ir::Op& op) {
  const Transfer transfer = incoming(op);
  const Label closed = survives_close(op) ? new_label() : kNoLabel;
  emit_branch({.opcode = Opcode::kRecv, .a = transfer.channel, .b = transfer.slots[0]}, closed);
  use(Use::Kind::kRead, transfer.channel);
  after_recv(transfer, op, closed);
}

void Lowering::channel_close(const ir::Op& op) {
  const Slot closed = slot(op.in[0]);
  const Slot ok = op.ok != nullptr ? slot(op.ok) : kScratchSlot;
  emit({.opcode = Opcode::kClose, .flag = op.ok != nullptr, .a = closed, .b = ok});
  use(Use::Kind::kRead, closed);
  use(Use::Kind::kWrite, ok);
}

SelectPlan::Case Lowering::select_case(const ir::Op& action, Transfer& transfer) {
  using Action = SelectPlan::Action;
  SelectPlan::Case result{.action = Action::kDefault,
                          .when = action.when ? slot(action.when) : variables_.literal(true),
                          .operand = kScratchSlot,
                          .on_done = new_label(),
                          .on_closed = survives_close(action) ? new_label() : kNoLabel,
                          .site = site_,
                          .over_list = action.over_list};
  if (action.index != nullptr) result.index = variables_.temporary(DType::kInt64);
  if (action.kind == ir::Kind::kSend) {
    result.action = Action::kSend;
    transfer = outgoing(action);
    result.operand = transfer.channel;
  } else if (action.kind == ir::Kind::kRecv) {
    result.action = Action::kRecv;
    transfer = incoming(action);
    result.operand = transfer.channel;
    result.message = transfer.slots[0];
  } else if (action.kind == ir::Kind::kSleep) {
    result.action = Action::kTimeout;
    result.operand = milliseconds(action.in[0]);
  }
  return result;
}

void Lowering::select(const ir::Op& op) {
  const size_t count = op.regions.size();
  const auto action = [&](size_t i) -> const ir::Op& { return op.regions[i].ops.front(); };
  SelectPlan select{.prioritized = op.flag};
  std::vector<Transfer> transfers(count);
  for (size_t i = 0; i < count; ++i) {
    site_ = action(i).site;
    select.cases.push_back(select_case(action(i), transfers[i]));
    select.has_list |= action(i).over_list;
  }

  site_ = op.site;
  emit({.opcode = Opcode::kSelect, .b = static_cast<uint32_t>(plan_.selects.size())});
  flow_.steps.back().falls_through = false;
  for (size_t i = 0; i < count; ++i) {
    SelectPlan::Case& lowered = select.cases[i];
    site_ = lowered.site;
    for (const Label target : {lowered.on_done, lowered.on_closed}) {
      if (target != kNoLabel) flow_.steps.back().targets.push_back(target);
    }
    use(Use::Kind::kRead, lowered.when);
    use(Use::Kind::kRead, lowered.operand);
    if (action(i).kind == ir::Kind::kSend) lowered.message = offer(transfers[i], lowered.on_done);
  }
  plan_.selects.push_back(select);
  uint32_t& widest = plan_.blocks[index_].select_cases;
  widest = std::max<uint32_t>(widest, count);

  const Label end = new_label();
  for (size_t i = 0; i < count; ++i) {
    const SelectPlan::Case& lowered = select.cases[i];
    site_ = lowered.site;
    place(lowered.on_done);
    if (action(i).kind == ir::Kind::kRecv) after_recv(transfers[i], action(i), lowered.on_closed);
    if (action(i).kind == ir::Kind::kSend) after_send(transfers[i], action(i), lowered.on_closed);
    if (action(i).index != nullptr) emit_copy(slot(action(i).index), lowered.index);
    ops(op.regions[i].ops, 1);
    emit_jump(end);
  }
  site_ = op.site;
  place(end);
}

}  // namespace sluice
