#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sluice/kernels/descriptor.h"
#include "sluice/program.h"

#pragma GCC visibility push(default)
namespace sluice {

// The layout of these texts is for people, and may change between releases.

/// Graphviz DOT of the blocks that `entry` may start and the channels between them. Throws
/// InvalidProgram, or InvalidInput if there is no such block.
std::string to_dot(const Program& program, std::string_view entry = "main");

/// The program as source, but with large constants abridged. The program need not verify.
std::string to_pseudocode(const Program& program);

/// The same for the plan that the optimizer makes of it, with the source lines of the ops behind
/// each fused op. Throws InvalidProgram.
std::string to_optimized_pseudocode(const Program& program);

struct KernelSummary {
  std::string name;
  std::string signature;  ///< As "name(x: float, axes?: integers; keepdims: int = 1)".
  std::string doc;
  bool has_gradient = false;
  bool blocking = false;
  Effects effects = Effects::kAny;
};

/// The built-in kernels and the user's, sorted by name.
std::vector<KernelSummary> list_kernels(const Kernels& kernels);
/// Throws InvalidInput, suggesting the nearest name, if there is no such kernel.
KernelSummary find_kernel(const Kernels& kernels, std::string_view name);

}  // namespace sluice
#pragma GCC visibility pop
