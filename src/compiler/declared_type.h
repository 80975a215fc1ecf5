#pragma once

#include "kernels/registry.h"
#include "program/schema.h"
#include "sluice/type.h"

namespace sluice {

// Throws Error if the type is malformed, or names a kind of resource that is not registered.
Type declared_type(const proto::Type& desc, const Registry& registry);

}  // namespace sluice
