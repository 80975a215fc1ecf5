// Invariants that are too costly to check in a release. The sanitized builds check them.
#pragma once

#include <source_location>

namespace sluice {

#ifdef SLUICE_ASSERTIONS
inline constexpr bool kAssertions = true;
#else
inline constexpr bool kAssertions = false;
#endif

// Prints the place and the invariant, and aborts.
[[noreturn]] void broken_invariant(const char* invariant,
                                   std::source_location at = std::source_location::current());

}  // namespace sluice

// `invariant` says in words what `condition` tests.
#define SLUICE_ASSERT(condition, invariant) \
  (!::sluice::kAssertions || (condition) ? void() : ::sluice::broken_invariant(invariant))
