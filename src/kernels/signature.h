// Checks one use of a kernel against its signature. The verifier and the builder share it, so that
// they cannot disagree.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kernels/kernel.h"

namespace sluice {

struct TypedOperand {
  std::string text;          // The variable's name, or the literal.
  std::optional<Type> type;  // Absent for a literal.
  Tensor constant;           // What the variable is known to hold here, if anything.
};

struct ResolvedCall {
  InferContext context;  // With every literal given its dtype.
  std::vector<Type> results;
};

// `assigned` is as in InferContext. Throws Error with a cause that names the operands involved.
ResolvedCall resolve_call(const Kernel& kernel, std::span<const TypedOperand> operands,
                          const Attributes& attributes,
                          std::vector<std::optional<Type>> assigned = {});

// The value in the form that the kernel reads. Throws Error if it is not of the spec's kind.
Attribute checked_attribute(const AttributeSpec& spec, Attribute value);

// The signature's entry for the operand at `index`, in a call that has been resolved.
const Arg& arg_spec(const Kernel& kernel, size_t index);

}  // namespace sluice
