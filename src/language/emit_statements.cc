#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "language/emitter.h"

namespace sluice::language {
namespace {

bool is_operand(const Expression& value) {
  return value.kind == Expression::Kind::kName || value.kind == Expression::Kind::kLiteral;
}

bool has_continue(const Statements& body) {
  using enum Statement::Kind;
  return std::ranges::any_of(body, [](const Statement& one) {
    if (one.kind == kLoop || one.kind == kRange || one.kind == kGoBody) return false;
    return one.kind == kContinue || std::ranges::any_of(one.bodies, has_continue);
  });
}

}  // namespace

void BlockEmitter::statements(const Statements& list) {
  for (const Statement& one : list) {
    temporaries_ = {};
    inside(*ops_, [&] { statement(one); });
  }
}

void BlockEmitter::statements_into(OpDescs& ops, const Statements& list) {
  inside(ops, [&] { statements(list); });
}

void BlockEmitter::statement(const Statement& one) {
  using enum Statement::Kind;
  constexpr size_t kLongestNestedChain = 3;
  switch (one.kind) {
    case kUpdate:
      return update(one);
    case kIf:
      return one.values.size() > kLongestNestedChain ? long_if_chain(one) : if_chain(one, 0);
    case kLoop:
    case kRange:
      return counted_loop(one);
    case kSelect:
      return select(one);
    case kScope:
      return scope(one);
    case kGo: {
      const Names args = block_arguments(one.values[0]);
      proto::Go& go = *add_op(one.span).mutable_go();
      go.set_block(one.values[0].text);
      return go.mutable_args()->Add(args.begin(), args.end());
    }
    case kGoBody:
      return go_body(one);
    case kBreak:
      return jump(proto::BREAK, one.span);
    case kContinue:
      return jump(proto::CONTINUE, one.span);
    case kReturn:
      return return_statement(one);
    default:
      return assign(one.targets, one.values, one.span);
  }
}

void BlockEmitter::assign(std::span<const Expression> targets, std::span<const Expression> values,
                          Span span) {
  if (values.size() > 1) {
    if (targets.size() == values.size()) return assign_in_parallel(targets, values);
    refuse(span, fmt::format("{} cannot be assigned to {}", counted(std::ssize(values), "value"),
                             counted(std::ssize(targets), "variable")));
  }
  // This path keeps a literal as a literal, so that it takes the dtype of the indexed part.
  if (targets.size() == 1 && targets[0].kind == Expression::Kind::kIndex) {
    return assign_in_parallel(targets, values);
  }
  Destination to{span};
  std::unordered_set<std::string> changed;
  for (const Expression& target : targets) {
    const bool is_name = target.kind == Expression::Kind::kName;
    to.names.push_back(is_name ? target.text
                               : private_variable(target.is_absent() ? "_" : "the value"));
    if (is_name) changed.insert(target.text);
  }
  std::vector<Place> parts(targets.size());
  for (size_t i = 0; i < targets.size(); ++i) {
    if (targets[i].kind == Expression::Kind::kIndex) parts[i] = fixed_place(targets[i], changed);
  }
  compute(values[0], to);
  for (size_t i = 0; i < targets.size(); ++i) {
    if (targets[i].kind == Expression::Kind::kName) written(targets[i]);
    if (targets[i].kind != Expression::Kind::kIndex) continue;
    store(parts[i].variable, parts[i].selectors, to.names[i], span);
    captures_.write(parts[i].variable, position(targets[i].span));
  }
}

std::string BlockEmitter::fixed(const std::string& operand, Span span,
                                const std::unordered_set<std::string>& changed) {
  if (!changed.contains(operand)) return operand;
  std::string copy = private_variable(operand);
  add_kernel({span, {copy}}, "assign", {operand});
  return copy;
}

BlockEmitter::Place BlockEmitter::fixed_place(const Expression& target,
                                              const std::unordered_set<std::string>& changed) {
  if (target.kind != Expression::Kind::kIndex) return {target.text};
  Place place = place_of(target);
  for (Selector& selector : place.selectors) {
    for (std::string& index : selector.operands) index = fixed(index, selector.span, changed);
  }
  return place;
}

// Every value and index is computed before any variable changes.
void BlockEmitter::assign_in_parallel(std::span<const Expression> targets,
                                      std::span<const Expression> values) {
  std::unordered_set<std::string> changed;
  Names computed;
  std::vector<Place> places;
  for (size_t i = 0; i < targets.size(); ++i) {
    computed.push_back(fixed(operand(values[i]), values[i].span, changed));
    changed.insert(places.emplace_back(fixed_place(targets[i], changed)).variable);
  }
  for (size_t i = 0; i < targets.size(); ++i) {
    if (targets[i].is_absent()) continue;
    store(places[i].variable, places[i].selectors, computed[i], targets[i].span);
    captures_.write(places[i].variable, position(targets[i].span));
  }
}

void BlockEmitter::update(const Statement& one) {
  const Expression& target = one.targets[0];
  const Place place = place_of(target);
  const std::string change = operand(one.values[0]);
  if (target.kind == Expression::Kind::kName) {
    binary({one.span, {place.variable}}, one.text, {place.variable, change});
  } else {
    const std::string part = temporary(target.span);
    load({target.span, {part}}, place.variable, place.selectors);
    binary({one.span, {part}}, one.text, {part, change});
    store(place.variable, place.selectors, part, one.span);
  }
  captures_.write(place.variable, position(target.span));
}

void BlockEmitter::if_chain(const Statement& one, size_t from) {
  if (from == one.values.size()) {
    if (from < one.bodies.size()) statements(one.bodies[from]);
    return;
  }
  const std::string condition = operand(one.values[from]);
  proto::IfElse& branch = *add_op(one.values[from].span).mutable_if_else();
  branch.set_cond(condition);
  captures_.one_of(2, [&](size_t side) {
    if (side == 0) return statements_into(*branch.mutable_then_ops(), one.bodies[from]);
    inside(*branch.mutable_else_ops(), [&] { if_chain(one, from + 1); });
  });
}

// Op nesting is limited. So the conditions are tested in sequence to find the branch's number, and
// a binary search then dispatches to that branch.
void BlockEmitter::long_if_chain(const Statement& one) {
  const std::string chosen = private_variable("the branch");
  const std::string undecided = private_variable("no branch yet");
  const size_t count = one.values.size();
  add_kernel({one.values[0].span, {chosen}}, "assign", {std::to_string(count)});
  for (size_t i = 0; i < count; ++i) {
    const Span span = one.values[i].span;
    add_kernel({span, {undecided}}, "equal", {chosen, std::to_string(count)});
    proto::IfElse& guard = *add_op(span).mutable_if_else();
    guard.set_cond(undecided);
    inside(*guard.mutable_then_ops(), [&] {
      const std::string condition = operand(one.values[i]);
      proto::IfElse& test = *add_op(span).mutable_if_else();
      test.set_cond(condition);
      inside(*test.mutable_then_ops(),
             [&] { add_kernel({span, {chosen}}, "assign", {std::to_string(i)}); });
    });
  }
  pick_branch(one, chosen, 0, count + 1);
}

void BlockEmitter::pick_branch(const Statement& one, const std::string& chosen, size_t from,
                               size_t to) {
  if (to - from == 1) {
    if (from < one.bodies.size()) statements(one.bodies[from]);
    return;
  }
  const size_t middle = (from + to) / 2;
  const Span span = one.values[from].span;
  const std::string is_early = private_variable("an early branch");
  add_kernel({span, {is_early}}, "less", {chosen, std::to_string(middle)});
  proto::IfElse& branch = *add_op(span).mutable_if_else();
  branch.set_cond(is_early);
  captures_.one_of(2, [&](size_t side) {
    inside(side == 0 ? *branch.mutable_then_ops() : *branch.mutable_else_ops(),
           [&] { pick_branch(one, chosen, side == 0 ? from : middle, side == 0 ? middle : to); });
  });
}

// Go would give an inner loop its own counter, but here it would change the outer loop's, so
// reusing the name is an error. Backticks around the name say that the reuse is intended.
void BlockEmitter::counted_loop(const Statement& one) {
  const bool is_range = one.kind == Statement::Kind::kRange;
  const size_t outer = counters_.size();
  const auto& targets = is_range || one.bodies[1].empty() ? one.targets : one.bodies[1][0].targets;
  for (const Expression& target : targets) {
    if (target.kind != Expression::Kind::kName) continue;
    if (std::ranges::count(counters_, target.text) > 0 &&
        file_.tokens.code[target.span.first].kind == Token::Kind::kWord) {
      file_.errors.add(position(target.span), "a loop around this one has " + quote(target.text) +
                                                  " as its own; give this one another name");
    }
    counters_.push_back(target.text);
  }
  inside(*ops_, [&] { is_range ? range(one) : loop(one); });
  counters_.resize(outer);
}

void BlockEmitter::loop(const Statement& one) {
  const Expression& condition = one.values[0];
  const Statements& body = one.bodies[0];
  const Statements& step = one.bodies[2];
  statements(one.bodies[1]);
  // `continue` jumps to the top, so the step goes there, and is skipped in the first iteration.
  const bool steps_first = !step.empty() && has_continue(body);
  const std::string has_turned = steps_first ? private_variable("after the first iteration") : "";
  if (steps_first) add_kernel({one.span, {has_turned}}, "assign", {"false"});
  const bool is_direct = is_operand(condition) && !steps_first;
  const std::string direct = is_direct ? operand(condition) : "";
  proto::WhileLoop& desc = *add_op(one.span).mutable_while_loop();
  desc.set_cond(direct);
  captures_.repeatedly([&] {
    inside(*desc.mutable_ops(), [&] {
      if (steps_first) {
        proto::IfElse& later = *add_op(one.span).mutable_if_else();
        later.set_cond(has_turned);
        captures_.maybe([&] { statements_into(*later.mutable_then_ops(), step); });
        add_kernel({one.span, {has_turned}}, "assign", {"true"});
      }
      if (!is_direct && !condition.is_absent()) {
        const std::string goes_on = operand(condition);
        proto::IfElse& test = *add_op(condition.span).mutable_if_else();
        test.set_cond(goes_on);
        inside(*test.mutable_else_ops(), [&] { add_op(one.span).set_jump(proto::BREAK); });
      }
      statements(body);
      if (!steps_first) statements(step);
    });
  });
  if (is_direct) operand(condition);  // It is read again after each iteration.
}

void BlockEmitter::range(const Statement& one) {
  if (one.values[0].kind == Expression::Kind::kReceive) return for_each(one);
  if (one.targets.size() > 2) refuse(one.targets[2].span, "a range gives an index and an item");
  if (one.targets.size() == 2) return range_over_items(one);
  const std::string count = operand(one.values[0]);
  proto::ForLoop& desc = *add_op(one.span).mutable_for_loop();
  desc.set_count(count);
  captures_.repeatedly([&] {
    if (!one.targets.empty()) desc.set_index(written(one.targets[0]));
    statements_into(*desc.mutable_ops(), one.bodies[0]);
  });
}

// The loop has a copy, so its body may change or move the original.
void BlockEmitter::range_over_items(const Statement& one) {
  const Span span = one.values[0].span;
  const std::string whole = operand(one.values[0]);
  const bool has_key = !one.targets[0].is_absent();
  const std::string keys = private_variable(whole);
  const std::string items = private_variable(whole);
  const std::string count = private_variable("the count");
  const std::string turn = private_variable("the iteration");
  if (has_key) overload(add_kernel({span, {keys}}, "assign", {whole}), Overload::kKeys);
  overload(add_kernel({span, {items}}, "assign", {whole}), Overload::kValues);
  proto::OpDesc& length = add_kernel({span, {count}}, "size", {items});
  set_integer(length, "axis", 0);
  overload(length, Overload::kLength);
  proto::ForLoop& desc = *add_op(one.span).mutable_for_loop();
  desc.set_count(count);
  desc.set_index(turn);
  captures_.repeatedly([&] {
    inside(*desc.mutable_ops(), [&] {
      if (has_key) {
        overload(add_kernel({one.span, {written(one.targets[0])}}, "gather", {whole, keys, turn}),
                 Overload::kKey);
      }
      overload(add_kernel({one.span, {written(one.targets[1])}}, "gather", {items, turn}),
               Overload::kIndex);
      statements(one.bodies[0]);
    });
  });
}

void BlockEmitter::scope(const Statement& one) {
  if (one.targets.size() > 2) refuse(one.span, "a scope gives `ok`, and perhaps the error");
  proto::Scope& desc = *add_op(one.span).mutable_scope();
  desc.set_cancel(one.flag);
  const auto body = [&] { statements_into(*desc.mutable_ops(), one.bodies[0]); };
  if (one.targets.empty()) return body();
  captures_.maybe(body);
  desc.set_ok(written(one.targets[0]));
  if (one.targets.size() == 2) desc.set_error(written(one.targets[1]));
}

void BlockEmitter::jump(proto::Jump kind, Span span) {
  add_op(span).set_jump(kind);
  captures_.end_path();
}

void BlockEmitter::return_statement(const Statement& one) {
  if (!one.values.empty()) {
    if (func_ == nullptr) refuse(one.span, "a go body has no results; send the value on a channel");
    const std::vector<Port>& results = func_->results;
    if (results.empty() || (one.values.size() > 1 && one.values.size() != results.size())) {
      refuse(one.span, "the func has " + counted(std::ssize(results), "result"));
    }
    std::vector<Expression> targets;
    targets.reserve(results.size());
    for (const Port& result : results) {
      targets.push_back({.kind = Expression::Kind::kName, .span = one.span, .text = result.name});
    }
    assign(targets, one.values, one.span);
    // Without the jump, gradients can pass through the func.
    if (&one == &func_->body.back()) return;
  }
  jump(proto::RETURN, one.span);
}

}  // namespace sluice::language
