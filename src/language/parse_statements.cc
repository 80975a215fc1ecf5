#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "language/parser.h"
#include "program/spelling.h"

namespace sluice::language {

// After a mistake, skips the rest of the statement: its line, the braces that open there, and the
// lines that are indented below it.
void Parser::recovering(FunctionRef<void()> parse) {
  const uint32_t first = next_;
  peek().starts_statement = true;
  try {
    return parse();
  } catch (const Mistake& mistake) {
    errors_.add(mistake.position, mistake.cause);
  }
  int open = 0;
  for (uint32_t i = first; i < next_; ++i) open += tokens_[i].is("{") - tokens_[i].is("}");
  for (; peek().kind != Token::Kind::kEnd; take()) {
    const Token& token = peek();
    const bool is_outdented = token.starts_line && !token.is(")") && !token.is("]") &&
                              token.position.column <= tokens_[first].position.column;
    if (next_ > first && token.is("func") && token.starts_line) return;
    if (next_ > first && open <= 0 && (is_outdented || (token.is("}") && depth_ > 0))) return;
    open += token.is("{") - token.is("}");
  }
}

void Parser::declarations() {
  while (peek().kind != Token::Kind::kEnd) {
    if (accept(";")) continue;
    recovering([&] {
      if (peek().is("import")) return import();
      if (peek().is("blocks")) refuse({next_, next_}, "this is protobuf text, not a .sl program");
      if (!peek().is("func")) expected(R"("func" or "import")");
      func();
    });
  }
}

void Parser::import() {
  const uint32_t first = next_++;
  Import one;
  if (peek().kind != Token::Kind::kString) one.name = name("a name, or a path in quotes");
  if (peek().kind != Token::Kind::kString) expected("a path in quotes");
  one.path = value_of(take());
  one.span = since(first);
  file_.imports.push_back(std::move(one));
}

void Parser::func() {
  take();
  Func one{.span = {next_, next_}};
  if (is_built_in(peek().text)) {
    refuse(one.span, quote(peek().text) + " is built in; give the func another name");
  }
  one.name = peek().is("range") ? value_of(take()) : name("the func's name");
  expect("(").joins_previous = true;
  one.params = ports(/*are_results=*/false);
  if (accept("(")) {
    one.results = ports(/*are_results=*/true);
  } else if (at_type()) {
    const uint32_t first = next_;
    auto declared = std::make_shared<const proto::Type>(type());
    one.results.push_back({.span = since(first), .type = std::move(declared)});
  }
  for (size_t i = 0; i < one.results.size(); ++i) {
    std::string& result = one.results[i].name;
    if (result.empty()) result = one.results.size() == 1 ? "result" : fmt::format("result{}", i);
  }
  one.body = block();
  file_.funcs.push_back(std::move(one));
}

// In `a, b INT64`, both have the type.
std::vector<Port> Parser::ports(bool are_results) {
  std::vector<Port> all;
  size_t typed = 0;
  list_until(")", [&] {
    const uint32_t first = next_;
    Port& port = all.emplace_back(Port{.span = {first, first}});
    if (!are_results || !at_type()) {
      if (at_type()) refuse(port.span, "a param's name comes before its type");
      port.name = name("a name");
      if (peek().is(",") && !peek(1).is(")")) return;
    }
    const auto declared = std::make_shared<const proto::Type>(type());
    for (; typed < all.size(); ++typed) all[typed].type = declared;
    port_details(port);
    port.span = since(first);
  });
  return all;
}

void Parser::port_details(Port& port) {
  if (accept("tied")) {
    expect("(").joins_previous = true;
    port.tied_to = name("the name of a param");
    expect(")");
  }
  port.optional = accept("optional");
  if (accept("=")) port.initial = expression();
}

Statements Parser::braced(FunctionRef<void(Statements&)> contents) {
  Token& opening = expect("{");
  opening.is_block_brace = true;
  const Nested nested(*this, /*in_brackets=*/false);
  Statements list;
  contents(list);
  if (!peek().is("}")) {
    errors_.add(peek().position, "expected \"}\"", opening.position, "to close this");
    return list;
  }
  take().is_block_brace = true;
  return list;
}

Statements Parser::block() {
  return braced([&](Statements& list) {
    for (statements(list); peek().is("case") || peek().is("default"); statements(list)) {
      recovering([&] { refuse({next_, next_}, "this case is not directly inside a select"); });
    }
  });
}

void Parser::statements(Statements& list) {
  while (peek().kind != Token::Kind::kEnd && !peek().is("}") && !peek().is("case") &&
         !peek().is("default") && !(peek().is("func") && peek().starts_line)) {
    if (accept(";")) continue;
    recovering([&] {
      list.push_back(statement());
      if (at_end_of_statement()) return;
      explain_foreign_word(list.back().span);
      expected("the end of the statement");
    });
  }
}

void Parser::explain_foreign_word(Span statement) const {
  static const std::map<std::string_view, std::string_view> kInstead = {
      {"const", "assign a variable"},
      {"defer", "put the work after a scope"},
      {"elif", "write else if"},
      {"let", "a first assignment makes a variable"},
      {"switch", "write if and else if"},
      {"var", "a first assignment makes a variable"},
      {"while", "write for"}};
  const auto found = kInstead.find(tokens_[statement.first].text);
  if (found == kInstead.end()) return;
  refuse({statement.first, statement.first},
         fmt::format("there is no {}; {}", found->first, found->second));
}

bool Parser::at_end_of_statement() {
  return peek().starts_line || peek().is(";") || peek().is("}") || peek().kind == Token::Kind::kEnd;
}

Statement Parser::statement() {
  using enum Statement::Kind;
  const uint32_t first = next_;
  if (peek().is("if")) return if_statement();
  if (peek().is("for")) return for_statement();
  if (peek().is("select")) return select_statement();
  if (peek().is("go")) return go_statement();
  if (peek().is("scope")) return scope_statement({.span = {first, first}});
  if (accept("break")) return {.kind = kBreak, .span = since(first)};
  if (accept("continue")) return {.kind = kContinue, .span = since(first)};
  if (!accept("return")) return simple_statement();
  std::vector<Expression> values;
  if (!at_end_of_statement()) values = expressions();
  return {.kind = kReturn, .span = since(first), .values = std::move(values)};
}

Statement Parser::simple_statement() {
  Statement one{.span = {next_, next_}, .values = expressions()};
  const std::string_view symbol = is_same_statement() ? peek().text : "";
  const bool is_step = symbol == "++" || symbol == "--";
  const bool is_update = is_step || (symbol.size() == 2 && symbol[1] == '=' && symbol != ":=");
  if (symbol == "=" || is_update) {
    one.targets = std::exchange(one.values, {});
    for (const Expression& target : one.targets) check_target(target);
    take().joins_previous = is_step;
    if (!is_update && peek().is("scope")) return scope_statement(std::move(one));
    one.values =
        is_step ? std::vector{made(Expression::Kind::kLiteral, next_ - 1, "1")} : expressions();
  }
  if (is_update) {
    one.kind = Statement::Kind::kUpdate;
    one.text = symbol.substr(0, 1);
    if (one.targets.size() != 1 || one.values.size() != 1 || one.targets[0].is_absent()) {
      refuse(since(one.span.first), quote(symbol) + " takes one variable and one value");
    }
  } else if (one.values.size() == 1 && goes_on_with("<-")) {
    one.values[0] = send(std::move(one.values[0]));
  } else if (one.targets.empty() && (one.values.size() > 1 || symbol == ":=")) {
    expected("\"=\"");
  }
  one.span = since(one.span.first);
  return one;
}

void Parser::check_target(const Expression& target) const {
  using enum Expression::Kind;
  const Expression* base = &target;
  while (base->kind == kIndex) base = &base->parts.front();
  if (base->kind != kName && !target.is_absent()) {
    refuse(target.span, "only a variable, or a part of one, can be assigned");
  }
}

Statement Parser::if_statement() {
  Statement one{.kind = Statement::Kind::kIf};
  while (accept("if")) {
    one.values.push_back(expression());
    if (peek().is("=")) refuse({next_, next_}, "write == to compare, or assign before the if");
    one.bodies.push_back(block());
    if (!accept("else")) return one;
    tokens_[next_ - 1].starts_statement = true;
  }
  one.bodies.push_back(block());
  return one;
}

Statement Parser::for_statement() {
  const uint32_t first = next_++;
  if (at_range()) return range_statement(first);
  Statement loop{.kind = Statement::Kind::kLoop, .values = {{}}, .bodies = {{}, {}, {}}};
  Statements& start = loop.bodies[1];
  if (!peek().is("{") && !peek().is(";")) start.push_back(simple_statement());
  if (accept(";")) {
    if (!peek().is(";")) loop.values[0] = expression();
    expect(";");
    if (!peek().is("{")) loop.bodies[2].push_back(simple_statement());
  } else if (!start.empty()) {
    if (!start[0].targets.empty() || start[0].values.empty()) expected("\";\"");
    loop.values[0] = std::move(start[0].values[0]);
    start.clear();
  }
  loop.span = since(first);
  loop.bodies[0] = block();
  return loop;
}

bool Parser::at_range() {
  if (peek().is("range")) return true;
  size_t ahead = 0;
  while (peek(ahead).is_name() && peek(ahead + 1).is(",")) ahead += 2;
  return peek(ahead).is_name() && peek(ahead + 1).is("=") && peek(ahead + 2).is("range");
}

Statement Parser::range_statement(uint32_t first) {
  Statement loop{.kind = Statement::Kind::kRange};
  if (!peek().is("range")) {
    loop.targets = expressions();
    for (const Expression& target : loop.targets) check_target(target);
    expect("=");
  }
  expect("range");
  loop.values.push_back(expression());
  if (loop.values[0].kind == Expression::Kind::kReceive && accept("counting")) {
    loop.text = name("a name for the count");
  }
  loop.span = since(first);
  loop.bodies.push_back(block());
  return loop;
}

Statement Parser::select_statement() {
  const uint32_t first = next_++;
  Statement one{.kind = Statement::Kind::kSelect, .flag = accept("prioritized")};
  one.span = since(first);
  one.bodies.push_back(braced([&](Statements& cases) {
    while (peek().kind != Token::Kind::kEnd && !peek().is("}") && !peek().is("func")) {
      if (!accept(";")) recovering([&] { cases.push_back(select_case()); });
    }
  }));
  return one;
}

Statement Parser::select_case() {
  const uint32_t first = next_;
  Statement one{.kind = Statement::Kind::kCase, .values = {{}}};
  if (!accept("default")) {
    if (!accept("case")) expected(R"("case" or "default")");
    if (peek().is("after") && peek(1).is("(")) {
      take();
      one = {.kind = Statement::Kind::kTimeout, .values = {duration()}};
    } else {
      one = simple_statement();
      if (one.kind != Statement::Kind::kAssign || one.values.size() != 1) {
        refuse(one.span, "a case sends, receives, or waits with after(N ms)");
      }
      one.kind = Statement::Kind::kCase;
    }
  }
  one.values.push_back(accept_here("if") ? expression() : Expression());
  one.span = since(first);
  expect(":");
  statements(one.bodies.emplace_back());
  return one;
}

Statement Parser::scope_statement(Statement statement) {
  take();
  statement.kind = Statement::Kind::kScope;
  statement.flag = accept("cancel");
  statement.span = since(statement.span.first);
  statement.bodies.push_back(block());
  return statement;
}

Statement Parser::go_statement() {
  const uint32_t first = next_++;
  if (peek().is("func")) refuse(since(first), "write go { ... }; the body captures what it reads");
  Statement one{.kind = Statement::Kind::kGoBody};
  if (peek().is_name() && peek(1).is("{")) one.text = name("a name for the body");
  one.span = since(first);
  if (peek().is("{")) {
    one.bodies.push_back(block());
    return one;
  }
  if (!peek().is_name() || !peek(1).is("(")) expected("a call or \"{\"");
  if (is_built_in(peek().text)) refuse({next_, next_}, "go starts a func; put this in go { ... }");
  one.kind = Statement::Kind::kGo;
  one.values.push_back(call(Expression::Kind::kFuncCall, next_));
  one.span = since(first);
  return one;
}

}  // namespace sluice::language
