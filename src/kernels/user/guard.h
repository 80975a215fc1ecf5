// Stands between a user's kernel and the rest of sluice, which trusts kernels to follow their
// descriptors.
#pragma once

#include <span>

#include "base/function_ref.h"
#include "kernels/user/body.h"

namespace sluice {

// Turns whatever `code` throws into an Error with its message.
void call_users_code(FunctionRef<void()> code);

// Throws Error if the descriptor contradicts itself, or names a kind of resource that is unknown.
void check_descriptor(const Kernel& kernel, const Registry& registry);

// The kernel with checks around each of its functions. Throws as check_descriptor() does.
Kernel guarded(const KernelsBody& set, Kernel kernel);

// Throws Error unless the results of a guarded kernel have the types inferred for its call.
void check_results(std::span<const Value> results, std::span<const Type> inferred);

}  // namespace sluice
