// How messages name an operand's destination, in both compile-time and run-time checks.
#pragma once

#include <fmt/format.h>

#include <string>

#include "base/text.h"
#include "ir/ir.h"

namespace sluice::ir {

inline constexpr const char* kResultPlace = "the result";

inline std::string param_place(const std::string& block, const std::string& param) {
  return fmt::format("param {} of block {}", quote(param), quote(block));
}

// The destination of the send's value number `index`.
inline std::string element_place(const Op& send, size_t index) {
  const std::string channel = quote(send.in[0]->text());
  if (send.in.size() == 2) return "a message on channel " + channel;
  return fmt::format("value {} of a message on channel {}", index + 1, channel);
}

inline std::string misfit(const Value& value, const std::string& place) {
  return quote(value.text()) + " does not fit " + place;
}

}  // namespace sluice::ir
