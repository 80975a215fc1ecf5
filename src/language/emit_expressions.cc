#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "language/constants.h"
#include "language/emitter.h"
#include "language/operators.h"
#include "program/literal.h"

namespace sluice::language {
namespace {

using Syntax = Expression::Kind;

// Whether evaluating the expression has no effects, and cannot fail on scalars.
bool is_harmless(const Expression& value) {
  const bool is_operator = value.kind == Syntax::kUnary || value.kind == Syntax::kBinary;
  if (!is_operator) return value.kind == Syntax::kName || is_constant(value);
  return value.text != "/" && value.text != "%" && value.text != "@" &&
         std::ranges::all_of(value.parts, is_harmless);
}

bool is_whole_axis(const Expression& index) {
  return index.kind == Syntax::kSlice && std::ranges::all_of(index.parts, &Expression::is_absent);
}

// The slice's step must already have been checked.
int64_t step_of(const Expression& slice) { return integer_of(slice.parts[2]).value_or(1); }

void set_slicing(proto::OpDesc& op, int axis, const Expression& slice) {
  set_integer(op, "axes", axis);
  if (step_of(slice) != 1) set_integer(op, "steps", step_of(slice));
}

}  // namespace

std::string BlockEmitter::operand(const Expression& value) {
  if (value.kind == Syntax::kLiteral && is_literal(value.text)) return value.text;
  if (value.kind == Syntax::kName) {
    captures_.read(value.text, position(value.span));
    return value.text;
  }
  std::string name = temporary(value.span);
  compute(value, {value.span, {name}});
  return name;
}

Names BlockEmitter::operands(std::span<const Expression> values) {
  Names names;
  for (const Expression& value : values) names.push_back(operand(value));
  return names;
}

void BlockEmitter::expect_results(const Destination& to, size_t count) const {
  if (to.names.size() == count) return;
  if (to.names.empty()) refuse(to.span, "the value is not used; assign it, if only to _");
  refuse(to.span, fmt::format("this gives {}, not {}",
                              counted(static_cast<int64_t>(count), "value"), to.names.size()));
}

void BlockEmitter::compute(const Expression& value, Destination to) {
  const bool may_fail = value.kind == Syntax::kCall || value.kind == Syntax::kKernel ||
                        value.kind == Syntax::kReceive || value.kind == Syntax::kIndex ||
                        value.kind == Syntax::kBuiltIn;
  if (!to.ok.empty() && (!may_fail || is_constant(value))) {
    refuse(value.span, "try goes before a kernel, an index or a receive");
  }
  switch (value.kind) {
    case Syntax::kTry:
      if (to.names.empty()) refuse(value.span, "try needs a last variable, for whether it worked");
      to.ok = to.names.back();
      to.names.pop_back();
      return compute(value.parts[0], std::move(to));
    case Syntax::kReceive:
      return receive(value, to);
    case Syntax::kSend:
      return send(value, to);
    case Syntax::kCall:
    case Syntax::kFuncCall:
    case Syntax::kKernel:
      return call(value, std::move(to));
    case Syntax::kBuiltIn:
      if (!is_constant(value)) return built_in(value, to);
      break;
    case Syntax::kAbsent:
      refuse(value.span, "_ has no value");
    case Syntax::kType:
      refuse(value.span, "a type is not a value");
    case Syntax::kTuple:
      refuse(value.span, "only a send takes values in parentheses; a tensor is written [a, b]");
    case Syntax::kNamed:
      refuse(value.span, "this call takes no named argument here");
    case Syntax::kAny:
      refuse(value.span, "only a case of a select can use any");
    default:
      break;
  }
  if (value.kind == Syntax::kIndex && to.names.size() == 2) {
    refuse(to.span, "an index gives one value; map_has(m, key) says whether a map has a key");
  }
  expect_results(to, 1);
  if (value.kind == Syntax::kName || (value.kind == Syntax::kLiteral && is_literal(value.text))) {
    add_kernel(to, "assign", {operand(value)});
  } else if (is_constant(value)) {
    constant(to, constant_of(value, file_.tokens));
  } else if (value.kind == Syntax::kArray) {
    stack(value, to);
  } else if (value.kind == Syntax::kIndex) {
    const Place place = place_of(value);
    load(to, place.variable, place.selectors);
  } else if (value.kind == Syntax::kUnary) {
    add_kernel(to, value.text == "-" ? "neg" : "logical_not", operands(value.parts));
  } else if ((value.text == "&&" || value.text == "||") && !is_harmless(value.parts[1])) {
    short_circuit(value, to);
  } else {
    binary(to, value.text, operands(value.parts));
  }
}

void BlockEmitter::constant(const Destination& to, proto::TensorDesc value) {
  proto::Constant& desc = *add_op(to.span).mutable_constant();
  desc.set_out(to.names[0]);
  *desc.mutable_value() = std::move(value);
}

void BlockEmitter::binary(const Destination& to, std::string_view symbol, const Names& args) {
  proto::OpDesc& op = add_kernel(to, std::string(find_operator(symbol)->kernel), args);
  if (symbol == "+") overload(op, Overload::kAdd);
  if (symbol == "==") overload(op, Overload::kEqual);
  if (symbol == "!=") overload(op, Overload::kNotEqual);
}

void BlockEmitter::short_circuit(const Expression& value, const Destination& to) {
  const Expression& left = value.parts[0];
  const Expression& right = value.parts[1];
  const std::string given = operand(left);
  const std::string first = private_variable(given);
  overload(add_kernel({value.span, {first}}, "assign", {given}), Overload::kShortCircuit);
  proto::IfElse& branch = *add_op(left.span).mutable_if_else();
  branch.set_cond(first);
  const bool is_and = value.text == "&&";
  inside(is_and ? *branch.mutable_then_ops() : *branch.mutable_else_ops(),
         [&] { compute(right, {right.span, to.names}); });
  inside(is_and ? *branch.mutable_else_ops() : *branch.mutable_then_ops(),
         [&] { add_kernel(to, "assign", {first}); });
}

void BlockEmitter::stack(const Expression& array, const Destination& to) {
  Names items = operands(array.parts);
  const std::string like = *std::ranges::find_if_not(items, is_literal);
  for (size_t i = 0; i < items.size(); ++i) {
    const Span span = array.parts[i].span;
    if (is_literal(items[i])) {
      const std::string typed = private_variable(items[i]);
      add_kernel({span, {typed}}, "expand_like", {std::exchange(items[i], typed), like});
    }
    const std::string row = private_variable(items[i]);
    set_integer(add_kernel({span, {row}}, "unsqueeze", {std::exchange(items[i], row)}), "axes", 0);
  }
  add_kernel(to, "concat", items);
}

BlockEmitter::Place BlockEmitter::place_of(const Expression& value) {
  if (value.kind != Syntax::kIndex) return {operand(value)};
  Place place = place_of(value.parts[0]);
  int axis = 0;
  for (const Expression& index : std::span(value.parts).subspan(1)) {
    Selector selector{&index, value.span, axis, &index == &value.parts.back()};
    if (index.kind != Syntax::kSlice) {
      selector.operands = {operand(index)};
      place.selectors.push_back(std::move(selector));
      continue;
    }
    ++axis;
    if (is_whole_axis(index) && value.parts.size() > 2 && !selector.is_last) continue;
    const Expression& step = index.parts[2];
    if (!step.is_absent() && integer_of(step).value_or(0) == 0) {
      refuse(step.span, "a slice's step is a whole number other than 0, written out");
    }
    const bool rises = step_of(index) > 0;
    const auto bound = [&](const Expression& given, int64_t otherwise) {
      return given.is_absent() ? std::to_string(otherwise) : operand(given);
    };
    selector.operands = {bound(index.parts[0], rises ? 0 : -1),
                         bound(index.parts[1], rises ? INT64_MAX : INT64_MIN)};
    place.selectors.push_back(std::move(selector));
  }
  return place;
}

void BlockEmitter::load(const Destination& to, std::string whole,
                        std::span<const Selector> selectors) {
  if (!to.ok.empty() && selectors.size() > 1) refuse(to.span, "try takes only one index");
  for (const Selector& selector : selectors) {
    const Destination part =
        &selector == &selectors.back() ? to : Destination{selector.span, {private_variable(whole)}};
    Names args{std::exchange(whole, part.names[0])};
    args.insert(args.end(), selector.operands.begin(), selector.operands.end());
    if (selector.written->kind == Syntax::kSlice) {
      proto::OpDesc& op = add_kernel(part, "slice", args);
      set_slicing(op, selector.axis, *selector.written);
      overload(op, Overload::kSlice);
    } else {
      proto::OpDesc& op = add_kernel(part, "gather", args);
      if (selector.axis != 0) set_integer(op, "axis", selector.axis);
      overload(op, selector.is_last ? Overload::kIndex : Overload::kOuterIndex);
    }
  }
}

// With the bounds counted from the end and clamped, as the slice kernel does it.
std::string BlockEmitter::positions_in(const std::string& whole, const Selector& slice) {
  const auto apply = [&](const std::string& kernel, const Names& args) -> proto::OpDesc& {
    return add_kernel({slice.span, {private_variable("the slice")}}, kernel, args);
  };
  const auto value = [&](const std::string& kernel, const Names& args) {
    return apply(kernel, args).kernel().out(0);
  };
  proto::OpDesc& measure = apply("size", {whole});
  set_integer(measure, "axis", slice.axis);
  const std::string size = measure.kernel().out(0);
  const int64_t step = step_of(*slice.written);
  const std::string least = step > 0 ? "0" : "-1";
  const std::string most = value("add", {size, least});
  Names bounds;
  for (const std::string& given : slice.operands) {
    // This takes any integer and gives an INT64.
    const std::string bound = value("check_range", {given, std::to_string(INT64_MIN)});
    const std::string counted =
        value("where", {value("less", {bound, "0"}), value("add", {bound, size}), bound});
    bounds.push_back(value("clip", {counted, least, most}));
  }
  return value("range", {bounds[0], bounds[1], std::to_string(step)});
}

// x[i][j] = v changes a copy of x[i], and puts that back.
void BlockEmitter::store(const std::string& whole, std::span<const Selector> selectors,
                         const std::string& value, Span span) {
  if (selectors.empty()) {
    add_kernel({span, {whole}}, "assign", {value});
    return;
  }
  const Selector& first = selectors.front();
  std::string part = value;
  if (selectors.size() > 1) {
    part = private_variable(whole);
    load({first.span, {part}}, whole, selectors.first(1));
    store(part, selectors.subspan(1), value, span);
  }
  const std::string index =
      first.written->kind == Syntax::kSlice ? positions_in(whole, first) : first.operands[0];
  proto::OpDesc& op = add_kernel({span, {whole}}, "scatter_slices", {whole, index, part});
  if (first.axis != 0) set_integer(op, "axis", first.axis);
  overload(op, Overload::kStore);
}

}  // namespace sluice::language
