// Links and collectives.
#include <utility>

#include "compiler/lowering.h"

namespace sluice {

void Lowering::link_open(const ir::Op& op) {
  const bool sends = !op.in[0]->is_absent();
  const LinkEnd end{.name = op.text,
                    .number = plan_.link_names.at(op.text).number,
                    .sends = sends,
                    .peer = slot(op.in[sends ? 0 : 1]),
                    .capacity = slot_or(op.in[2], fixed_capacity(op))};
  emit({.opcode = Opcode::kLink,
        .a = slot(op.out[0]),
        .b = static_cast<uint32_t>(plan_.links.size()),
        .c = add_channel_origin(op.out[0])});
  plan_.links.push_back(end);
  use(Use::Kind::kRead, end.peer);
  use(Use::Kind::kRead, end.capacity);
  use(Use::Kind::kWrite, slot(op.out[0]));
}

void Lowering::collective(const ir::Op& op) {
  CollectiveCall call{.op = plan_.sites[site_].op, .root = slot_or(op.in[0], 0)};
  // As for a receive, the results arrive in a row of empty temporaries.
  Transfer results;
  std::vector<Type> types;
  for (const ir::Value* out : op.out) {
    results.slots.push_back(variables_.temporary(types.emplace_back(out->type)));
  }
  call.first_result = results.slots.empty() ? kScratchSlot : results.slots[0];
  const Type reply = Type::channel(types);
  call.reply = std::make_shared<const ChannelOrigin>(reply, op.text, plan_.sites.where(site_));

  const Slot awaited = variables_.temporary(reply);
  emit({.opcode = Opcode::kCollective,
        .a = awaited,
        .b = static_cast<uint32_t>(plan_.collectives.size())});
  use(Use::Kind::kRead, call.root);
  for (const ir::Value* value : std::span(op.in).subspan(1)) call.values.push_back(argument(value));
  use(Use::Kind::kWrite, awaited);
  plan_.collectives.push_back(std::move(call));
  accept(results, op);
}

}  // namespace sluice
