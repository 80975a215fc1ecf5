// What the user is told about a run.
#pragma once

#include <exception>
#include <span>
#include <string>

#include "executor/stuck.h"

namespace sluice {

// The name that the block's op uses for the waiter's channel, or for the list that it is in.
const std::string& channel_variable(const Block& block, const runtime::Waiter& waiter);
// The same, with the channel's position if it is in a list.
std::string waiters_name(Block& block, const runtime::Waiter& waiter);

// The cause, with the op or kernel and its variables where the cause does not name them.
std::string describe_failure(const Plan& plan, SiteId site, const std::exception& error);

// A line for each group of like blocks: where they are, and what they wait for. The world is
// stopped.
std::string describe_blocks(const Plan& plan, std::span<const FoundBlock> blocks);

}  // namespace sluice
