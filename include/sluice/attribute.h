#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "sluice/type.h"

#pragma GCC visibility push(default)
namespace sluice {

/// A kernel's setting that is fixed in the program. At most one of its fields is set; a single
/// number or string is a list of one, and a flag is the integer 0 or 1.
struct Attribute {
  Attribute() = default;
  template <std::integral T>
  Attribute(T value) : ints{static_cast<int64_t>(value)} {}
  Attribute(double value) : floats{value} {}
  Attribute(const char* value) : strings{value} {}
  Attribute(std::string value) : strings{std::move(value)} {}
  Attribute(DType value) : dtype(value) {}
  Attribute(std::vector<int64_t> values) : ints(std::move(values)) {}
  Attribute(std::vector<double> values) : floats(std::move(values)) {}
  Attribute(std::vector<std::string> values) : strings(std::move(values)) {}
  Attribute(const Shape& shape) : ints(shape.begin(), shape.end()) {}

  std::vector<int64_t> ints;
  std::vector<double> floats;
  std::vector<std::string> strings;
  std::optional<DType> dtype;
};

using Attributes = std::map<std::string, Attribute, std::less<>>;

}  // namespace sluice
#pragma GCC visibility pop
