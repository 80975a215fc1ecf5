// Typing a kernel op, and making it ready to run.
#pragma once

#include <optional>
#include <span>

#include "ir/ir.h"
#include "kernels/context.h"
#include "kernels/shortcut.h"
#include "sluice/error.h"

namespace sluice::ir {

// Checks the op against its kernel, gives its literals their values, and returns the types of its
// results. `assigned` is as in InferContext. Throws Error.
std::vector<Type> resolve(Op& op, std::vector<std::optional<Type>> assigned = {});

// For an op that is resolved already: the types of its results, given all that is now known of its
// operands. Throws Error if the call is sure to fail.
std::vector<Type> infer_again(const Op& op);

// Returns the op's kernel, or a wrapper that computes through casts if the op's dtypes need one.
std::shared_ptr<const Kernel> runnable_kernel(const Op& op);

// The kernel's shortcut for this op, which may be empty.
Shortcut shortcut_of(const Op& op);

// Its kernel's name, or those of all the user's kernels whose work it does, as "conv+relu".
std::string call_label(const Op& op, const Sites& sites);
// The source locations of those kernels, without duplicates.
std::string call_places(SiteId site, std::span<const SiteId> parts, const Sites& sites);

// The failure of one of the ops that a call stands for.
class PartFailed : public Error {
 public:
  PartFailed(SiteId site, const std::string& cause) : Error(cause), site(site) {}

  SiteId site;
};

// A kernel call that no longer depends on the IR.
class BoundKernel {
 public:
  explicit BoundKernel(const Op& op);

  const Kernel& kernel() const { return *kernel_; }
  // If the kernel declines or fails, runs the ops that it stands for. Those throw PartFailed.
  void run(KernelHost& host, std::span<sluice::Value> args, std::span<sluice::Value> out) const {
    KernelContext context(host, attrs_, args, out);
    unfused_ == nullptr ? kernel_->compute(context) : run_or_unfuse(context, args, out);
  }

 private:
  struct Sequence;

  void run_or_unfuse(KernelContext& context, std::span<sluice::Value> args,
                     std::span<sluice::Value> out) const;

  std::shared_ptr<const Kernel> kernel_;
  CheckedAttributes attrs_;
  std::shared_ptr<const Sequence> unfused_;
};

}  // namespace sluice::ir
