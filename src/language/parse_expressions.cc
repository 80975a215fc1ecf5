#include <fmt/format.h>

#include <algorithm>

#include "base/limits.h"
#include "base/text.h"
#include "io/number.h"
#include "language/constants.h"
#include "language/operators.h"
#include "language/parser.h"
#include "program/descs.h"
#include "program/spelling.h"
#include "sluice/error.h"

namespace sluice::language {
namespace {

// Moves the parts, since an initializer list would copy them deeply.
template <class... Parts>
std::vector<Expression> parts_of(Parts... each) {
  std::vector<Expression> parts;
  (parts.push_back(std::move(each)), ...);
  return parts;
}

}  // namespace

Expression Parser::made(Expression::Kind kind, uint32_t first, std::string text,
                        std::vector<Expression> parts) {
  Expression whole{
      .kind = kind, .span = since(first), .text = std::move(text), .parts = std::move(parts)};
  for (const Expression& part : whole.parts) whole.depth = std::max(whole.depth, part.depth + 1);
  if (whole.depth > limits::kSourceNesting) refuse_nesting();
  return whole;
}

std::vector<Expression> Parser::expressions() {
  std::vector<Expression> all = parts_of(expression());
  while (accept_here(",")) all.push_back(expression());
  return all;
}

Expression Parser::expression(int least_precedence) {
  const uint32_t first = next_;
  Expression left = unary();
  while (is_same_statement()) {
    const Operator* found = find_operator(peek().text);
    if (found == nullptr || found->precedence < least_precedence) break;
    const std::string symbol(take().text);
    Expression right = expression(found->precedence + 1);
    if (std::optional<std::string> number = folded(left, symbol, right)) {
      left = made(Expression::Kind::kLiteral, first, *std::move(number));
    } else {
      left = made(Expression::Kind::kBinary, first, symbol,
                  parts_of(std::move(left), std::move(right)));
    }
  }
  return left;
}

Expression Parser::unary() {
  using enum Expression::Kind;
  const uint32_t first = next_;
  if (peek().is("-") || peek().is("!") || peek().is("<-") || peek().is("try")) {
    const Nested nested(*this, in_brackets_);
    Token& prefix = take();
    prefix.joins_next = !prefix.is("try");
    Expression operand = unary();
    if (prefix.is("-") && is_number(operand)) {
      const std::string& number = operand.text;
      return made(kLiteral, first, number[0] == '-' ? number.substr(1) : '-' + number);
    }
    const auto kind = prefix.is("try") ? kTry : prefix.is("<-") ? kReceive : kUnary;
    return made(kind, first, std::string(prefix.text), parts_of(std::move(operand)));
  }
  Expression value = primary();
  while (goes_on_with("[")) {
    take().joins_previous = true;
    std::vector<Expression> parts = parts_of(std::move(value));
    list_until("]", [&] { parts.push_back(subscript()); });
    if (parts.size() == 1) refuse(since(first), "the index is missing");
    value = made(kIndex, first, {}, std::move(parts));
  }
  return value;
}

Expression Parser::primary() {
  using enum Expression::Kind;
  const uint32_t first = next_;
  if (peek().is_name()) return word();
  if (peek().kind == Token::Kind::kNumber) return made(kLiteral, first, value_of(take()));
  if (peek().kind == Token::Kind::kString) return made(kString, first, value_of(take()));
  if (!peek().is("(") && !peek().is("[")) expected("a value");
  const bool is_array = take().is("[");
  std::vector<Expression> parts;
  list_until(is_array ? "]" : ")", [&] { parts.push_back(expression()); });
  if (is_array || parts.size() != 1) {
    return made(is_array ? kArray : kTuple, first, {}, std::move(parts));
  }
  parts[0].span = since(first);
  return std::move(parts[0]);
}

Expression Parser::word() {
  using enum Expression::Kind;
  const uint32_t first = next_;
  const Token& token = peek();
  const bool is_called = peek(1).is("(") && (in_brackets_ || !peek(1).starts_line);
  if (token.is("true") || token.is("false") || token.is("inf") || token.is("nan")) {
    return made(kLiteral, first, value_of(take()));
  }
  if (accept("_")) return made(kAbsent, first);
  if (dtype_spelled(token.text)) return is_called ? call(kBuiltIn, first) : tensor();
  if ((token.is("call") || token.is("kernel")) && peek(1).is_name() && !peek(1).starts_line &&
      !peek(1).is("if") && peek(2).is("(")) {
    return call(take().is("call") ? kFuncCall : kKernel, first);
  }
  if (is_called && (!is_keyword(token.text) || token.is("range"))) {
    return call(is_built_in(token.text) ? kBuiltIn : kCall, first);
  }
  if (is_keyword(token.text) && !peek(1).is("=")) expected("a value");
  return made(kName, first, name("a value"));
}

Expression Parser::call(Expression::Kind kind, uint32_t first) {
  std::string callee = value_of(take());
  const bool is_built_in = kind == Expression::Kind::kBuiltIn;
  if (is_built_in && (callee == "sleep" || callee == "ticker")) {
    return made(kind, first, std::move(callee), parts_of(duration()));
  }
  expect("(").joins_previous = true;
  std::vector<Expression> parts;
  list_until(")", [&] {
    const bool takes_type = is_built_in && (callee == "make" || callee == "link");
    const bool is_type = takes_type && at_type() && !dtype_spelled(peek().text);
    parts.push_back(is_type ? type_expression() : argument());
  });
  return made(kind, first, std::move(callee), std::move(parts));
}

Expression Parser::argument() {
  const uint32_t first = next_;
  if (peek().is_name() && peek(1).is("=")) {
    refuse({first + 1, first + 1}, "a named argument is written as NAME: VALUE");
  }
  if (!peek().is_name() || !peek(1).is(":")) return expression();
  std::string label = value_of(take());
  take();
  return made(Expression::Kind::kNamed, first, std::move(label), parts_of(expression()));
}

Expression Parser::duration() {
  expect("(").joins_previous = true;
  const Nested nested(*this, /*in_brackets=*/true);
  Expression length = expression();
  if (!accept("ms")) expected("the unit \"ms\"");
  expect(")");
  return length;
}

Expression Parser::subscript() {
  const uint32_t first = next_;
  if (accept("any")) {
    return made(Expression::Kind::kAny, first, peek().is("]") ? "" : name("a name for the index"));
  }
  const auto bound = [&] {
    return peek().is(":") || peek().is(",") || peek().is("]") ? Expression() : expression();
  };
  Expression start = peek().is(":") ? Expression() : expression();
  if (!peek().is(":")) return start;
  std::vector<Expression> parts = parts_of(std::move(start));
  while (parts.size() < 3 && peek().is(":")) {
    take().joins_next = true;
    parts.push_back(bound());
  }
  parts.resize(3);
  return made(Expression::Kind::kSlice, first, {}, std::move(parts));
}

Expression Parser::tensor() {
  const uint32_t first = next_;
  const bool has_shape = peek(1).is("[");
  auto declared = std::make_shared<const proto::Type>(type());
  std::vector<Expression> values;
  bool is_hex = false;
  if (has_shape) {
    Token& opening = expect("{");
    opening.joins_previous = opening.joins_next = true;
    is_hex = accept("hex");
    list_until("}", [&] { values.push_back(expression()); });
    tokens_[next_ - 1].joins_previous = true;
  }
  Expression whole = made(has_shape ? Expression::Kind::kTensor : Expression::Kind::kType, first,
                          is_hex ? "hex" : "", std::move(values));
  whole.type = std::move(declared);
  return whole;
}

Expression Parser::send(Expression channel) {
  const uint32_t first = channel.span.first;
  take();
  const uint32_t start = next_;
  std::vector<Expression> values = expressions();
  Expression message = values.size() == 1
                           ? std::move(values[0])
                           : made(Expression::Kind::kTuple, start, {}, std::move(values));
  return made(Expression::Kind::kSend, first, {}, parts_of(std::move(channel), std::move(message)));
}

bool Parser::at_type() {
  const Token& token = peek();
  return dtype_spelled(token.text) ||
         (peek(1).is("<") &&
          (token.is("channel") || token.is("list") || token.is("map") || token.is("resource")));
}

Expression Parser::type_expression() {
  const uint32_t first = next_;
  std::vector<Expression> parts;
  auto given = std::make_shared<const proto::Type>(type(&parts));
  Expression whole = made(Expression::Kind::kType, first, {}, std::move(parts));
  whole.type = std::move(given);
  return whole;
}

proto::Type Parser::type(std::vector<Expression>* parts) {
  if (!at_type()) expected("a type, such as INT64, FLOAT32[2, 3] or channel<STRING>");
  const Nested nested(*this, in_brackets_);
  const uint32_t first = next_;
  const Token& kind = take();
  proto::Type desc;
  if (const std::optional<DType> dtype = dtype_spelled(kind.text)) {
    desc.set_dtype(static_cast<proto::DType>(*dtype));
    if (!goes_on_with("[")) return desc;
    take().joins_previous = true;
    list_until("]", [&] {
      const Expression size = expression();
      const std::optional<int64_t> value = integer_of(size);
      if (!value) refuse(size.span, "a size is a whole number, or -1 for any");
      desc.add_shape(*value);
    });
    return desc;
  }
  Token& opening = take();
  opening.joins_previous = opening.joins_next = true;
  if (kind.is("channel")) {
    proto::ChannelType& channel = *desc.mutable_channel();
    list_until(">", [&] { *channel.add_elements() = type(); });
  } else {
    if (kind.is("list")) *desc.mutable_list() = type();
    if (kind.is("map")) desc = map_type(first, parts);
    if (kind.is("resource") && peek().is("map") && at_type()) desc = type();
    if (kind.is("resource") && desc.resource().empty()) desc.set_resource(name("its kind"));
    expect(">");
  }
  tokens_[next_ - 1].joins_previous = true;
  return desc;
}

proto::Type Parser::map_type(uint32_t first, std::vector<Expression>* parts) {
  Expression key = type_expression();
  expect(",");
  Expression value = type_expression();
  proto::Type desc;
  try {
    desc.set_resource(fmt::format("map<{}, {}>", to_string(from_desc(*key.type)),
                                  to_string(from_desc(*value.type))));
  } catch (const Error& error) {
    refuse(since(first), error.what());
  }
  if (parts != nullptr) *parts = parts_of(std::move(key), std::move(value));
  return desc;
}

}  // namespace sluice::language
