// Recursive descent. The members are defined in parse_statements.cc, with the declarations, and in
// parse_expressions.cc, with the types. A syntax error throws Mistake.
#pragma once

#include "base/function_ref.h"
#include "language/syntax.h"

namespace sluice::language {

class Parser {
 public:
  Parser(File& file, Errors& errors) : file_(file), tokens_(file.tokens.code), errors_(errors) {}

  void declarations();

 private:
  // Counts a level of nesting while it lives.
  class Nested {
   public:
    Nested(Parser& parser, bool in_brackets);
    Nested(const Nested&) = delete;
    Nested& operator=(const Nested&) = delete;
    ~Nested();

   private:
    Parser& parser_;
    bool was_in_brackets_;
  };

  Token& peek(size_t ahead = 0) { return tokens_[std::min(next_ + ahead, tokens_.size() - 1)]; }
  Token& take();
  // Outside brackets, a line break ends a statement wherever it could end.
  bool is_same_statement() { return in_brackets_ || !peek().starts_line; }
  bool goes_on_with(std::string_view spelling) {
    return is_same_statement() && peek().is(spelling);
  }
  bool accept(std::string_view spelling);
  bool accept_here(std::string_view spelling) { return is_same_statement() && accept(spelling); }
  Token& expect(std::string_view spelling);
  [[noreturn]] void expected(const std::string& what);
  [[noreturn]] void refuse(Span span, const std::string& cause) const;
  [[noreturn]] void refuse_nesting();
  Span since(uint32_t first) const { return {first, std::max(first, next_ - 1)}; }
  std::string name(const std::string& what);
  // Items between commas, with one more comma allowed at the end. The opening has been taken.
  void list_until(std::string_view closing, FunctionRef<void()> item);

  // parse_statements.cc
  void recovering(FunctionRef<void()> parse);
  void import();
  void func();
  std::vector<Port> ports(bool are_results);
  void port_details(Port& port);
  Statements braced(FunctionRef<void(Statements&)> contents);
  Statements block();
  void statements(Statements& list);
  void explain_foreign_word(Span statement) const;
  bool at_end_of_statement();
  Statement statement();
  Statement simple_statement();
  void check_target(const Expression& target) const;
  Statement if_statement();
  Statement for_statement();
  bool at_range();
  Statement range_statement(uint32_t first);
  Statement select_statement();
  Statement select_case();
  Statement scope_statement(Statement statement);
  Statement go_statement();

  // parse_expressions.cc
  Expression made(Expression::Kind kind, uint32_t first, std::string text = {},
                  std::vector<Expression> parts = {});
  std::vector<Expression> expressions();
  Expression expression(int least_precedence = 1);
  Expression unary();
  Expression primary();
  Expression word();
  Expression call(Expression::Kind kind, uint32_t first);
  Expression argument();
  Expression duration();
  Expression subscript();
  Expression tensor();
  Expression send(Expression channel);
  bool at_type();
  // For a map, `parts` gets its key and its value.
  proto::Type type(std::vector<Expression>* parts = nullptr);
  Expression type_expression();
  proto::Type map_type(uint32_t first, std::vector<Expression>* parts);

  File& file_;
  std::vector<Token>& tokens_;
  Errors& errors_;
  uint32_t next_ = 0;
  int depth_ = 0;
  bool in_brackets_ = false;
};

}  // namespace sluice::language
