#pragma once

#include <string>
#include <vector>

#include "sluice/builder.h"

namespace sluice {

// load_like(), with the pairs of the kernel's attribute `aliases`.
std::vector<Var> load_with_aliases(const Var& path, const NamedVars& like,
                                   const std::vector<std::string>& aliases, Origin origin);

}  // namespace sluice
