// The Builder's channel ops and select.

#include <algorithm>

#include "base/fail.h"
#include "base/limits.h"
#include "base/text.h"
#include "builder/core/absence.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

ir::Op channel_op(Draft& draft, ir::Kind kind, const Var& channel, Origin origin,
                  bool over_list = false) {
  building::Variable* variable = draft.use(channel, origin);
  if (!holds_channels(variable->type) ||
      (variable->type.kind() == Type::Kind::kList) != over_list) {
    draft.refuse(origin,
                 fmt::format("{} is {}, not {}", describe(*variable), to_string(variable->type),
                             over_list ? "a list of channels" : "a channel"));
  }
  return {.kind = kind,
          .origin = draft.place(origin),
          .in = {draft.path.read(variable)},
          .over_list = over_list};
}

const Type& channel_type_of(const ir::Op& op) {
  const Type& type = building::variable_of(op.in[0])->type;
  return op.over_list ? type.elements()[0] : type;
}

ir::Op send_op(Draft& draft, const Var& channel, std::span<const Operand> values, bool is_copy,
               Origin origin, bool over_list = false) {
  ir::Op op = channel_op(draft, ir::Kind::kSend, channel, origin, over_list);
  const Type& type = channel_type_of(op);
  if (values.size() != type.elements().size()) {
    draft.refuse(origin, fmt::format("a message on {} has {}, not {}", to_string(type),
                                     counted(type.elements().size(), "value"), values.size()));
  }
  for (size_t i = 0; i < values.size(); ++i) {
    const std::string what = fmt::format("value {} of the message", i + 1);
    op.in.push_back(draft.input(values[i], type.elements()[i], what, origin));
  }
  op.flag = is_copy;
  building::note_sent(op, draft.body());
  return op;
}

void add_received(Draft& draft, ir::Op& op) {
  for (const Type& element : channel_type_of(op).elements()) {
    op.out.push_back(draft.new_result(element, "received"));
  }
}

ir::Op with_ok(Draft& draft, ir::Op op) {
  op.ok = draft.new_result(DType::kBool, "ok");
  return op;
}

const ir::Op& emit_recv(Draft& draft, const Var& channel, bool has_ok, Origin origin) {
  ir::Op op = channel_op(draft, ir::Kind::kRecv, channel, origin);
  add_received(draft, op);
  const ir::Op& emitted = draft.emit(has_ok ? with_ok(draft, std::move(op)) : std::move(op));
  building::mark_received(emitted);
  return emitted;
}

// The body of a case or a for_each is called with its index and `ok`, if it has those, and then
// with what it receives, unless it drops that.
bool takes_message(const Function& body, bool has_index, bool has_ok) {
  return body && body.arity() != int{has_index} + int{has_ok};
}

void call_with_message(Draft& draft, const ir::Op& op, std::vector<Var> args,
                       const Function& body) {
  if (!op.out.empty()) building::mark_received(op);
  for (const ir::Value* value : op.out) args.push_back(draft.wrap(value));
  body(std::move(args));
}

void emit_for_each(Draft& draft, const Var& channel, const Function& body, bool indexed,
                   Origin origin) {
  draft.emit_with_body(channel_op(draft, ir::Kind::kForEach, channel, origin), Draft::Role::kLoop,
                       [&] {
                         building::Body& loop = draft.body();
                         std::vector<Var> args;
                         if (indexed) args.push_back(draft.turn_of(loop));
                         if (takes_message(body, indexed, false)) add_received(draft, loop.op());
                         for (ir::Value* value : loop.op().out)
                           draft.path.write_at_head(loop, value);
                         call_with_message(draft, loop.op(), std::move(args), body);
                       });
}

}  // namespace

void Draft::add_capacity(ir::Op& op, ir::Value* capacity) {
  op.in.push_back(capacity->is_literal() ? absent() : capacity);
  if (!capacity->is_literal()) {
    op.attributes.erase("capacity");
  } else if (const auto fixed = capacity->constant.item<int64_t>(); fixed > 0) {
    op.attributes.insert_or_assign("capacity", fixed);
  }
}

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

Case Case::recv_any(const Var& channels, Function body, Origin origin) {
  return recv(channels, std::move(body), origin).over_list();
}

Case Case::try_recv_any(const Var& channels, Function body, Origin origin) {
  return try_recv(channels, std::move(body), origin).over_list();
}

Case Case::send_any(const Var& channels, const std::vector<Operand>& values, Function body,
                    SendOptions options, Origin origin) {
  return send(channels, values, std::move(body), options, origin).over_list();
}

Case Case::try_send_any(const Var& channels, const std::vector<Operand>& values, Function body,
                        SendOptions options, Origin origin) {
  return try_send(channels, values, std::move(body), options, origin).over_list();
}

Case Case::over_list() && {
  over_list_ = true;
  return std::move(*this);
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
  ir::Value* size = draft_->integer_input(capacity, "the capacity", origin);
  if (size->is_literal()) {
    const auto fixed = size->constant.item<int64_t>();
    if (fixed < 0 || fixed > limits::kChannelCapacity) {
      draft_->refuse(origin, fmt::format("the capacity must be from 0 to {}, not {}",
                                         limits::kChannelCapacity, fixed));
    }
  }
  std::vector<building::Variable*> flags = building::emit_element_flags(*draft_, elements, origin);
  ir::Op op{.kind = ir::Kind::kChannelCreate,
            .origin = draft_->place(origin),
            .out = {draft_->new_result(Type::channel(elements), "channel")}};
  draft_->add_capacity(op, size);
  building::variable_of(op.out[0])->element_present = std::move(flags);
  return draft_->wrap(draft_->emit(std::move(op)).out[0]);
}

void Builder::send(const Var& channel, const std::vector<Operand>& values, SendOptions options,
                   Origin origin) {
  draft_->emit(send_op(*draft_, channel, values, options.is_copy, origin));
}

Var Builder::try_send(const Var& channel, const std::vector<Operand>& values, SendOptions options,
                      Origin origin) {
  ir::Op op = send_op(*draft_, channel, values, options.is_copy, origin);
  return draft_->wrap(draft_->emit(with_ok(*draft_, std::move(op))).ok);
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
  return draft_->wrap(emit_recv(*draft_, channel, false, origin).out);
}

Attempt Builder::try_recv(const Var& channel, Origin origin) {
  const ir::Op& op = emit_recv(*draft_, channel, true, origin);
  return {draft_->wrap(op.ok), draft_->wrap(op.out)};
}

void Builder::close(const Var& channel, Origin origin) {
  draft_->emit(channel_op(*draft_, ir::Kind::kClose, channel, origin));
}

Var Builder::try_close(const Var& channel, Origin origin) {
  ir::Op op = channel_op(*draft_, ir::Kind::kClose, channel, origin);
  return draft_->wrap(draft_->emit(with_ok(*draft_, std::move(op))).ok);
}

Var Builder::channel_length(const Var& channel, Origin origin) {
  return apply("channel_length", {channel}, {}, origin);
}

Var Builder::channel_capacity(const Var& channel, Origin origin) {
  return apply("channel_capacity", {channel}, {}, origin);
}

Var Builder::ticker(const Operand& period_ms) {
  ir::Op op = draft_->sleep_op(period_ms);
  op.kind = ir::Kind::kTicker;
  op.out = {draft_->new_result(Type::channel({DType::kInt64}), "ticks")};
  return draft_->wrap(draft_->emit(std::move(op)).out[0]);
}

void Builder::for_each(const Var& channel, const Function& body, Origin origin) {
  emit_for_each(*draft_, channel, body, false, origin);
}

void Builder::for_each_indexed(const Var& channel, const Function& body, Origin origin) {
  emit_for_each(*draft_, channel, body, true, origin);
}

ir::Op Draft::action_of(const Case& one) {
  ir::Op action;
  if (one.kind_ == Case::Kind::kDefault) {
    action = {.kind = ir::Kind::kDefault, .origin = place(one.origin_)};
  } else if (one.kind_ == Case::Kind::kTimeout) {
    action = sleep_op(one.operands_[0]);
  } else if (one.kind_ == Case::Kind::kRecv) {
    action =
        channel_op(*this, ir::Kind::kRecv, one.operands_[0].var(), one.origin_, one.over_list_);
  } else {
    action = send_op(*this, one.operands_[0].var(), std::span(one.operands_).subspan(1),
                     one.is_copy_, one.origin_, one.over_list_);
  }
  if (one.when_) action.when = input(*one.when_, DType::kBool, "the guard", one.origin_);
  return action;
}

void Draft::emit_case(building::Step& select, size_t region, const Case& one, ir::Op action) {
  enter(Role::kBranch, select, region, [&] {
    if (one.over_list_) action.index = new_result(DType::kInt64, "position");
    if (one.has_ok_) action = with_ok(*this, std::move(action));
    if (one.kind_ == Case::Kind::kRecv && takes_message(one.body_, one.over_list_, one.has_ok_)) {
      add_received(*this, action);
    }
    const ir::Op& op = path.append(std::move(action));
    std::vector<Var> args;
    if (one.over_list_) args.push_back(wrap(op.index));
    if (one.has_ok_) args.push_back(wrap(op.ok));
    call_with_message(*this, op, std::move(args), one.body_);
  });
}

void Builder::select(const std::vector<Case>& cases, SelectOptions options, Origin origin) {
  Draft& draft = *draft_;
  if (std::ranges::count(cases, Case::Kind::kDefault, &Case::kind_) > 1) {
    draft.refuse(origin, kOneDefaultCase);
  }
  std::vector<ir::Op> actions;
  actions.reserve(cases.size());
  for (const Case& one : cases) actions.push_back(draft.action_of(one));
  ir::Op select{
      .kind = ir::Kind::kSelect, .origin = draft.place(origin), .flag = options.prioritized};
  draft.emit_compound(std::move(select), cases.size(), [&](building::Step& owner) {
    for (size_t i = 0; i < cases.size(); ++i) {
      draft.emit_case(owner, i, cases[i], std::move(actions[i]));
    }
  });
}

}  // namespace sluice
