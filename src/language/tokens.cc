#include "language/tokens.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "base/fail.h"
#include "base/limits.h"
#include "base/text.h"
#include "io/file.h"
#include "io/utf8.h"
#include "program/spelling.h"

namespace sluice::language {
namespace {

constexpr size_t kNone = std::string_view::npos;

template <class T>
bool read_hexadecimal(std::string_view digits, T& value) {
  const auto [end, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), value, 16);
  return error == std::errc{} && end == digits.data() + digits.size();
}

bool is_hexadecimal(std::string_view number) {
  return number.starts_with("0x") || number.starts_with("0X");
}

// Appends what the escape at the start of `text` stands for, and returns its length.
size_t read_escape(std::string_view text, std::string& value) {
  constexpr std::string_view kLetters = "ntr\\\"'`";
  constexpr std::string_view kMeanings = "\n\t\r\\\"'`";
  if (const size_t which = kLetters.find(text[1]); which != kNone) {
    value += kMeanings[which];
    return 2;
  }
  const size_t form = std::string_view("xuU").find(text[1]);
  if (form == kNone) fail("unknown escape; write \\\\ for a backslash, or use 'single quotes'");
  const size_t digits = size_t{2} << form;
  uint32_t code = 0;
  if (text.size() < 2 + digits || !read_hexadecimal(text.substr(2, digits), code)) {
    fail("\\{} needs {} hexadecimal digits", text[1], digits);
  }
  const auto bytes = form == 0 ? std::string(1, static_cast<char>(code))
                               : to_utf8(std::u32string(1, static_cast<char32_t>(code)));
  if (!bytes) fail("there is no character {}", text.substr(0, 2 + digits));
  value += *bytes;
  return 2 + digits;
}

std::string unquoted(std::string_view token) {
  std::string_view rest = token.substr(1, token.size() - 2);
  if (token[0] == '\'' || rest.find('\\') == kNone) return std::string(rest);
  std::string value;
  for (size_t escape = rest.find('\\'); escape != kNone; escape = rest.find('\\')) {
    value += rest.substr(0, escape);
    rest.remove_prefix(escape + read_escape(rest.substr(escape), value));
  }
  value += rest;
  if (!is_utf8(value)) fail("the escapes do not make UTF-8 text");
  return value;
}

std::string unexpected_character(std::string_view character) {
  if (character == "#") return "a comment begins with //";
  const char32_t code = to_utf32(character).value_or(U"?").at(0);
  const bool is_visible = code > ' ' && code < 0x7F;
  return "unexpected character " +
         (is_visible ? quote(character) : fmt::format("U+{:04X}", static_cast<uint32_t>(code)));
}

class Lexer {
 public:
  Lexer(std::string_view text, Errors& errors)
      : text_(text), rest_(without_bom(text)), errors_(errors) {}

  Tokens run() && {
    check_encoding();
    if (rest_.starts_with("#!")) add(Token::Kind::kComment, rest_of_line());
    while (!rest_.empty()) next();
    add(Token::Kind::kEnd, 0);
    return std::move(tokens_);
  }

 private:
  size_t rest_of_line() const { return std::min(rest_.find_first_of("\r\n"), rest_.size()); }

  Position here(size_t length) const {
    return {line_, column_, static_cast<int>(text_.size() - rest_.size()),
            static_cast<int>(length)};
  }

  void skip(size_t length) {
    for (size_t i = 0; i < length; ++i) {
      if (rest_[i] == '\n' || (rest_[i] == '\r' && !rest_.substr(i + 1).starts_with('\n'))) {
        ++line_;
        column_ = 1;
        is_new_line_ = is_new_line_of_code_ = true;
      } else if (!continues_character(rest_[i])) {
        ++column_;
      }
    }
    rest_.remove_prefix(length);
  }

  void check_encoding() {
    if (text_.starts_with("\xFF\xFE") || text_.starts_with("\xFE\xFF")) {
      errors_.give_up(here(0), "the text is UTF-16; save it as UTF-8");
    }
    if (is_utf8(rest_)) return;
    while (is_utf8(rest_.substr(0, rest_of_line()))) skip(rest_of_line() + 1);
    skip(std::ranges::find_if(rest_, [](char c) { return (c & 0x80) != 0; }) - rest_.begin());
    errors_.give_up(here(1), "this line is not UTF-8; save the file as UTF-8");
  }

  void add(Token::Kind kind, size_t length) {
    if (std::cmp_greater(tokens_.code.size() + tokens_.comments.size(), limits::kSourceTokens)) {
      errors_.give_up(here(length), fmt::format("a file has at most {} words, symbols and comments",
                                                limits::kSourceTokens));
    }
    const bool is_comment = kind == Token::Kind::kComment;
    (is_comment ? tokens_.comments : tokens_.code)
        .push_back({.text = rest_.substr(0, length),
                    .position = here(length),
                    .kind = kind,
                    .starts_line = is_comment ? is_new_line_ : is_new_line_of_code_});
    if (!is_comment) is_new_line_of_code_ = false;
    skip(length);
    is_new_line_ = false;
  }

  // The parser gets an empty string in its place, and so finds the line's other errors.
  void add_malformed(size_t length, const std::string& cause) {
    errors_.add(here(length), cause);
    add(Token::Kind::kString, length);
    tokens_.code.back().text = "''";
  }

  void next() {
    const char first = rest_[0];
    if (std::string_view(" \t\r\n\f").find(first) != kNone) return skip(1);
    if (rest_.starts_with("//")) return add(Token::Kind::kComment, rest_of_line());
    if (rest_.starts_with("/*")) return block_comment();
    if (first == '"' || first == '\'' || first == '`') return quoted();
    if (number_length(rest_) > 0) return number();
    if (const size_t length = name_length(rest_)) return add(Token::Kind::kWord, length);
    constexpr auto kPairs = std::to_array<std::string_view>(
        {"<-", "==", "!=", "<=", ">=", "&&", "||", "+=", "-=", "*=", "/=", "%=", "++", "--", ":="});
    if (std::ranges::find(kPairs, rest_.substr(0, 2)) != kPairs.end()) {
      return add(Token::Kind::kSymbol, 2);
    }
    if (std::string_view("(){}[]<>=+-*/%@!&|,;:").find(first) != kNone) {
      return add(Token::Kind::kSymbol, 1);
    }
    size_t length = 1;
    while (length < rest_.size() && continues_character(rest_[length])) ++length;
    errors_.add(here(length), unexpected_character(rest_.substr(0, length)));
    skip(first == '#' ? rest_of_line() : length);
  }

  void block_comment() {
    const size_t end = rest_.find("*/", 2);
    if (end == kNone) errors_.give_up(here(2), "this comment has no */ to end it");
    add(Token::Kind::kComment, end + 2);
  }

  void quoted() {
    const char mark = rest_[0];
    const auto is_in_line = [&](size_t at) {
      return at < rest_.size() && rest_[at] != '\n' && rest_[at] != '\r';
    };
    size_t end = 1;
    while (is_in_line(end) && rest_[end] != mark) {
      end += mark != '\'' && rest_[end] == '\\' && is_in_line(end + 1) ? 2 : 1;
    }
    if (!is_in_line(end)) return add_malformed(end, fmt::format("the closing {} is missing", mark));
    try {
      if (unquoted(rest_.substr(0, ++end)).empty() && mark == '`') fail("a name cannot be empty");
    } catch (const Error& error) {
      return add_malformed(end, error.what());
    }
    add(mark == '`' ? Token::Kind::kQuotedName : Token::Kind::kString, end);
  }

  void number() {
    const size_t length = number_length(rest_);
    size_t end = length;
    while (end < rest_.size() && continues_name(rest_[end]) && (rest_[end] & 0x80) == 0) ++end;
    const std::string_view all = rest_.substr(0, end);
    if (end == length || all.substr(length) == "ms") return add(Token::Kind::kNumber, length);
    uint64_t value = 0;
    if (is_hexadecimal(all) && read_hexadecimal(all.substr(2), value)) {
      return add(Token::Kind::kNumber, end);
    }
    add_malformed(end, "this is not a number, and a name cannot begin with a digit");
  }

  std::string_view text_;
  std::string_view rest_;
  Errors& errors_;
  Tokens tokens_;
  int line_ = 1;
  int column_ = 1;
  bool is_new_line_ = true;
  bool is_new_line_of_code_ = true;  // Comments aside.
};

}  // namespace

Position Tokens::position_of(Span span) const {
  Position position = code[span.first].position;
  const Position& last = code[span.last].position;
  position.length = last.offset + last.length - position.offset;
  return position;
}

std::string Tokens::text_of(Span span, size_t most) const {
  std::string text;
  for (uint32_t i = span.first; i <= span.last; ++i) {
    if (i > span.first && has_space_between(code[i - 1], code[i])) text += ' ';
    if (text.size() + code[i].text.size() > most) return text + "...";
    text += code[i].text;
  }
  return text;
}

Tokens read_tokens(std::string_view text, Errors& errors) { return Lexer(text, errors).run(); }

std::string value_of(const Token& token) {
  if (token.kind == Token::Kind::kString || token.kind == Token::Kind::kQuotedName) {
    return unquoted(token.text);
  }
  std::string text(token.text);
  if (token.kind != Token::Kind::kNumber) return text;
  uint64_t value = 0;
  if (is_hexadecimal(text) && read_hexadecimal(token.text.substr(2), value)) {
    return std::to_string(value);
  }
  std::erase(text, '_');
  return text[0] == '.' ? '0' + text : text;
}

bool has_space_between(const Token& left, const Token& right) {
  if (left.is("-") && right.text.starts_with('-')) return true;
  if (left.joins_next || right.joins_previous || left.is("(") || left.is("[")) return false;
  if (right.is(":") || right.is(";")) return left.is(",") || left.is(";") || left.is("for");
  return !right.is(")") && !right.is("]") && !right.is(",") && !(left.is("{") && right.is("}"));
}

}  // namespace sluice::language
