#include "kernels/kernel.h"

#include <algorithm>
#include <functional>

#include "base/fail.h"
#include "base/text.h"

namespace sluice {
namespace {

// An op has few attributes, and most differ in length: a scan compares less text than a search.
const Attribute* find_attribute(const Attributes& attributes, std::string_view name) {
  for (const auto& [own_name, attribute] : attributes) {
    // With a predicate, the few letters are compared in line rather than by a call of memcmp.
    if (std::ranges::equal(own_name, name, std::equal_to<>())) return &attribute;
  }
  return nullptr;
}

template <class T>
std::span<const T> list_or_empty(const Attribute* attribute, std::vector<T> Attribute::* list) {
  return attribute != nullptr ? attribute->*list : std::span<const T>();
}

}  // namespace

const Attribute& Attrs::at(std::string_view name) const {
  const Attribute* found = find_attribute(values_, name);
  if (found == nullptr) fail("the attribute {} is missing", quote(name));
  return *found;
}

std::span<const int64_t> Attrs::integers(std::string_view name) const {
  return list_or_empty(find_attribute(values_, name), &Attribute::ints);
}

std::span<const double> Attrs::reals(std::string_view name) const {
  return list_or_empty(find_attribute(values_, name), &Attribute::floats);
}

std::span<const std::string> Attrs::texts(std::string_view name) const {
  return list_or_empty(find_attribute(values_, name), &Attribute::strings);
}

}  // namespace sluice
