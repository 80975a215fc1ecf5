#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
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

/// An op's attributes, checked against those that its kernel takes and with the fallbacks filled
/// in. Reading an attribute that is absent or of another kind throws Error, except that a list
/// reads as empty.
class CheckedAttributes {
 public:
  CheckedAttributes() = default;
  explicit CheckedAttributes(Attributes values) : values_(std::move(values)) {}

  bool has(std::string_view name) const { return values_.contains(name); }
  int64_t integer(std::string_view name) const;
  bool flag(std::string_view name) const { return integer(name) != 0; }
  double real(std::string_view name) const;
  const std::string& text(std::string_view name) const;
  DType dtype(std::string_view name) const;
  std::span<const int64_t> integers(std::string_view name) const;
  std::span<const double> reals(std::string_view name) const;
  std::span<const std::string> texts(std::string_view name) const;
  const Attributes& all() const { return values_; }

 private:
  Attributes values_;
};

}  // namespace sluice
#pragma GCC visibility pop
