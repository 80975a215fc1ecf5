#include "compiler/views/literals.h"

#include <boost/algorithm/hex.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "base/text.h"
#include "compiler/views/labels.h"
#include "program/literal.h"
#include "program/spelling.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

constexpr std::string_view kHex = "hex ";

// The shortest text that reads back as the same number, and as a float.
template <std::floating_point T>
std::string real_text(T value) {
  const std::string text = fmt::format("{}", value);
  return natural_dtype(text) == DType::kInt64 ? text + ".0" : text;
}

template <class T>
std::string element_text(const T& value, bool is_whole) {
  if constexpr (std::same_as<T, std::string>) {
    return quote(is_whole ? value : abridged(value));
  } else if constexpr (NarrowFloat<T>) {
    return real_text(static_cast<float>(value));
  } else if constexpr (std::floating_point<T>) {
    return real_text(value);
  } else if constexpr (std::same_as<T, bool>) {
    return value ? "true" : "false";
  } else {
    return std::to_string(value);
  }
}

// Whether `value` is a NaN with non-default bits, which writing "nan" would lose.
template <class T>
bool is_odd_nan(T value) {
  if constexpr (FloatElement<T>) {
    using Bytes = std::array<std::byte, sizeof(T)>;
    return std::isnan(value) && std::bit_cast<Bytes>(value) != std::bit_cast<Bytes>(T(NAN));
  }
  return false;
}

template <class T>
std::string elements_text(std::span<const T> values, bool is_whole) {
  constexpr size_t kMostShown = 12;
  constexpr size_t kMostListed = 64;
  if (!is_whole && values.size() > kMostShown) return "...";
  if constexpr (!std::same_as<T, std::string>) {
    if (is_whole && (values.size() > kMostListed || std::ranges::any_of(values, is_odd_nan<T>))) {
      std::string text = std::string(kHex) + '"';
      const auto* bytes = reinterpret_cast<const unsigned char*>(values.data());
      boost::algorithm::hex_lower(bytes, bytes + values.size_bytes(), std::back_inserter(text));
      return text += '"';
    }
  }
  std::vector<std::string> parts;
  parts.reserve(values.size());
  for (const T& value : values) parts.push_back(element_text(value, is_whole));
  return join(parts);
}

std::string values_text(const Tensor& tensor, bool is_whole) {
  return visit_any(tensor.dtype(),
                   [&]<class T>() { return elements_text(tensor.values<T>(), is_whole); });
}

}  // namespace

std::string type_text(const Type& type) {
  if (type.is_tensor()) return to_string(type);
  if (type.kind() == Type::Kind::kResource) {
    const std::string& kind = type.resource_kind();
    return kind.starts_with("map<") ? kind : "resource<" + spelled_operand(kind) + ">";
  }
  std::vector<std::string> elements;
  for (const Type& element : type.elements()) elements.push_back(type_text(element));
  return (type.kind() == Type::Kind::kList ? "list<" : "channel<") + join(elements) + ">";
}

std::string number_text(const Tensor& scalar) {
  const std::string text = values_text(scalar, /*is_whole=*/true);
  return text.starts_with(kHex) ? tensor_literal(scalar, /*is_whole=*/true) : text;
}

std::string tensor_literal(const ir::StoredTensor& tensor, bool is_whole) {
  const Type type = tensor.type();
  std::string values = values_text(tensor.values, is_whole);
  if (values.starts_with(kHex) && tensor.fills) values = "nan";  // Bytes cannot fill a shape.
  if (!type.is_scalar() || values.starts_with(kHex)) {
    return fmt::format("{}{}{{{}}}", to_string(type.dtype()), to_string(type.shape()), values);
  }
  const bool is_natural = type.dtype() == DType::kString ||
                          (is_literal(values) && natural_dtype(values) == type.dtype());
  return is_natural ? values : to_string(type) + "(" + values + ")";
}

std::string attribute_literal(const Attribute& attribute) {
  if (attribute.dtype) return std::string(to_string(*attribute.dtype));
  std::vector<std::string> parts;
  parts.reserve(attribute.ints.size() + attribute.floats.size() + attribute.strings.size());
  for (const int64_t value : attribute.ints) parts.push_back(std::to_string(value));
  for (const double value : attribute.floats) parts.push_back(real_text(value));
  for (const std::string& value : attribute.strings) parts.push_back(quote(value));
  return parts.size() == 1 ? parts[0] : "[" + join(parts) + "]";
}

}  // namespace sluice
