#include "language/parser.h"

#include <fmt/format.h>

#include "base/limits.h"
#include "base/text.h"
#include "program/spelling.h"

namespace sluice::language {

File parse(const Source& source) {
  Errors errors(source);
  File file{.tokens = read_tokens(source.text, errors)};
  Parser(file, errors).declarations();
  errors.throw_any();
  return file;
}

Parser::Nested::Nested(Parser& parser, bool in_brackets)
    : parser_(parser), was_in_brackets_(parser.in_brackets_) {
  if (parser.depth_ == limits::kSourceNesting) parser.refuse_nesting();
  ++parser.depth_;
  parser.in_brackets_ = in_brackets;
}

Parser::Nested::~Nested() {
  --parser_.depth_;
  parser_.in_brackets_ = was_in_brackets_;
}

Token& Parser::take() {
  Token& token = peek();
  if (token.kind != Token::Kind::kEnd) ++next_;
  return token;
}

bool Parser::accept(std::string_view spelling) {
  if (!peek().is(spelling)) return false;
  take();
  return true;
}

Token& Parser::expect(std::string_view spelling) {
  if (!peek().is(spelling)) expected(quote(spelling));
  return take();
}

void Parser::expected(const std::string& what) {
  const Token& found = peek();
  if (found.is(":="))
    refuse({next_, next_}, "write = for :=; a variable belongs to its whole func");
  const bool is_end = found.kind == Token::Kind::kEnd;
  if (next_ == 0 || found.starts_statement || (!found.starts_line && !is_end)) {
    const std::string text = file_.tokens.text_of({next_, next_}, 40);
    refuse({next_, next_},
           fmt::format("expected {}, not {}", what, is_end ? "the end of the file" : quote(text)));
  }
  // What is missing belongs on the line before.
  const Token& last = tokens_[next_ - 1];
  throw Mistake{{last.position.line, last.position.column + count_characters(last.text),
                 last.position.offset + last.position.length, 0},
                "expected " + what};
}

void Parser::refuse(Span span, const std::string& cause) const {
  throw Mistake{file_.tokens.position_of(span), cause};
}

void Parser::refuse_nesting() {
  errors_.give_up(peek().position, fmt::format("expressions and statements nest at most {} deep",
                                               limits::kSourceNesting));
}

std::string Parser::name(const std::string& what) {
  const bool is_next_statement = peek().starts_line && !peek().starts_statement && !in_brackets_;
  if (!peek().is_name() || (is_next_statement && is_keyword(peek().text))) expected(what);
  if (is_keyword(peek().text)) {
    refuse({next_, next_}, fmt::format("{} is a keyword; to use it as a name, write {}",
                                       quote(peek().text), in_backticks(peek().text)));
  }
  return value_of(take());
}

void Parser::list_until(std::string_view closing, FunctionRef<void()> item) {
  const Nested nested(*this, /*in_brackets=*/true);
  while (!accept(closing)) {
    item();
    if (!accept(",") && !peek().is(closing)) expected("\",\" or " + quote(closing));
  }
}

}  // namespace sluice::language
