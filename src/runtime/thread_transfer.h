#pragma once

#include <optional>

#include "runtime/channel.h"

namespace sluice::runtime {

// Sends or receives from a thread that is not a worker, blocking it until that is done, the channel
// closes, or the timeout passes.
Outcome transfer_on_thread(Channel& channel, Message message, bool sends,
                           std::optional<double> timeout_ms);

}  // namespace sluice::runtime
