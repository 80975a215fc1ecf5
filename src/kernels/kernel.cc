#include "kernels/kernel.h"

#include "base/fail.h"
#include "base/text.h"

namespace sluice {

const Attribute& Attrs::at(std::string_view name) const {
  const auto found = values_.find(name);
  if (found == values_.end()) fail("the attribute {} is missing", quote(name));
  return found->second;
}

std::span<const int64_t> Attrs::integers(std::string_view name) const {
  return has(name) ? at(name).ints : std::span<const int64_t>();
}

std::span<const double> Attrs::reals(std::string_view name) const {
  return has(name) ? at(name).floats : std::span<const double>();
}

std::span<const std::string> Attrs::texts(std::string_view name) const {
  return has(name) ? at(name).strings : std::span<const std::string>();
}

}  // namespace sluice
