// Folding is bounded, since it happens before a run can be stopped, and also for ops that no run
// will reach: its time and memory grow no faster than the program's own ops and constants.
#include <algorithm>
#include <unordered_set>

#include "ir/kernel_calls.h"
#include "kernels/offline_host.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "tensor/constant.h"
#include "tensor/dtype.h"

namespace sluice::passes {
namespace {

// The result of `size` or `shape` if the operand's type determines it, or else an empty Tensor.
Tensor known_sizes(const Op& op) {
  const Shape& shape = op.in[0]->type.shape();
  const auto from_start = [&](int64_t axis) { return axis < 0 ? axis + shape.rank() : axis; };
  if (op.text == "size") {
    const int64_t size = op.checked.has("axis")
                             ? shape[static_cast<int>(from_start(op.checked.integer("axis")))]
                             : shape.count();
    return size < 0 ? Tensor() : Tensor(size);
  }
  const int64_t count = op.out[0]->type.shape()[0];
  const int64_t* first =
      shape.begin() + std::clamp<int64_t>(from_start(op.checked.integer("start")), 0, shape.rank());
  if (count < 0 || std::count(first, first + count, -1) > 0) return {};
  return {{count}, std::vector(first, first + count)};
}

class Folding {
 public:
  explicit Folding(const ir::Block& block) {
    std::unordered_set<const void*> counted;
    for (const Value& value : block.values) {
      room_ += kRoomForEachValue;
      if (value.constant.has_value() && counted.insert(elements(value.constant)).second) {
        room_ += kPassesOverConstants * value.constant.count();
      }
    }
  }

  void visit(Rewriter& rewriter, Op& op) {
    if (!is_pure(op)) return;
    refine_sizes(op);
    if (is_copy(op)) {
      if (op.in[0]->is_literal() && !op.out[0]->constant.has_value()) rewriter.replace_by(op.in[0]);
    } else if (op.text == "size" || op.text == "shape") {
      const Tensor sizes = known_sizes(op);
      if (sizes.has_value()) rewriter.replace_by(rewriter.constant(sizes));
    } else if (is_worth_folding(op)) {
      compute(rewriter, op);
    }
  }

 private:
  // In elements that are read or written.
  static constexpr int64_t kSmall = 1 << 12;
  static constexpr int64_t kRoomForEachValue = 16;
  static constexpr int64_t kPassesOverConstants = 6;

  bool is_worth_folding(const Op& op) {
    if (op.kernel->effects != Effects::kNone || op.kernel->is_users) return false;
    // The work of sliding a window does not follow from the sizes.
    if (op.checked.has("auto_pad")) return false;
    int64_t touched = 0;
    int64_t largest = kSmall;
    int large_operands = 0;
    for (const Value* value : op.in) {
      if (!value->constant.has_value() || value->type.dtype() == DType::kString) return false;
      // A matrix product can read a file-backed matrix transposed, without a copy.
      if (op.text == "transpose" && stays_in_file(value->constant)) return false;
      largest = op.text == "concat" ? largest + value->constant.count()
                                    : std::max(largest, value->constant.count());
      touched += value->constant.count();
      large_operands += value->constant.count() > kSmall ? 1 : 0;
    }
    // Products take more than linear time.
    if (large_operands > 0 && op.kernel->elementwise == nullptr && op.text != "concat" &&
        std::ranges::count_if(op.in, [](const Value* v) { return !v->type.is_scalar(); }) > 1) {
      return false;
    }
    for (const Value* out : op.out) {
      if (!has_known_sizes(*out) || out->type.shape().count() > largest) return false;
      touched += out->type.shape().count();
    }
    if (is_reshaping(&op)) touched = 0;
    if (touched > room_) return false;
    room_ -= touched;
    return true;
  }

  void compute(Rewriter& rewriter, const Op& op) {
    std::vector<sluice::Value> args;
    args.reserve(op.in.size());
    for (const Value* value : op.in) args.emplace_back(value->constant);
    std::vector<sluice::Value> results(op.out.size());
    ir::BoundKernel(op).run(host_, args, results);
    for (const Value* value : op.in) release_pages(value->constant);
    std::vector<Value*> constants;
    constants.reserve(results.size());
    for (const sluice::Value& result : results) {
      constants.push_back(rewriter.constant(result.tensor()));
    }
    rewriter.replace_by(constants);
  }

  OfflineHost host_;
  int64_t room_ = 64 * kSmall;
};

}  // namespace

void fold_constants(ir::Block& block, const Registry& kernels) {
  Folding folding(block);
  rewrite(block, kernels, [&](Rewriter& rewriter, Op& op) { folding.visit(rewriter, op); });
}

}  // namespace sluice::passes
