// Builder calls for a program that runs on several ranks. Every rank runs the same program, and
// without mpirun it runs as rank 0 of 1. docs/distributed.md has the rules.
#pragma once

#include <string_view>
#include <vector>

#include "sluice/builder.h"

#pragma GCC visibility push(default)
namespace sluice {

/// INT64 scalars: this process's rank, from 0, and how many there are.
Var rank(Builder& b, Origin origin = {});
Var rank_count(Builder& b, Origin origin = {});

/// Where DataParallel, PipelineParallel or ParameterServer starts its blocks.
enum class Placement {
  /// In this process. Under mpirun, each rank then has a helper of its own.
  kLocal,
  /// Over all ranks, however many there are. Every rank must construct the helper, and not in two
  /// blocks that run at once.
  kAcrossRanks,
};

/// The sending end and the receiving end of a link, each an ordinary channel. Together they act as
/// one channel that holds `capacity` messages, at least one, and either end may close it.
/// Opening does not wait. The k-th link_to() of a name from one rank to another pairs with the k-th
/// link_from() there; `peer` may be one's own rank. Every use of a name has the same elements and
/// capacity, and no element holds a channel or a resource.
Var link_to(Builder& b, std::string_view name, const Operand& peer,
            const std::vector<Type>& elements, const Operand& capacity = 4, Origin origin = {});
Var link_from(Builder& b, std::string_view name, const Operand& peer,
              const std::vector<Type>& elements, const Operand& capacity = 4, Origin origin = {});

// A collective parks the calling block until every rank has reached it. The k-th of a name on each
// rank are matched, so blocks that run at once should use different names. Ranks that disagree on
// the op, its root or reduction, or its tensors fail the run. The arguments stay usable, every rank
// gets the same bits, and no gradient passes through.

enum class ReduceOp { kSum, kProd, kMin, kMax };

/// Combines tensors of numbers element by element, in the order of the ranks.
Var all_reduce(std::string_view name, const Var& x, ReduceOp reduction = ReduceOp::kSum,
               Origin origin = {});
std::vector<Var> all_reduce(std::string_view name, const std::vector<Var>& xs,
                            ReduceOp reduction = ReduceOp::kSum, Origin origin = {});

/// Returns the argument of rank `root`. The others' arguments only set the types, and may differ
/// from the root's in sizes that those leave open.
Var broadcast(std::string_view name, const Var& x, const Operand& root = 0, Origin origin = {});
std::vector<Var> broadcast(std::string_view name, const std::vector<Var>& xs,
                           const Operand& root = 0, Origin origin = {});

/// Every rank's tensor, joined in the order of the ranks along the first dimension, whose size may
/// differ between them. Scalars give a vector.
Var all_gather(std::string_view name, const Var& x, Origin origin = {});
std::vector<Var> all_gather(std::string_view name, const std::vector<Var>& xs, Origin origin = {});

void barrier(Builder& b, std::string_view name, Origin origin = {});

}  // namespace sluice
#pragma GCC visibility pop
