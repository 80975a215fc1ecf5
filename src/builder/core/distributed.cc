// Ranks, links and collectives. Checks that the builder does not need for typing are left to the
// verifier.

#include "sluice/distributed.h"

#include "base/fail.h"
#include "base/text.h"
#include "builder/core/draft.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

Var open_link(Builder& b, bool sends, std::string_view name, const Operand& peer,
              const std::vector<Type>& elements, const Operand& capacity, Origin origin) {
  Draft& draft = Draft::of(b);
  ir::Op op{.kind = ir::Kind::kLinkOpen, .origin = draft.place(origin), .text = std::string(name)};
  ir::Value* size = draft.integer_input(capacity, "the capacity", origin);
  op.in = {draft.absent(), draft.absent()};
  op.in[sends ? 0 : 1] = draft.integer_input(peer, "the peer's rank", origin);
  op.attributes.emplace("capacity", 0);  // Absent would mean the default.
  draft.add_capacity(op, size);
  op.out = {draft.new_result(Type::channel(elements), "link")};
  return draft.wrap(draft.emit(std::move(op)).out[0]);
}

// `op` has its kind, and whatever only that kind has.
std::vector<Var> emit_collective(ir::Op op, std::string_view name, const std::vector<Var>& xs,
                                 const Operand* root, Origin origin) {
  if (xs.empty()) refuse_at(origin, fmt::format("the collective {} has no tensors", quote(name)));
  if (!VarBody::of(xs[0])) refuse_at(origin, kEmptyVar);
  Draft& draft = Draft::of(xs[0].builder());
  op.origin = draft.place(origin);
  op.text = name;
  op.stops_gradient = true;
  op.in = {root != nullptr ? draft.integer_input(*root, "the root", origin) : draft.absent()};
  for (const Var& x : xs) {
    building::Variable* variable = draft.use(x, origin);
    const Type& type = variable->type;
    if (!type.is_tensor()) {
      draft.refuse(origin, fmt::format("{} is {}, but a collective takes tensors",
                                       describe(*variable), to_string(type)));
    }
    op.in.push_back(draft.path.read(variable));
    op.out.push_back(draft.new_result(op.kind == ir::Kind::kAllGather ? gathered_type(type) : type,
                                      "collected"));
  }
  return draft.wrap(draft.emit(std::move(op)).out);
}

}  // namespace

Var rank(Builder& b, Origin origin) { return b.apply("rank", {}, {}, origin); }

Var rank_count(Builder& b, Origin origin) { return b.apply("rank_count", {}, {}, origin); }

Var link_to(Builder& b, std::string_view name, const Operand& peer,
            const std::vector<Type>& elements, const Operand& capacity, Origin origin) {
  return open_link(b, true, name, peer, elements, capacity, origin);
}

Var link_from(Builder& b, std::string_view name, const Operand& peer,
              const std::vector<Type>& elements, const Operand& capacity, Origin origin) {
  return open_link(b, false, name, peer, elements, capacity, origin);
}

std::vector<Var> all_reduce(std::string_view name, const std::vector<Var>& xs, ReduceOp reduction,
                            Origin origin) {
  return emit_collective({.kind = ir::Kind::kAllReduce,
                          .attributes = {{"reduction", static_cast<int64_t>(reduction)}}},
                         name, xs, nullptr, origin);
}

std::vector<Var> broadcast(std::string_view name, const std::vector<Var>& xs, const Operand& root,
                           Origin origin) {
  return emit_collective({.kind = ir::Kind::kBroadcast}, name, xs, &root, origin);
}

std::vector<Var> all_gather(std::string_view name, const std::vector<Var>& xs, Origin origin) {
  return emit_collective({.kind = ir::Kind::kAllGather}, name, xs, nullptr, origin);
}

Var all_reduce(std::string_view name, const Var& x, ReduceOp reduction, Origin origin) {
  return all_reduce(name, std::vector{x}, reduction, origin)[0];
}

Var broadcast(std::string_view name, const Var& x, const Operand& root, Origin origin) {
  return broadcast(name, std::vector{x}, root, origin)[0];
}

Var all_gather(std::string_view name, const Var& x, Origin origin) {
  return all_gather(name, std::vector{x}, origin)[0];
}

void barrier(Builder& b, std::string_view name, Origin origin) {
  Draft& draft = Draft::of(b);
  draft.emit({.kind = ir::Kind::kBarrier,
              .origin = draft.place(origin),
              .text = std::string(name),
              .in = {draft.absent()}});
}

}  // namespace sluice
