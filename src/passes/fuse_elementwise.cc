// Makes each group of elementwise ops one kernel, or the epilogue of the kernel that feeds it.
#include <algorithm>
#include <unordered_map>

#include "kernels/math/element_run.h"
#include "kernels/nn/fused.h"
#include "passes/element_terms.h"
#include "passes/passes.h"
#include "tensor/dtype.h"

namespace sluice::passes {
namespace {

int reads_of(std::span<Op* const> ops, const Value* value) {
  int reads = 0;
  for (const Op* op : ops) reads += static_cast<int>(std::ranges::count(op->in, value));
  return reads;
}

// A group as a program, with the values that it takes and gives.
class GroupProgram {
 public:
  // `made` is the result of the group's head, or null.
  GroupProgram(std::span<Op* const> links, Value* made) {
    std::vector<Value*> defined;
    if (made != nullptr) defined.push_back(made);
    for (const Op* op : links) {
      for (Value* value : op->in) {
        if (is_scalar_literal(*value) || terms_.knows(value)) continue;
        if (std::ranges::count(defined, value) > 0) continue;
        arguments.push_back(value);
        terms_.add_argument(value);
      }
      defined.push_back(op->out[0]);
    }
    if (made != nullptr) terms_.add_argument(made);
    for (const Op* op : links) terms_.add_op(*op);
    for (Value* value : defined) {
      if (!value->pinned && value->uses == reads_of(links, value)) continue;
      results.push_back(value);
      terms_.add_result(value);
    }
  }

  ElementProgram build() { return std::move(terms_).build(); }

  std::vector<Value*> arguments;  // Without `made`.
  std::vector<Value*> results;

 private:
  ElementTerms terms_;
};

// Such an op is worth fusing even alone, since it otherwise makes a pass over memory per cast.
bool computes_through_casts(const Op& op) {
  return op.kernel->elementwise && widens_elements(*op.kernel, op.in.back()->type.dtype());
}

void fuse_links(Rewriter& rewriter, std::span<Op* const> links) {
  if (links.empty() || (links.size() == 1 && !computes_through_casts(*links[0]))) return;
  GroupProgram program(links, nullptr);
  if (program.results.empty()) return;
  rewriter.fuse(links, rewriter.call(fused_elementwise_kernel(program.build()), program.arguments),
                program.results);
}

void fuse_with_head(Rewriter& rewriter, std::span<Op* const> members) {
  const Op& head = *members[0];
  const std::span<Op* const> links = members.subspan(1);
  if (reads_of(links, head.out[0]) == 0) return fuse_links(rewriter, links);
  GroupProgram program(links, head.out[0]);
  if (program.results.empty()) return;
  std::vector<Type> further;
  for (Value* value : std::span(head.out).subspan(1)) {
    further.push_back(value->type);
    program.results.push_back(value);
  }
  program.arguments.insert(program.arguments.end(), head.in.begin(), head.in.end());
  auto kernel =
      dense::with_epilogue(*head.kernel, head.checked, program.build(), std::move(further));
  rewriter.fuse(members, rewriter.call(std::move(kernel), program.arguments), program.results);
}

void move_followers(ir::Ops& ops, std::span<const ElementGroup> groups) {
  std::unordered_map<const Op*, const Op*> leaders;
  for (const ElementGroup& group : groups) {
    for (const Op* follower : group.followers) leaders.emplace(follower, group.members.back());
  }
  if (leaders.empty()) return;
  std::unordered_map<const Op*, ir::Ops> waiting;
  for (auto next = ops.begin(); next != ops.end();) {
    const auto op = next++;
    if (const auto leader = leaders.find(&*op); leader != leaders.end()) {
      op->rewritten = true;
      ir::Ops& list = waiting[leader->second];
      list.splice(list.end(), ops, op);
    } else if (const auto list = waiting.find(&*op); list != waiting.end()) {
      ops.splice(next, list->second);
    }
  }
}

}  // namespace

void fuse_elementwise(ir::Block& block, const Registry& kernels) {
  ir::for_each_list(block.ops, [&](ir::Ops& ops) {
    Rewriter rewriter(block, kernels, ops);
    rewriter.visit([](Op&) {});
    const std::vector<ElementGroup> groups = find_element_groups(ops);
    if (groups.empty()) return;
    move_followers(ops, groups);
    std::unordered_map<const Op*, const ElementGroup*> ending_at;
    for (const ElementGroup& group : groups) ending_at.emplace(group.members.back(), &group);
    rewriter.visit([&](Op& op) {
      const auto found = ending_at.find(&op);
      if (found == ending_at.end()) return;
      (found->second->has_head ? fuse_with_head : fuse_links)(rewriter, found->second->members);
    });
  });
}

}  // namespace sluice::passes
