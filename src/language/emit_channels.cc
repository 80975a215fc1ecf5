#include "language/emitter.h"

namespace sluice::language {
namespace {

template <class Desc>
void fill_send(Desc& desc, const Names& values, const std::string& ok) {
  desc.mutable_values()->Add(values.begin(), values.end());
  desc.set_ok(ok);
}

template <class Desc>
void fill_receive(Desc& desc, const Names& out, const std::string& ok) {
  desc.mutable_out()->Add(out.begin(), out.end());
  desc.set_ok(ok);
}

}  // namespace

BlockEmitter::ChannelUse BlockEmitter::channel_use(const Expression& value) {
  const bool is_list = value.kind == Expression::Kind::kIndex && value.parts.size() == 2 &&
                       value.parts[1].kind == Expression::Kind::kAny;
  if (!is_list) return {operand(value)};
  return {operand(value.parts[0]), true, value.parts[1].text};
}

Names BlockEmitter::message(const Expression& value, bool& is_copy) {
  is_copy = value.kind == Expression::Kind::kBuiltIn && value.text == "copy";
  if (is_copy || value.kind == Expression::Kind::kTuple) return operands(value.parts);
  return {operand(value)};
}

std::string BlockEmitter::only_ok(const Destination& to) const {
  if (to.names.size() > 1) refuse(to.span, "this gives one value: whether the channel was open");
  return to.names.empty() ? "" : to.names[0];
}

void BlockEmitter::send(const Expression& value, const Destination& to) {
  const std::string channel = operand(value.parts[0]);
  bool is_copy = false;
  const Names values = message(value.parts[1], is_copy);
  proto::ChannelSend& desc = *add_op(to.span).mutable_channel_send();
  desc.set_channel(channel);
  desc.set_is_copy(is_copy);
  fill_send(desc, values, only_ok(to));
}

void BlockEmitter::receive(const Expression& value, const Destination& to) {
  const std::string channel = operand(value.parts[0]);
  proto::OpDesc& op = add_op(to.span);
  op.mutable_channel_recv()->set_channel(channel);
  fill_receive(*op.mutable_channel_recv(), to.names, to.ok);
  if (to.ok.empty() && !to.names.empty()) overload(op, Overload::kReceive);
}

void BlockEmitter::for_each(const Statement& one) {
  const std::string channel = operand(one.values[0].parts[0]);
  proto::ForEach& desc = *add_op(one.span).mutable_for_each();
  desc.set_channel(channel);
  desc.set_index(one.text);
  captures_.repeatedly([&] {
    for (const std::string& name : written(one.targets)) desc.add_out(name);
    if (!one.text.empty()) captures_.write(one.text, position(one.span));
    statements_into(*desc.mutable_ops(), one.bodies[0]);
  });
}

// The operands of all cases are computed first, as in Go.
void BlockEmitter::select(const Statement& one) {
  const Statements& cases = one.bodies[0];
  std::vector<proto::SelectCase> actions(cases.size());
  for (size_t i = 0; i < cases.size(); ++i) {
    inside(*ops_, [&] { select_action(cases[i], actions[i]); });
  }
  proto::Select& desc = *add_op(one.span).mutable_select();
  desc.set_prioritized(one.flag);
  captures_.one_of(cases.size(), [&](size_t i) {
    proto::SelectCase& added = *desc.add_cases() = std::move(actions[i]);
    const Position at = file_.unit.source->positions[&added] = position(cases[i].span);
    const bool receives = added.has_recv() || added.has_recv_any();
    if (receives && !cases[i].targets.empty() &&
        cases[i].values[0].kind != Expression::Kind::kTry) {
      overload(added, Overload::kReceive);
    }
    for (const Expression& target : cases[i].targets) {
      if (target.kind == Expression::Kind::kName) written(target);
    }
    const std::string& index = receives ? added.recv_any().index() : added.send_any().index();
    if (!index.empty()) captures_.write(index, at);
    statements_into(*added.mutable_ops(), cases[i].bodies[0]);
  });
}

void BlockEmitter::select_action(const Statement& one, proto::SelectCase& desc) {
  using enum Expression::Kind;
  Destination to{one.span};
  for (const Expression& target : one.targets) {
    to.names.push_back(target.kind == kName ? target.text : written(target));
  }
  const Expression* action = &one.values.front();
  if (action->kind == kTry && action->parts[0].kind == kReceive && !to.names.empty()) {
    action = &action->parts.front();
    to.ok = to.names.back();
    to.names.pop_back();
  }
  if (one.kind == Statement::Kind::kTimeout) {
    desc.mutable_timeout()->set_ms(operand(*action));
  } else if (file_.tokens.code[one.span.first].is("default")) {
    desc.mutable_default_();
  } else if (action->kind != kSend && action->kind != kReceive) {
    refuse(action->span, "a case sends, receives, or waits with after(N ms)");
  } else {
    const ChannelUse channel = channel_use(action->parts[0]);
    const auto over_list = [&](auto& any) -> auto& {
      any.set_channels(channel.operand);
      any.set_index(channel.index);
      return any;
    };
    bool is_copy = false;
    const Names values = action->kind == kSend ? message(action->parts[1], is_copy) : Names();
    desc.set_is_copy(is_copy);
    if (action->kind == kSend && channel.is_list) {
      fill_send(over_list(*desc.mutable_send_any()), values, only_ok(to));
    } else if (action->kind == kSend) {
      desc.mutable_send()->set_channel(channel.operand);
      fill_send(*desc.mutable_send(), values, only_ok(to));
    } else if (channel.is_list) {
      fill_receive(over_list(*desc.mutable_recv_any()), to.names, to.ok);
    } else {
      desc.mutable_recv()->set_channel(channel.operand);
      fill_receive(*desc.mutable_recv(), to.names, to.ok);
    }
  }
  if (!one.values[1].is_absent()) desc.set_when(operand(one.values[1]));
}

}  // namespace sluice::language
