#pragma once

#include <fmt/core.h>

#include "sluice/error.h"

namespace sluice {

// Throws an E with a formatted message.
template <class E = Error, class... Args>
[[noreturn, gnu::cold, gnu::noinline]] void fail(fmt::format_string<Args...> format,
                                                 Args&&... args) {
  throw E(fmt::vformat(format, fmt::make_format_args(args...)));
}

}  // namespace sluice
