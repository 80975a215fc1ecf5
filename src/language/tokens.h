// The words of a source file. docs/language.md has the grammar.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "language/errors.h"

namespace sluice::language {

struct Token {
  enum class Kind : uint8_t { kWord, kQuotedName, kNumber, kString, kSymbol, kComment, kEnd };

  // Whether it is this symbol, or this word outside backticks.
  bool is(std::string_view spelling) const { return text == spelling; }
  bool is_name() const { return kind == Kind::kWord || kind == Kind::kQuotedName; }

  std::string_view text;  // As it is written.
  Position position{};
  Kind kind = Kind::kEnd;
  bool starts_line = false;

  // Set by the parser, for the formatter.
  bool joins_previous = false;
  bool joins_next = false;
  bool starts_statement = false;
  bool is_block_brace = false;
};

// From one token to another, both included.
struct Span {
  uint32_t first = 0;
  uint32_t last = 0;
};

struct Tokens {
  Position position_of(Span span) const;
  // On one line, spaced as `sluice fmt` does, and cut with "..." after about `most` bytes.
  std::string text_of(Span span, size_t most) const;

  std::vector<Token> code;  // The last is a kEnd.
  std::vector<Token> comments;
};

// The tokens point into `text`. Throws InvalidProgram if it is not UTF-8 or is past a limit.
Tokens read_tokens(std::string_view text, Errors& errors);

// A name or a string without its quotes and escapes, or a number as the format writes it.
std::string value_of(const Token& token);

bool has_space_between(const Token& left, const Token& right);

}  // namespace sluice::language
