#pragma once

#include <string_view>
#include <vector>

#include "sluice/builder.h"

namespace sluice {

// Runs `body`, which returns values of `types`, in a block of its own and waits for it. A failure
// there, or in a block that it starts, logs a warning and clears `ok`.
Attempt attempt(Builder& b, std::string_view name, const std::vector<Type>& types,
                const Function& body, Origin origin);

}  // namespace sluice
