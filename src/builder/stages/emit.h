// Short runs of ops that both stages and the batcher emit.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/builder.h"

namespace sluice {

template <class T>
std::vector<T> all_but_first(const std::vector<T>& items, size_t dropped = 1) {
  return {items.begin() + dropped, items.end()};
}

inline std::vector<Operand> as_operands(const std::vector<Var>& vars) {
  return {vars.begin(), vars.end()};
}

std::vector<Type> types_of(const std::vector<Var>& vars);
std::string describe_types(const std::vector<Type>& types);

// With a new first axis of unknown size, or without the first. Both throw for a type that does not
// allow it.
std::vector<Type> stacked_types(const std::vector<Type>& types, Origin origin);
std::vector<Type> row_types(const std::vector<Type>& types, Origin origin);

// `value` as INT64. The run fails, calling it `what`, unless it is within the bounds.
Var checked_range(Builder& b, const Operand& value, std::string what, const Operand& least,
                  const std::optional<Operand>& most, Origin origin);

// Row `index` of each tensor, or the rows that a vector of indices names.
std::vector<Var> gather_rows(const std::vector<Var>& tensors, const Operand& index, Origin origin);
// Row `index` of each tensor without a copy, for tensors that stay in memory anyway.
std::vector<Var> view_rows(const std::vector<Var>& tensors, const Operand& index, Origin origin);

// A sequence of tuples, kept as one list variable for each of their values.
class Tuples {
 public:
  Tuples(Builder& b, const std::vector<Type>& types, Origin origin);

  void append(const std::vector<Var>& values) const;
  void assign(const Tuples& other) const;
  void clear() const;
  std::vector<Var> at(const Operand& position) const;
  // Puts `values` at the position, and returns what was there.
  std::vector<Var> exchange(const Operand& position, const std::vector<Var>& values) const;
  void drop_last() const;
  // Each column along a new first axis.
  std::vector<Var> stack() const;
  // Each column along an axis that it has.
  std::vector<Var> concat(int axis = 0) const;

 private:
  std::vector<Var> join(const Attributes& attributes) const;

  Origin origin_;
  std::vector<Var> lists_;
};

}  // namespace sluice
