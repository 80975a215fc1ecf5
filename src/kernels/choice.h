#pragma once

#include <algorithm>
#include <initializer_list>

#include "base/fail.h"
#include "base/text.h"
#include "kernels/kernel.h"

namespace sluice {

// The position in `choices` of a text attribute's value. Throws Error if it is not among them.
inline int chosen(const CheckedAttributes& attrs, std::string_view name,
                  std::initializer_list<std::string_view> choices) {
  const auto* found = std::ranges::find(choices, attrs.text(name));
  if (found == choices.end()) {
    const std::vector<std::string> names(choices.begin(), choices.end());
    fail("{} is {}, but must be one of: {}", name, quote(attrs.text(name)), join(names));
  }
  return static_cast<int>(found - choices.begin());
}

}  // namespace sluice
