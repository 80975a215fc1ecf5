// Where failures are survived, as in a batcher, each kernel has an `ok` and is followed by
//
//     if ok {} else { close(channel); select {} }
//
// Such a kernel differs from a plain one only in what its failure leads to. So the guards are taken
// off while the passes run, and put back on the ops that can still fail. Ops with different guards
// are in different spans.
#pragma once

#include <deque>
#include <unordered_map>

#include "ir/ir.h"

namespace sluice::passes {

class Guards {
 public:
  // Takes them off. It comes before mark_spans().
  explicit Guards(ir::Block& block);
  void put_back();

 private:
  // Guards between two safe points that close the same channel, and so can stand for each other.
  // Only the line at which a report finds the waiting block tells them apart.
  struct Run {
    ir::Ops* list;
    ir::Ops::iterator anchor;  // A kKeep of the channel, where the first of them stood.
    ir::Ops branches;
    std::unordered_map<SiteId, ir::Ops::iterator> by_kernel;
  };

  void take_off(ir::Ops& ops, const std::vector<int>& reads);

  ir::Block& block_;
  std::deque<Run> runs_;  // Op::guard counts them from 1.
};

}  // namespace sluice::passes
