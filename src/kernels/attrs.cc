#include <algorithm>
#include <functional>

#include "base/fail.h"
#include "base/text.h"
#include "sluice/attribute.h"

namespace sluice {
namespace {

// An op has few attributes, and most names differ in length, so a linear scan compares less text
// than a tree search.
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

const Attribute& present_attribute(const Attributes& attributes, std::string_view name) {
  const Attribute* found = find_attribute(attributes, name);
  if (found == nullptr) fail("the attribute {} is missing", quote(name));
  return *found;
}

template <class T>
const T& first_of_attribute(const std::vector<T>& list, std::string_view name, const char* noun) {
  if (list.empty()) fail("the attribute {} is not {}", quote(name), noun);
  return list[0];
}

}  // namespace

int64_t CheckedAttributes::integer(std::string_view name) const {
  return first_of_attribute(present_attribute(values_, name).ints, name, "an integer");
}

double CheckedAttributes::real(std::string_view name) const {
  return first_of_attribute(present_attribute(values_, name).floats, name, "a float");
}

const std::string& CheckedAttributes::text(std::string_view name) const {
  return first_of_attribute(present_attribute(values_, name).strings, name, "a string");
}

DType CheckedAttributes::dtype(std::string_view name) const {
  const std::optional<DType>& dtype = present_attribute(values_, name).dtype;
  if (!dtype) fail("the attribute {} is not a dtype", quote(name));
  return *dtype;
}

std::span<const int64_t> CheckedAttributes::integers(std::string_view name) const {
  return list_or_empty(find_attribute(values_, name), &Attribute::ints);
}

std::span<const double> CheckedAttributes::reals(std::string_view name) const {
  return list_or_empty(find_attribute(values_, name), &Attribute::floats);
}

std::span<const std::string> CheckedAttributes::texts(std::string_view name) const {
  return list_or_empty(find_attribute(values_, name), &Attribute::strings);
}

}  // namespace sluice
