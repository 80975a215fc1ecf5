#include "compiler/views/labels.h"

#include <fmt/core.h>

#include "base/text.h"

namespace sluice {

std::string abridged(std::string_view text) {
  constexpr size_t kLongestLabel = 100;
  if (text.size() <= kLongestLabel) return std::string(text);
  size_t end = kLongestLabel;
  while (end > 0 && (text[end] & 0xC0) == 0x80) --end;
  return std::string(text.substr(0, end)) + "...";
}

std::string attribute_text(const Attribute& attribute) {
  if (attribute.dtype) return std::string(to_string(*attribute.dtype));
  std::vector<std::string> parts;
  parts.reserve(attribute.ints.size() + attribute.floats.size() + attribute.strings.size());
  for (const int64_t value : attribute.ints) parts.push_back(std::to_string(value));
  for (const double value : attribute.floats) parts.push_back(fmt::format("{:g}", value));
  for (const std::string& value : attribute.strings) parts.push_back(quote(abridged(value)));
  return parts.size() == 1 ? parts[0] : "[" + abridged(join(parts)) + "]";
}

}  // namespace sluice
