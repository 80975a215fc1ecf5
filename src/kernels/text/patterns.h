// Compiling regular expressions. RE2 is loaded for the first one.
#pragma once

#include <memory>
#include <string>

#include "kernels/context.h"
#include "regex/regex.h"

namespace sluice::strings {

// Both throw Error for a bad pattern.
std::unique_ptr<const Regex> compile_regex(const std::string& pattern);
// The workspace owns the result, which stays valid at least until the next call.
const Regex& cached_regex(Workspace& workspace, const std::string& pattern);

}  // namespace sluice::strings
