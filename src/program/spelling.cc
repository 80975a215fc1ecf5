#include "program/spelling.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "program/literal.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

using namespace std::string_view_literals;

bool is_decimal_digit(char c) { return c >= '0' && c <= '9'; }

// Spaces, quotes, dashes, arrows and operators beyond ASCII come in with pasted text, and would
// make names that nobody can tell apart.
bool starts_with_punctuation(std::string_view text) {
  if (text.starts_with("\u00B5")) return false;  // Micro.
  constexpr std::array kStarts{"\xC2"sv,     "\u00D7"sv,   "\u00F7"sv,   "\xE2\x80"sv, "\xE2\x81"sv,
                               "\xE2\x86"sv, "\xE2\x88"sv, "\xE2\x89"sv, "\u3000"sv,   "\uFEFF"sv};
  return std::ranges::any_of(kStarts, [&](auto start) { return text.starts_with(start); });
}

bool is_plain_name(std::string_view name) {
  return !name.empty() && name_length(name) == name.size() && !is_keyword(name);
}

}  // namespace

int count_characters(std::string_view text) {
  return static_cast<int>(text.size() - std::ranges::count_if(text, continues_character));
}

bool continues_name(char byte) {
  const char lower = static_cast<char>(byte | 0x20);
  return (byte & 0x80) != 0 || (lower >= 'a' && lower <= 'z') || is_decimal_digit(byte) ||
         byte == '_' || byte == '.';
}

size_t name_length(std::string_view text) {
  if (text.empty() || is_decimal_digit(text[0]) || text[0] == '.') return 0;
  size_t length = 0;
  while (length < text.size() && continues_name(text[length]) &&
         ((text[length] & 0x80) == 0 || !starts_with_punctuation(text.substr(length)))) {
    ++length;
  }
  return length;
}

size_t number_length(std::string_view text) {
  const auto is_digit_at = [&](size_t at) {
    return at < text.size() && is_decimal_digit(text[at]);
  };
  const auto is_at = [&](size_t at, std::string_view any) {
    return at < text.size() && any.find(text[at]) != std::string_view::npos;
  };
  const auto after_digits = [&](size_t at) {
    while (is_digit_at(at) || (is_at(at, "_") && is_digit_at(at - 1) && is_digit_at(at + 1))) ++at;
    return at;
  };
  size_t end = after_digits(0);
  if (is_at(end, ".") && (end > 0 || is_digit_at(1))) end = after_digits(end + 1);
  if (end == 0 || !is_at(end, "eE")) return end;
  const size_t exponent = end + (is_at(end + 1, "+-") ? 2 : 1);
  return is_digit_at(exponent) ? after_digits(exponent) : end;
}

std::optional<DType> dtype_spelled(std::string_view word) {
  if (word.empty() || word[0] < 'A' || word[0] > 'Z') return std::nullopt;
  for (const DType dtype : kDTypes) {
    if (to_string(dtype) == word) return dtype;
  }
  return std::nullopt;
}

bool is_keyword(std::string_view word) {
  constexpr std::array kKeywords{
      "_"sv,     "any"sv,   "break"sv,  "case"sv,  "continue"sv, "default"sv, "else"sv,
      "false"sv, "for"sv,   "func"sv,   "go"sv,    "if"sv,       "import"sv,  "inf"sv,
      "nan"sv,   "range"sv, "return"sv, "scope"sv, "select"sv,   "true"sv,    "try"sv};
  return std::ranges::binary_search(kKeywords, word) || dtype_spelled(word);
}

bool is_built_in(std::string_view word) {
  constexpr std::array kBuiltIn{
      "all_gather"sv, "all_reduce"sv, "append"sv, "barrier"sv, "broadcast"sv, "cap"sv,
      "close"sv,      "copy"sv,       "delete"sv, "fail"sv,    "gradients"sv, "len"sv,
      "link"sv,       "make"sv,       "print"sv,  "sleep"sv,   "ticker"sv};
  return std::ranges::binary_search(kBuiltIn, word);
}

std::string in_backticks(std::string_view name) {
  const std::string quoted = quote(name);
  std::string text = "`";
  for (const char c : std::string_view(quoted).substr(1, quoted.size() - 2)) {
    if (c == '`') text += '\\';
    text += c;
  }
  return text + '`';
}

std::string spelled_operand(std::string_view operand) {
  if (!is_literal(operand)) {
    return is_plain_name(operand) ? std::string(operand) : in_backticks(operand);
  }
  const std::string_view digits = operand.substr(operand[0] == '-' ? 1 : 0);
  const bool is_number = !digits.empty() && number_length(digits) == digits.size() &&
                         digits[0] != '.' && digits.find('_') == std::string_view::npos;
  const bool is_word = operand == "true" || operand == "false" || operand == "-inf";
  return is_number || is_word ? std::string(operand) : in_backticks(operand);
}

std::string spelled_label(std::string_view name) {
  return !name.empty() && name_length(name) == name.size() ? std::string(name) : in_backticks(name);
}

std::string spelled_callee(std::string_view name) {
  const bool is_plain = name == "range" || (is_plain_name(name) && !is_built_in(name));
  return is_plain ? std::string(name) : in_backticks(name);
}

}  // namespace sluice
