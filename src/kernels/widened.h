// A kernel need not have arithmetic for every dtype. An argument of an unsupported dtype is cast to
// a wider one, and the results are cast back, so they are rounded once. Kernel::dtypes has the
// rule.
#pragma once

#include <memory>
#include <optional>

#include "kernels/signature.h"

namespace sluice {

// Whether Kernel::dtypes applies to the arguments with this role.
constexpr bool follows_dtypes(Role role) {
  return role == Role::kAny || role == Role::kNumber || role == Role::kFloat;
}

// The dtype in which an argument reaches the kernel's computation. Absent if there is none.
std::optional<DType> computing_dtype(const Kernel& kernel, Role role, DType given);

// The kernel to run for this call instead of `kernel`: it adds the casts and, for a user's kernel,
// a check of the results. Null if the call needs neither. `kernel` must outlive it.
std::shared_ptr<const Kernel> widened_kernel(const Kernel& kernel, const ResolvedCall& call);

}  // namespace sluice
