// The Builder's channel ops and select.

#include <algorithm>

#include "base/fail.h"
#include "base/limits.h"
#include "base/text.h"
#include "builder/core/absence.h"

namespace sluice {
namespace {

building::Op channel_op(Draft& draft, building::Kind kind, const Var& channel, Origin origin) {
  building::Variable* variable = draft.use(channel, origin);
  if (variable->type.kind() != Type::Kind::kChannel) {
    draft.refuse(origin, fmt::format("{} is {}, not a channel", describe(*variable),
                                     to_string(variable->type)));
  }
  return {.kind = kind, .origin = draft.place(origin), .in = {{.variable = variable}}};
}

building::Op send_op(Draft& draft, const Var& channel, std::span<const Operand> values,
                     bool is_copy, Origin origin) {
  building::Op op = channel_op(draft, building::Kind::kSend, channel, origin);
  const Type& type = op.in[0].variable->type;
  if (values.size() != type.elements().size()) {
    draft.refuse(origin, fmt::format("a message on {} has {}, not {}", to_string(type),
                                     counted(type.elements().size(), "value"), values.size()));
  }
  for (size_t i = 0; i < values.size(); ++i) {
    const std::string what = fmt::format("value {} of the message", i + 1);
    op.in.push_back(draft.input(values[i], type.elements()[i], what, origin));
  }
  op.flag = is_copy;
  building::note_sent(op, draft.region());
  return op;
}

void add_received(Draft& draft, building::Op& op) {
  for (const Type& element : op.in[0].variable->type.elements()) {
    op.out.push_back(draft.make_variable(element, "received"));
  }
  building::mark_received(op);
}

Var add_ok(Draft& draft, building::Op& op) {
  op.ok = draft.make_variable(DType::kBool, "ok");
  return draft.wrap(op.ok);
}

// Calls the body of a case or a for_each: with its `ok` or index, then with what it receives.
void call_with_message(Draft& draft, building::Op& op, std::vector<Var> args,
                       const Function& body) {
  const bool receives = op.kind == building::Kind::kRecv || op.kind == building::Kind::kForEach;
  if (receives && body && body.arity() != static_cast<int>(args.size())) add_received(draft, op);
  for (building::Variable* value : op.out) args.push_back(draft.wrap(value));
  body(std::move(args));
}

void emit_for_each(Draft& draft, const Var& channel, const Function& body, bool indexed,
                   Origin origin) {
  draft.emit_compound(channel_op(draft, building::Kind::kForEach, channel, origin), 1,
                      [&](building::Op& op) {
                        draft.enter(Draft::Role::kLoop, &op, op.bodies[0], [&] {
                          std::vector<Var> args;
                          if (indexed) args.push_back(draft.turn_of(draft.region()));
                          call_with_message(draft, op, std::move(args), body);
                        });
                      });
}

}  // namespace

Case Case::recv(const Var& channel, Function body, Origin origin) {
  Case result = otherwise(std::move(body), origin);
  result.kind_ = Kind::kRecv;
  result.operands_.emplace_back(channel);
  return result;
}

Case Case::try_recv(const Var& channel, Function body, Origin origin) {
  Case result = recv(channel, std::move(body), origin);
  result.has_ok_ = true;
  return result;
}

Case Case::send(const Var& channel, const std::vector<Operand>& values, Function body,
                SendOptions options, Origin origin) {
  Case result = recv(channel, std::move(body), origin);
  result.kind_ = Kind::kSend;
  for (const Operand& value : values) result.operands_.push_back(value);
  result.is_copy_ = options.is_copy;
  return result;
}

Case Case::try_send(const Var& channel, const std::vector<Operand>& values, Function body,
                    SendOptions options, Origin origin) {
  Case result = send(channel, values, std::move(body), options, origin);
  result.has_ok_ = true;
  return result;
}

Case Case::timeout(const Operand& ms, Function body) {
  Case result = otherwise(std::move(body), ms.origin());
  result.kind_ = Kind::kTimeout;
  result.operands_.push_back(ms);
  return result;
}

Case Case::otherwise(Function body, Origin origin) {
  Case result;
  result.body_ = std::move(body);
  result.origin_ = origin;
  return result;
}

Case Case::when(const Operand& condition) const {
  Case result = *this;
  if (when_ && !(when_->is_number() && condition.is_number())) {
    result.when_.emplace(*when_ && condition, condition.origin());
  } else if (!when_ || when_->number() == Operand::Number(true)) {
    result.when_.emplace(condition);
  }
  return result;
}

Var Builder::channel(const std::vector<Type>& elements, const Operand& capacity, Origin origin) {
  const building::Input size = draft_->integer_input(capacity, "the capacity", origin);
  if (size.variable == nullptr) {
    const auto fixed = size.value.item<int64_t>();
    if (fixed < 0 || fixed > limits::kChannelCapacity) {
      draft_->refuse(origin, fmt::format("the capacity must be from 0 to {}, not {}",
                                         limits::kChannelCapacity, fixed));
    }
  }
  std::vector<building::Variable*> flags = building::emit_element_flags(*draft_, elements, origin);
  building::Op& op = draft_->emit(building::Kind::kChannelCreate, origin);
  op.in = {size};
  op.out = {draft_->make_variable(Type::channel(elements), "channel")};
  op.out[0]->element_present = std::move(flags);
  return draft_->wrap(op.out[0]);
}

void Builder::send(const Var& channel, const std::vector<Operand>& values, SendOptions options,
                   Origin origin) {
  draft_->emit(send_op(*draft_, channel, values, options.is_copy, origin));
}

Var Builder::try_send(const Var& channel, const std::vector<Operand>& values, SendOptions options,
                      Origin origin) {
  return add_ok(*draft_, draft_->emit(send_op(*draft_, channel, values, options.is_copy, origin)));
}

Var Builder::recv(const Var& channel, Origin origin) {
  const Type& type = draft_->use(channel, origin)->type;
  if (type.elements().size() > 1) {
    draft_->refuse(
        origin, fmt::format("a message on {} has several values; use recv_all", to_string(type)));
  }
  const std::vector<Var> values = recv_all(channel, origin);
  return values.empty() ? Var() : values[0];
}

std::vector<Var> Builder::recv_all(const Var& channel, Origin origin) {
  building::Op& op = draft_->emit(channel_op(*draft_, building::Kind::kRecv, channel, origin));
  add_received(*draft_, op);
  return draft_->wrap(op.out);
}

Attempt Builder::try_recv(const Var& channel, Origin origin) {
  building::Op& op = draft_->emit(channel_op(*draft_, building::Kind::kRecv, channel, origin));
  add_received(*draft_, op);
  return {add_ok(*draft_, op), draft_->wrap(op.out)};
}

void Builder::close(const Var& channel, Origin origin) {
  draft_->emit(channel_op(*draft_, building::Kind::kClose, channel, origin));
}

Var Builder::try_close(const Var& channel, Origin origin) {
  return add_ok(*draft_,
                draft_->emit(channel_op(*draft_, building::Kind::kClose, channel, origin)));
}

void Builder::for_each(const Var& channel, const Function& body, Origin origin) {
  emit_for_each(*draft_, channel, body, false, origin);
}

void Builder::for_each_indexed(const Var& channel, const Function& body, Origin origin) {
  emit_for_each(*draft_, channel, body, true, origin);
}

void Builder::select(const std::vector<Case>& cases, SelectOptions options, Origin origin) {
  Draft& draft = *draft_;
  if (std::ranges::count(cases, Case::Kind::kDefault, &Case::kind_) > 1) {
    draft.refuse(origin, "a select may have only one default case");
  }
  const auto action_of = [&](const Case& c) -> building::Op {
    if (c.kind_ == Case::Kind::kDefault) return {building::Kind::kDefault, draft.place(c.origin_)};
    if (c.kind_ == Case::Kind::kTimeout) return draft.sleep_op(c.operands_[0]);
    const Var& channel = c.operands_[0].var();
    if (c.kind_ == Case::Kind::kRecv)
      return channel_op(draft, building::Kind::kRecv, channel, c.origin_);
    return send_op(draft, channel, std::span(c.operands_).subspan(1), c.is_copy_, c.origin_);
  };
  building::Ops actions;
  for (const Case& c : cases) {
    building::Op& action = actions.emplace_back(action_of(c));
    if (c.when_) action.when = draft.input(*c.when_, DType::kBool, "the guard", c.origin_);
    action.bodies.resize(1);
  }
  building::Op select{
      .kind = building::Kind::kSelect, .origin = draft.place(origin), .flag = options.prioritized};
  draft.emit_compound(std::move(select), 1, [&](building::Op& op) {
    op.bodies[0] = std::move(actions);
    auto c = cases.begin();
    for (building::Op& action : op.bodies[0]) {
      draft.enter(Draft::Role::kBranch, &action, action.bodies[0], [&] {
        std::vector<Var> args;
        if (c->has_ok_) args.push_back(add_ok(draft, action));
        call_with_message(draft, action, std::move(args), c->body_);
      });
      ++c;
    }
  });
}

}  // namespace sluice
