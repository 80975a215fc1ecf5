// A kernel need not have arithmetic for every dtype. An argument of one that it lacks is cast to a
// wider one, and the results are cast back, so each is rounded once. Kernel::dtypes has the rule.
#pragma once

#include <memory>
#include <optional>

#include "kernels/signature.h"

namespace sluice {

// Whether Kernel::dtypes is about the arguments with this role.
constexpr bool follows_dtypes(Role role) {
  return role == Role::kAny || role == Role::kNumber || role == Role::kFloat;
}

// The dtype in which an argument reaches the kernel's computation. Absent if there is none.
std::optional<DType> computing_dtype(const Kernel& kernel, Role role, DType given);

// What must be run for this call in the place of `kernel`, which must outlive it: the same with
// those casts around it and, if it is a user's, a check of its results. Null if the call needs
// neither.
std::shared_ptr<const Kernel> widened_kernel(const Kernel& kernel, const ResolvedCall& call);

}  // namespace sluice
