#pragma once

#include <string>
#include <vector>

#include "compiler/plan.h"
#include "sluice/executor.h"

namespace sluice {

// Both throw InvalidInput.
uint32_t find_entry(const Plan& plan, const std::string& name);
// One value for each of the block's params.
std::vector<Value> bind_feeds(const BlockPlan& block, Feeds feeds);

// A hash of the dtypes, shapes and bits of a tensor or a list. Snapshots store it, so the algorithm
// must not change.
uint64_t digest(const Value& value);

}  // namespace sluice
