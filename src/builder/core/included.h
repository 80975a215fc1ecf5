#pragma once

#include "builder/core/ir.h"
#include "program/schema.h"

namespace sluice {

// A block of an included program, under the names that the including one gives to its blocks.
proto::BlockDesc included_desc(const building::Block& block);

}  // namespace sluice
