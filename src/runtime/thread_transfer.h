// Channel ops for a thread that is not a worker. Each blocks the thread until it is done, a channel
// closes, or the timeout passes.
#pragma once

#include <optional>

#include "runtime/select.h"

namespace sluice::runtime {

Outcome transfer_on_thread(Channel& channel, Message message, bool sends,
                           std::optional<double> timeout_ms);

// `select` must already have its cases. This sets their `task`.
Outcome select_on_thread(Select& select, bool prioritized, std::optional<double> timeout_ms);

}  // namespace sluice::runtime
