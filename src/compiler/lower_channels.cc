// Channel ops and select.
#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "compiler/declared_type.h"
#include "compiler/lowering.h"

namespace sluice {
namespace {

// Without `ok`, a receive from a closed channel fails only if it would have to make up values.
bool survives_close(const proto::ChannelRecv& desc) {
  return !desc.ok().empty() || desc.out().empty();
}

std::string element_place(const std::string& channel, size_t index, size_t count) {
  if (count == 1) return "a message on channel " + quote(channel);
  return fmt::format("value {} of a message on channel {}", index + 1, quote(channel));
}

}  // namespace

ChannelOrigin::ChannelOrigin(Type type, std::string name, std::string where,
                             std::optional<SiteId> site)
    : type(std::move(type)), name(std::move(name)), where(std::move(where)), site(site) {
  const std::vector<Type>& elements = this->type.elements();
  width = std::max<size_t>(elements.size(), 1);
  for (uint32_t i = 0; i < elements.size(); ++i) {
    if (SlotType(elements[i]).is_object) object_words.push_back(i);
    const bool is_list = elements[i].kind() == Type::Kind::kList;
    carries_channels |=
        (is_list ? elements[i].elements()[0] : elements[i]).kind() == Type::Kind::kChannel;
  }
}

Slot Lowering::channel(const std::string& name) {
  if (name.empty()) fail("the op names no channel");
  const Slot slot = operand(name);
  if (type(slot).kind() != Type::Kind::kChannel) {
    fail("{} is {}, not a channel", quote(name), to_string(type(slot)));
  }
  return slot;
}

Lowering::Transfer Lowering::outgoing(const std::string& name, const Names& values, bool is_copy,
                                      Slot when) {
  Transfer transfer{.channel = channel(name)};
  transfer.types = type(transfer.channel).elements();
  const size_t count = transfer.types.size();
  if (std::cmp_not_equal(count, values.size())) {
    fail("a message on channel {} has {}, not {}", quote(name),
         counted(std::ssize(transfer.types), "value"), values.size());
  }
  // A disabled case may hold a placeholder of any size.
  const Label checked = when == kScratchSlot ? kNoLabel : new_label();
  if (checked != kNoLabel) emit_branch({.opcode = Opcode::kJumpUnless, .a = when}, checked);
  for (size_t i = 0; i < count; ++i) {
    const std::string& text = values[static_cast<int>(i)];
    const std::string place = element_place(name, i, count);
    transfer.slots.push_back(operand_as(text, transfer.types[i], place));
    check_sizes_later(transfer.slots.back(), transfer.types[i], place);
    if (is_copy && transfer.types[i].kind() == Type::Kind::kResource) {
      fail("is_copy is set, but {} is a resource, which cannot be copied", quote(text));
    }
  }
  if (checked != kNoLabel) place(checked);
  return transfer;
}

Lowering::Transfer Lowering::incoming(const std::string& name, const Names& out) {
  Transfer transfer{.channel = channel(name)};
  transfer.types = type(transfer.channel).elements();
  if (!out.empty() && std::cmp_not_equal(out.size(), transfer.types.size())) {
    fail("a message on channel {} has {}, but `out` names {}", quote(name),
         counted(std::ssize(transfer.types), "value"), out.size());
  }
  // A lone scalar arrives in its variable. Anything else arrives in a row of empty temporaries,
  // since the sender writes it, and must not have to release what a variable held.
  if (transfer.types.size() == 1 && !SlotType(transfer.types[0]).is_object) {
    transfer.slots = {out.empty() ? kScratchSlot : variables_.declare(out[0], transfer.types[0])};
    return transfer;
  }
  for (const Type& element : transfer.types) {
    transfer.slots.push_back(variables_.temporary(element));
  }
  if (transfer.slots.empty()) transfer.slots = {kScratchSlot};
  return transfer;
}

uint32_t Lowering::offer(const Transfer& transfer, Label edge) {
  const auto first = static_cast<uint32_t>(plan_.fields.size());
  if (transfer.slots.empty()) pass(kScratchSlot);
  for (const Slot slot : transfer.slots) {
    pass(slot, edge);
    // A select still waits on its other channels when the message leaves, and must keep them alive.
    if (edge != kNoLabel && type(slot).kind() == Type::Kind::kChannel) {
      flow_.uses.back().kind = Use::Kind::kRead;
      flow_.uses.back().edge = kNoLabel;
    }
  }
  return first;
}

void Lowering::after_send(const Transfer& transfer, bool is_copy, const std::string& ok,
                          Label closed) {
  const auto conclude = [&](bool sent) {
    emit({Opcode::kMark});
    move_resources(transfer.slots);
    for (const Slot slot : transfer.slots) {
      const bool moves = type(slot).is_tensor() || type(slot).kind() == Type::Kind::kList;
      if (moves && !is_copy) use(Use::Kind::kMoved, slot);
    }
    set_flag(ok, sent);
  };
  conclude(true);
  if (closed == kNoLabel) return;
  const Label end = new_label();
  emit_jump(end);
  place(closed);
  conclude(false);
  place(end);
}

void Lowering::accept(const Transfer& transfer, const Names& out) {
  emit({Opcode::kMark});
  for (const Slot slot : transfer.slots) use(Use::Kind::kWrite, slot);
  for (int i = 0; i < out.size(); ++i) {
    const Slot slot = variables_.assign(out[i], transfer.types[i]);
    if (slot != transfer.slots[i]) emit_copy(slot, transfer.slots[i]);
  }
}

void Lowering::after_recv(const Transfer& transfer, const proto::ChannelRecv& desc, Label closed) {
  accept(transfer, desc.out());
  set_flag(desc.ok(), true);
  if (closed == kNoLabel) return;
  const Label end = new_label();
  emit_jump(end);
  place(closed);
  for (int i = 0; i < desc.out_size(); ++i) {
    const Slot slot = variables_.find(desc.out(i));
    emit({.opcode = Opcode::kZero, .a = slot, .b = static_cast<uint32_t>(plan_.types.size())});
    plan_.types.push_back(transfer.types[i]);
    use(Use::Kind::kWrite, slot);
  }
  set_flag(desc.ok(), false);
  place(end);
}

void Lowering::channel_create(const proto::ChannelCreate& desc) {
  const bool passed = attempt([&] {
    proto::Type type_desc;
    *type_desc.mutable_channel()->mutable_elements() = desc.elements();
    const Type created = declared_type(type_desc, *plan_.kernels);
    const Slot capacity = desc.has_capacity_from() ? integer(desc.capacity_from())
                                                   : variables_.literal(int64_t{desc.capacity()});
    const Slot out = variables_.assign(desc.out(), created);
    emit({Opcode::kCreate, false, 0, out, capacity, static_cast<int32_t>(plan_.channels.size())});
    plan_.channels.push_back(std::make_shared<const ChannelOrigin>(
        created, desc.out(), plan_.sites.where(site_), site_));
    use(Use::Kind::kRead, capacity);
    use(Use::Kind::kWrite, out);
  });
  if (!passed) variables_.assign_after_error(desc.out());
}

void Lowering::channel_send(const proto::ChannelSend& desc) {
  const Transfer transfer = outgoing(desc.channel(), desc.values(), desc.is_copy(), kScratchSlot);
  const Label closed = desc.ok().empty() ? kNoLabel : new_label();
  const Slot lone = transfer.slots.empty() ? kScratchSlot : transfer.slots[0];
  if (transfer.slots.size() <= 1 && !variables_.is_object(lone)) {
    emit_branch({.opcode = Opcode::kSendWord, .a = transfer.channel, .b = lone}, closed);
    use(Use::Kind::kRead, lone);
  } else {
    // What was to be moved but met a closed channel is dropped on that edge.
    emit_branch({.opcode = Opcode::kSend, .a = transfer.channel}, closed);
    flow_.steps.back().instruction.b = offer(transfer, kNoLabel);
  }
  use(Use::Kind::kRead, transfer.channel);
  after_send(transfer, desc.is_copy(), desc.ok(), closed);
}

void Lowering::channel_recv(const proto::ChannelRecv& desc) {
  const Transfer transfer = incoming(desc.channel(), desc.out());
  const Label closed = survives_close(desc) ? new_label() : kNoLabel;
  emit_branch({.opcode = Opcode::kRecv, .a = transfer.channel, .b = transfer.slots[0]}, closed);
  use(Use::Kind::kRead, transfer.channel);
  after_recv(transfer, desc, closed);
}

void Lowering::channel_close(const proto::ChannelClose& desc) {
  const Slot closed = channel(desc.channel());
  const bool has_ok = !desc.ok().empty();
  const Slot ok = has_ok ? variables_.assign(desc.ok(), DType::kBool) : kScratchSlot;
  emit({.opcode = Opcode::kClose, .flag = has_ok, .a = closed, .b = ok});
  use(Use::Kind::kRead, closed);
  use(Use::Kind::kWrite, ok);
}

SelectPlan::Case Lowering::select_case(const proto::SelectCase& desc, Transfer& transfer) {
  using Action = SelectPlan::Action;
  const bool guarded = !desc.when().empty();
  SelectPlan::Case result{.when = guarded ? condition(desc.when()) : variables_.literal(true),
                          .operand = kScratchSlot,
                          .on_done = new_label(),
                          .on_closed = kNoLabel,
                          .site = site_};
  if (desc.is_copy() && !desc.has_send()) fail("is_copy is set on a case that does not send");
  if (desc.has_send()) {
    result.action = Action::kSend;
    transfer = outgoing(desc.send().channel(), desc.send().values(), desc.is_copy(),
                        guarded ? result.when : kScratchSlot);
    result.operand = transfer.channel;
    if (!desc.send().ok().empty()) result.on_closed = new_label();
  } else if (desc.has_recv()) {
    result.action = Action::kRecv;
    transfer = incoming(desc.recv().channel(), desc.recv().out());
    result.operand = transfer.channel;
    result.message = transfer.slots[0];
    if (survives_close(desc.recv())) result.on_closed = new_label();
  } else if (desc.has_timeout()) {
    result.action = Action::kTimeout;
    result.operand = milliseconds(desc.timeout().ms());
  } else if (desc.has_default_()) {
    result.action = Action::kDefault;
  } else {
    fail("the case has none of send, recv, timeout and default");
  }
  return result;
}

void Lowering::select(const proto::Select& desc) {
  const SiteId select_site = site_;
  const int count = desc.cases_size();
  SelectPlan select{std::vector<SelectPlan::Case>(count), desc.prioritized()};
  std::vector<Transfer> transfers(count);
  bool has_default = false;
  for (int i = 0; i < count; ++i) {
    site_ = select.cases[i].site = plan_.sites.add(select_site, "cases", i, &desc.cases(i));
    attempt_assigning(desc.cases(i).recv().out(), desc.cases(i).recv().ok(), [&] {
      if (desc.cases(i).has_default_() && std::exchange(has_default, true)) {
        fail("a select may have only one default");
      }
      select.cases[i] = select_case(desc.cases(i), transfers[i]);
    });
  }

  site_ = select_site;
  emit({.opcode = Opcode::kSelect, .b = static_cast<uint32_t>(plan_.selects.size())});
  flow_.steps.back().falls_through = false;
  for (int i = 0; i < count; ++i) {
    SelectPlan::Case& lowered = select.cases[i];
    site_ = lowered.site;
    for (const Label target : {lowered.on_done, lowered.on_closed}) {
      if (target != kNoLabel) flow_.steps.back().targets.push_back(target);
    }
    if (lowered.on_done == kNoLabel) continue;
    use(Use::Kind::kRead, lowered.when);
    use(Use::Kind::kRead, lowered.operand);
    if (desc.cases(i).has_send()) lowered.message = offer(transfers[i], lowered.on_done);
  }
  plan_.selects.push_back(select);
  uint32_t& widest = plan_.blocks[index_].select_cases;
  widest = std::max<uint32_t>(widest, count);

  const Label end = new_label();
  variables_.branches(count, [&](int i) {
    const proto::SelectCase& given = desc.cases(i);
    const SelectPlan::Case& lowered = select.cases[i];
    site_ = lowered.site;
    if (lowered.on_done == kNoLabel) {
      variables_.assign_after_error(given.send().ok());
    } else {
      place(lowered.on_done);
      attempt_assigning(given.recv().out(), given.recv().ok(), [&] {
        if (given.has_recv()) after_recv(transfers[i], given.recv(), lowered.on_closed);
        if (given.has_send()) {
          after_send(transfers[i], given.is_copy(), given.send().ok(), lowered.on_closed);
        }
      });
    }
    ops(given.ops(), "ops");
    emit_jump(end);
  });
  site_ = select_site;
  place(end);
}

}  // namespace sluice
