// m[i][j] is written as a gather from a gathered row, and an assignment to it as a scatter into the
// row and a scatter of that into m. Each would copy a row for the sake of one element.
#include <algorithm>
#include <unordered_set>

#include "kernels/shape/element_kernels.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "tensor/dtype.h"

namespace sluice::passes {
namespace {

// Whether it is a call of that kernel with one index on the first axis.
bool indexes_first_axis(const Op& op, std::string_view kernel) {
  if (!calls(&op, kernel) || !op.in[1]->type.is_scalar()) return false;
  const Type& data = op.in[0]->type;
  const int64_t axis = op.checked.integer("axis");
  return is_plain(data.dtype()) && (axis == 0 || axis == -data.shape().rank());
}

// For both of these, the operands begin with a tensor and its indices.
bool reads_part(const Op& op) {
  return op.kernel == part_at_kernel() ||
         (indexes_first_axis(op, "gather") && op.checked.flag("from_end"));
}
bool writes_element(const Op& op) {
  return op.kernel == with_element_kernel() ||
         (indexes_first_axis(op, "scatter_slices") && op.in[2]->type.is_scalar());
}

bool is_same(const Value* a, const Value* b) {
  return a == b || (a->constant.has_value() && a->type.is_scalar() && a->constant == b->constant);
}

class Joining {
 public:
  void visit(Rewriter& rewriter, Op& op) {
    if (reads_part(op)) return join_read(rewriter, op);
    if (indexes_first_axis(op, "scatter_slices") && op.checked.text("reduction") == "none") {
      join_write(rewriter, op);
    }
    note_operands(op);
    for (const ir::Region& region : op.regions) {
      ir::walk(region.ops, [&](const Op& inner) { note_operands(inner); });
    }
  }

 private:
  void note_operands(const Op& op) {
    if (!reads_part(op) && !calls(&op, "size")) passed_on_.insert(op.in.begin(), op.in.end());
  }

  void join_read(Rewriter& rewriter, const Op& op) {
    passed_on_.erase(op.in[0]);
    const Op* row = rewriter.maker_of(op.in[0]);
    // An op in between may write to the tensor in place, and would then have to copy all of it.
    if (row == nullptr || !reads_part(*row) || passed_on_.contains(row->in[0])) return;
    std::vector<Value*> in = row->in;
    in.push_back(op.in[1]);
    rewriter.replace(rewriter.call(part_at_kernel(), std::move(in)));
  }

  static void join_write(Rewriter& rewriter, Op& op) {
    Op* inner = rewriter.absorbable(op.in[2]);
    if (inner == nullptr || !writes_element(*inner)) return;
    const Op* row = rewriter.maker_of(inner->in[0]);
    if (row == nullptr || !reads_part(*row)) return;
    // The row must be the one that is replaced, whose index has then been checked already.
    std::vector<Value*> replaced{op.in[0], op.in[1]};
    if (const Op* outer = rewriter.maker_of(op.in[0]); row->in.size() > 2) {
      if (outer == nullptr || !reads_part(*outer)) return;
      replaced = outer->in;
      replaced.push_back(op.in[1]);
    }
    if (!std::ranges::equal(row->in, replaced, is_same)) return;
    std::vector<Value*> in{op.in[0], op.in[1]};
    in.insert(in.end(), inner->in.begin() + 1, inner->in.end());
    rewriter.fuse(std::array{inner, &op},
                  rewriter.call(with_element_kernel(), std::move(in),
                                {{"reduction", inner->checked.text("reduction")}}),
                  op.out);
  }

  std::unordered_set<const Value*> passed_on_;  // Passed to another op since last indexed.
};

}  // namespace

void join_indices(ir::Block& block, const Registry& kernels) {
  const uint64_t edits = block.edits;
  ir::for_each_list(block.ops, [&](ir::Ops& ops) {
    Rewriter rewriter(block, kernels, ops);
    Joining joining;
    rewriter.visit([&](Op& op) { joining.visit(rewriter, op); });
  });
  if (block.edits == edits) return;
  drop_dead_code(block, kernels);
  // If a row is no longer read, keep only its index check.
  rewrite(block, kernels, [](Rewriter& rewriter, Op& op) {
    if (!reads_part(op) || op.out[0]->uses > 0 || op.out[0]->pinned) return;
    Op check = rewriter.call(check_indices_kernel(), op.in);
    Value* unused = check.out[0];
    rewriter.replace(std::move(check));
    op.out = {unused};
    unused->maker = &op;
  });
}

}  // namespace sluice::passes
