#include "builder/parallel/ranks.h"

#include "base/fail.h"
#include "builder/core/draft.h"
#include "builder/parallel/parts.h"

namespace sluice::parallel {

Ranks::Ranks(Builder& b, Placement placement, std::string_view helper, Origin origin)
    : prefix_(placement == Placement::kLocal
                  ? ""
                  : fmt::format("{}_{}.", helper, Draft::of(b).helpers_across_ranks++)),
      own_(is_local() ? b.constant(0, origin) : rank(b, origin)),
      count_(is_local() ? b.constant(1, origin) : rank_count(b, origin)) {}

void Ranks::on(const Operand& rank, const Function& body) const {
  if (is_local()) {
    body();
    return;
  }
  const OriginScope at_caller(own_.builder(), rank.origin());
  own_.builder().if_else(own_ == rank, body);
}

std::vector<Var> Ranks::sum(std::string_view purpose, const std::vector<Var>& values,
                            Origin origin) const {
  return is_local() ? values : all_reduce(name(purpose), values, ReduceOp::kSum, origin);
}

void Ranks::copy_from(const Operand& rank, std::string_view purpose,
                      const std::vector<Var>& variables, Origin origin) const {
  if (is_local() || variables.empty()) return;
  assign_all(variables, broadcast(name(purpose), variables, rank, origin), origin);
}

void Ranks::wait_for_all(std::string_view purpose, Origin origin) const {
  if (!is_local()) barrier(own_.builder(), name(purpose), origin);
}

void Ranks::check_same(const Var& value, std::string_view what, Origin origin) const {
  if (is_local()) return;
  Builder& b = own_.builder();
  const OriginScope at_caller(b, origin);
  b.if_else(broadcast(name("check"), value, 0, origin) != value,
            [&] { b.fail(fmt::format("{} must be the same on every rank", what)); });
}

Var Ranks::link_to(const Operand& rank, std::string_view purpose, const std::vector<Type>& elements,
                   int capacity, Origin origin) const {
  return sluice::link_to(own_.builder(), name(purpose), rank, elements, capacity, origin)
      .named(purpose);
}

Var Ranks::link_from(const Operand& rank, std::string_view purpose,
                     const std::vector<Type>& elements, int capacity, Origin origin) const {
  return sluice::link_from(own_.builder(), name(purpose), rank, elements, capacity, origin)
      .named(purpose);
}

Mailboxes::Mailboxes(const Ranks& ranks, const std::string& purpose,
                     const std::vector<Type>& elements, const Var& count, const Var& capacity,
                     Origin origin)
    : b_(count.builder()),
      ranks_(ranks),
      boxes_(b_, {Type::channel(elements)}, origin),
      links_(b_, {Type::channel(joined({DType::kInt64}, elements))}, origin),
      origin_(origin) {
  constexpr int kLinkCapacity = 32;  // Any will do, since the other end is always being emptied.
  const OriginScope at_caller(b_, origin);
  own_count_ = (count + ranks.count() - 1 - ranks.own()) / ranks.count();
  b_.repeat(own_count_, [&] { boxes_.append({b_.channel(elements, capacity).named(purpose)}); });
  if (ranks.is_local()) return;
  const std::vector<Type> addressed = joined({DType::kInt64}, elements);
  b_.repeat(ranks.count() - 1, [&](Var i) {
    const Var peer = (ranks.own() + 1 + i) % ranks.count();
    links_.append({ranks.link_to(peer, purpose, addressed, kLinkCapacity, origin)});
    const Var arrivals = ranks.link_from(peer, purpose, addressed, kLinkCapacity, origin);
    b_.go("deliver_" + purpose, [&] {
      b_.for_each(arrivals, [&](const std::vector<Var>& message) {
        b_.try_send(inbox(message[0]), as_operands(all_but_first(message)), {.is_copy = true});
      });
    });
  });
}

Var Mailboxes::inbox(const Var& box) const {
  const OriginScope at_caller(b_, origin_);
  return boxes_.at(box / ranks_.count())[0];
}

void Mailboxes::post(const Var& box, const std::vector<Var>& values, Origin origin) const {
  route(box, values, false, origin);
}

void Mailboxes::try_post(const Var& box, const std::vector<Var>& values) const {
  route(box, values, true, origin_);
}

void Mailboxes::route(const Var& box, const std::vector<Var>& values, bool may_be_closed,
                      Origin origin) const {
  const OriginScope at_caller(b_, origin);
  const auto send = [&](const Var& channel, const std::vector<Var>& message) {
    if (may_be_closed) {
      b_.try_send(channel, as_operands(message), {.is_copy = true});
    } else {
      b_.send(channel, as_operands(message), {.is_copy = true});
    }
  };
  const auto send_here = [&] { send(inbox(box), values); };
  if (ranks_.is_local()) return send_here();
  const Var distance = (box + ranks_.count() - ranks_.own()) % ranks_.count();
  b_.if_else(distance == 0, send_here,
             [&] { send(links_.at(distance - 1)[0], joined({box}, values)); });
}

void Mailboxes::close(Origin origin) const {
  const OriginScope at_caller(b_, origin);
  b_.repeat(own_count_, [&](Var i) { b_.close(boxes_.at(i)[0]); });
  b_.repeat(ranks_.count() - 1, [&](Var i) { b_.close(links_.at(i)[0]); });
}

}  // namespace sluice::parallel
