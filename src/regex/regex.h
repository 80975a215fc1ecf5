// The interface to the regular expression library, the only component that calls RE2.
#pragma once

#include <cstddef>
#include <span>
#include <string_view>

namespace sluice {

// A compiled pattern. Thread-safe.
class Regex {
 public:
  virtual ~Regex() = default;

  // Why the pattern is invalid, or empty if it is valid. The other methods need a valid pattern.
  virtual std::string_view fault() const = 0;
  virtual int group_count() const = 0;
  virtual bool matches_all_of(std::string_view text) const = 0;
  // Looks for the first match at or after `from`. `found` receives the match and then its groups,
  // as many as fit. A group that did not match is a null view.
  virtual bool search(std::string_view text, size_t from,
                      std::span<std::string_view> found) const = 0;
};

// The caller owns the result.
using CompileRegex = Regex*(std::string_view pattern);
inline constexpr const char* kCompileRegex = "sluice_compile_regex";

}  // namespace sluice
