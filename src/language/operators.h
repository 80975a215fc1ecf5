#pragma once

#include <algorithm>
#include <array>
#include <string_view>

namespace sluice::language {

struct Operator {
  std::string_view symbol;
  int precedence;  // A higher one binds more tightly.
  std::string_view kernel;
};

inline constexpr auto kOperators = std::to_array<Operator>({
    {"||", 1, "logical_or"},
    {"|", 1, "logical_or"},
    {"&&", 2, "logical_and"},
    {"&", 2, "logical_and"},
    {"==", 3, "equal"},
    {"!=", 3, "not_equal"},
    {"<", 3, "less"},
    {"<=", 3, "less_equal"},
    {">", 3, "greater"},
    {">=", 3, "greater_equal"},
    {"+", 4, "add"},
    {"-", 4, "sub"},
    {"*", 5, "mul"},
    {"/", 5, "div"},
    {"%", 5, "mod"},
    {"@", 5, "matmul"},
});

inline const Operator* find_operator(std::string_view symbol) {
  const auto* found = std::ranges::find(kOperators, symbol, &Operator::symbol);
  return found == kOperators.end() ? nullptr : found;
}

}  // namespace sluice::language
