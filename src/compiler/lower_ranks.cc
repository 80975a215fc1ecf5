// Links and collectives.
#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "compiler/declared_type.h"
#include "compiler/lowering.h"
#include "program/descs.h"
#include "program/literal.h"
#include "tensor/dtype.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

void check_can_cross_link(const Type& type) {
  if (type.kind() == Type::Kind::kChannel) fail("a channel handle cannot cross a link");
  if (type.kind() == Type::Kind::kResource) fail("a resource cannot cross a link");
  for (const Type& element : type.elements()) check_can_cross_link(element);
}

// Absent if it is known only at run time.
std::optional<int64_t> fixed_link_capacity(const proto::LinkOpen& desc) {
  if (desc.has_capacity_from()) return std::nullopt;
  if (link_capacity(desc) == 0) fail("{}", kUnbufferedLink);
  return link_capacity(desc);
}

void check_collective_fields(const proto::OpDesc& op) {
  const proto::Collective& desc = *collective_of(op);
  if (desc.name().empty()) fail("the collective has no name");
  if (!op.has_broadcast() && !desc.root().empty()) fail("only a broadcast has a root");
  if (!op.has_all_reduce() && desc.reduction() != proto::Collective::SUM) {
    fail("only an all_reduce has a reduction");
  }
  if (!proto::Collective::Reduction_IsValid(desc.reduction())) fail("there is no such reduction");
  if (op.has_barrier() != desc.values().empty()) {
    fail("{}", op.has_barrier() ? "a barrier takes no values" : "the collective has no values");
  }
  if (desc.out_size() != desc.values_size()) {
    fail("it has {}, but `out` names {}", counted(desc.values_size(), "value"), desc.out_size());
  }
}

}  // namespace

Slot Lowering::rank_operand(const std::string& text) {
  const Slot slot = integer(text);
  if (variables_[slot].initial.integer < 0) fail("the rank {} is negative", text);
  return slot;
}

uint32_t Lowering::number_link(const proto::LinkOpen& desc, const Type& type) {
  const std::optional<int64_t> capacity = fixed_link_capacity(desc);
  const auto number = static_cast<uint32_t>(plan_.link_names.size());
  LinkName& first =
      plan_.link_names.try_emplace(desc.name(), LinkName{number, type, capacity, site_})
          .first->second;
  if (first.type != type) {
    fail("the ends of link {} disagree: it is {} here, but {} at {}", quote(desc.name()),
         to_string(type), to_string(first.type), plan_.sites.where(first.site));
  }
  if (capacity && first.capacity && capacity != first.capacity) {
    fail("the ends of link {} disagree: its capacity is {} here, but {} at {}", quote(desc.name()),
         *capacity, *first.capacity, plan_.sites.where(first.site));
  }
  return first.number;
}

void Lowering::link_open(const proto::LinkOpen& desc) {
  const bool passed = attempt([&] {
    if (desc.name().empty()) fail("the link has no name");
    if (!desc.has_to() && !desc.has_from()) fail("the link has neither `to` nor `from`");
    proto::Type type_desc;
    *type_desc.mutable_channel()->mutable_elements() = desc.elements();
    const Type opened = declared_type(type_desc, *plan_.kernels);
    std::ranges::for_each(opened.elements(), check_can_cross_link);
    const LinkEnd end{.name = desc.name(),
                      .number = number_link(desc, opened),
                      .sends = desc.has_to(),
                      .peer = rank_operand(desc.has_to() ? desc.to() : desc.from()),
                      .capacity = desc.has_capacity_from()
                                      ? integer(desc.capacity_from())
                                      : variables_.literal(link_capacity(desc))};
    const Slot out = variables_.assign(desc.out(), opened);
    emit({Opcode::kLink, false, 0, out, static_cast<uint32_t>(plan_.links.size()),
          static_cast<int32_t>(plan_.channels.size())});
    plan_.links.push_back(end);
    plan_.channels.push_back(
        std::make_shared<const ChannelOrigin>(opened, desc.out(), plan_.sites.where(site_), site_));
    use(Use::Kind::kRead, end.peer);
    use(Use::Kind::kRead, end.capacity);
    use(Use::Kind::kWrite, out);
  });
  if (!passed) variables_.assign_after_error(desc.out());
}

void Lowering::collective(const proto::OpDesc& op) {
  check_collective_fields(op);
  const proto::Collective& desc = *collective_of(op);
  CollectiveCall call{.op = &op, .root = rank_operand(desc.root().empty() ? "0" : desc.root())};
  std::vector<Slot> values;
  Transfer results;
  for (int i = 0; i < desc.values_size(); ++i) {
    const std::string& text = desc.values(i);
    const std::optional<Type> assigned = variables_.type_of(desc.out(i));
    const bool follows_out = is_literal(text) && assigned && assigned->is_tensor();
    const Slot value =
        follows_out ? operand_as(text, assigned->dtype(), quote(desc.out(i))) : operand(text);
    const Type& given = type(value);
    if (!given.is_tensor() || (op.has_all_reduce() && !is_number(given.dtype()))) {
      fail("{} is {}, but a tensor{} is needed", quote(text), to_string(given),
           op.has_all_reduce() ? " of numbers" : "");
    }
    values.push_back(value);
    results.types.push_back(op.has_all_gather() ? gathered_type(given) : given);
  }
  // As for a receive, they arrive in a row of empty temporaries.
  for (const Type& result : results.types) results.slots.push_back(variables_.temporary(result));
  call.first_result = results.slots.empty() ? kScratchSlot : results.slots[0];
  const Type reply = Type::channel(results.types);
  call.reply = std::make_shared<const ChannelOrigin>(reply, desc.name(), plan_.sites.where(site_));

  const Slot awaited = variables_.temporary(reply);
  emit({Opcode::kCollective, false, 0, awaited, static_cast<uint32_t>(plan_.collectives.size())});
  use(Use::Kind::kRead, call.root);
  for (const Slot value : values) call.values.push_back(argument(value, {}));
  use(Use::Kind::kWrite, awaited);
  plan_.collectives.push_back(std::move(call));
  accept(results, desc.out());
}

}  // namespace sluice
