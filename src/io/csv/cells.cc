#include "io/csv/cells.h"

#include <algorithm>
#include <array>

#include "io/number.h"
#include "io/utf8.h"

namespace sluice::csv {
namespace {

constexpr std::string_view kDigits = "0123456789";

std::string_view without_sign(std::string_view text) {
  for (const std::string_view sign : {"-", "+", "\u2212"}) {
    if (text.starts_with(sign)) return text.substr(sign.size());
  }
  return text;
}

}  // namespace

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of(" \t"), text.size()));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

bool is_missing(std::string_view text) {
  constexpr std::array<std::string_view, 9> kWords = {"",     "na",   "n/a", "#n/a", "<na>",
                                                      "null", "none", "?",   "-"};
  return std::ranges::find(kWords, lower_case(trimmed(text))) != kWords.end();
}

bool is_number(std::string_view text) {
  double value = 0;
  return parse_value(with_decimal_point(trimmed(text)), value) != Parsed::kMalformed;
}

bool is_word(std::string_view text) {
  const bool spreadsheet_error =
      text.starts_with('#') && (text.ends_with('!') || text.ends_with('?'));
  if (spreadsheet_error || is_missing(text) || is_number(text)) return false;
  return without_sign(trimmed(text)).find_first_of(".0123456789") != 0;
}

bool may_be_grouped(std::string_view text) {
  text = without_sign(text);
  const size_t mark = text.find_first_not_of(kDigits);
  return mark >= 1 && mark <= 3 && text[0] != '0' && text.size() == mark + 4 &&
         (text[mark] == '.' || text[mark] == ',') && text.find_last_not_of(kDigits) == mark;
}

bool has_adjacent_numbers(const Record& row) {
  auto both_numbers = [](const Cell& a, const Cell& b) {
    return is_number(a.text) && is_number(b.text);
  };
  return std::ranges::adjacent_find(row.cells, both_numbers) != row.cells.end();
}

bool holds_aligned_numbers(std::string_view text) {
  if (text.find_first_of(" \t") == std::string_view::npos) return false;
  Record record;
  split_record(text, true, {kAligned}, record);
  return has_adjacent_numbers(record);
}

bool may_be_grouped_by_spaces(std::string_view text) {
  text = without_sign(trimmed(text));
  size_t at = text.find_first_not_of(kDigits);
  if (at < 1 || at > 3 || text[0] == '0' || text[at] != ' ') return false;
  for (; at < text.size() && text[at] == ' '; at += 4) {
    if (std::min(text.find_first_not_of(kDigits, at + 1), text.size()) != at + 4) return false;
  }
  return text.find_first_of(" \t", at) == std::string_view::npos;
}

std::optional<char> proven_decimal(std::string_view text) {
  const size_t mark = text.find_first_of(".,");
  if (mark == std::string_view::npos || may_be_grouped(text) || !is_number(text)) return {};
  return text[mark];
}

std::string with_decimal_point(std::string_view text) {
  std::string result(text);
  std::ranges::replace(result, ',', '.');
  return result;
}

}  // namespace sluice::csv
