#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/sites.h"

namespace sluice {

// The errors found so far. Past a screenful it gives up and throws them, so that a program with a
// million faults is refused as quickly as one with a few.
class Diagnostics {
 public:
  explicit Diagnostics(const Sites& sites) : sites_(sites) {}

  void error(SiteId site, std::string_view text);
  void error(SiteId site, std::string_view text, SiteId note_site, std::string_view note);

  size_t count() const { return errors_.size(); }
  void forget_after(size_t count) { errors_.resize(count); }
  // Throws InvalidProgram if there is any error.
  void throw_any() const;

 private:
  void add(std::string error);

  const Sites& sites_;
  std::vector<std::string> errors_;
};

}  // namespace sluice
