// A gradient is summed down to its argument's shape, in case that was broadcast. The sum does
// nothing if the shapes are equal, but a size that is -1 in both types may not be. So each unknown
// size gets a symbol here, which follows it through the kernels that are known to keep it.
#include <algorithm>
#include <map>
#include <unordered_map>

#include "kernels/shape/axes.h"
#include "passes/passes.h"
#include "passes/rewriter.h"

namespace sluice::passes {
namespace {

// The kernels whose first result has the shape of this operand.
constexpr auto kShapeKeepers = std::to_array<std::pair<std::string_view, int>>({
    {"assign", 0},
    {"softmax", 0},
    {"log_softmax", 0},
    {"dropout", 0},
    {"layer_normalization", 0},
    {"batch_normalization", 0},
    {"sum_like", 1},
    {"expand_like", 1},
    {"reshape_like", 1},
    {"slice_grad", 1},
    {"max_pool_grad", 1},
    {"average_pool_grad", 1},
    {"softmax_cross_entropy_loss_grad", 1},
});

class SizeSymbols {
 public:
  // A known size stands for itself, and a symbol is below -1.
  const Shape& of(const Value* value) {
    const auto [entry, added] = sizes_.try_emplace(value, value->type.shape());
    for (int axis = 0; added && axis < entry->second.rank(); ++axis) {
      if (entry->second[axis] < 0) entry->second[axis] = --last_symbol_;
    }
    return entry->second;
  }

  void follow(const Op& op) {
    if (!is_copy(op) && op.kernel->is_users) return;
    if (op.text == "size" && op.checked.has("axis")) {
      const Shape& sizes = of(op.in[0]);
      scalars_[op.out[0]] = sizes[checked_axis(op.checked.integer("axis"), sizes.rank())];
    }
    if (!op.out[0]->type.is_tensor() || has_known_sizes(*op.out[0])) return;
    const Shape kept = kept_sizes(op);
    for (const Value* out : std::span(op.out).first(op.text == "split" ? op.out.size() : 1)) {
      Shape sizes = of(out);
      for (int axis = 0; axis < std::min(sizes.rank(), kept.rank()); ++axis) {
        if (sizes[axis] < 0 && kept[axis] != -1) sizes[axis] = kept[axis];
      }
      sizes_[out] = sizes;
    }
  }

 private:
  // Without "allowzero", a size of 0 would mean the input's size.
  Shape reshaped_sizes(const Op& op) const {
    if (!op.checked.flag("allowzero")) return {};
    Shape sizes;
    for (const Value* size : std::span(op.in).subspan(1)) {
      if (!size->type.is_scalar()) return {};
      const auto found = scalars_.find(size);
      sizes.push_back(found != scalars_.end() ? found->second : -1);
    }
    return sizes;
  }

  // The sizes of the first result's leading axes, with -1 for unknown ones.
  Shape kept_sizes(const Op& op) {
    if (op.in.empty() || !op.in[0]->type.is_tensor()) return {};
    if (!is_copy(op) && op.kernel->elementwise) return broadcast(op);
    const auto* keeper =
        std::ranges::find(kShapeKeepers, op.text, [](auto row) { return row.first; });
    if (keeper != kShapeKeepers.end()) return of(op.in[keeper->second]);
    if (op.text == "matmul_grad") return of(op.in[op.checked.flag("of_b") ? 2 : 1]);
    // The gradient kernels of layers take the gradient, and then x.
    if (op.checked.has("of")) return op.checked.integers("of")[0] == 0 ? of(op.in[1]) : Shape();
    const Shape& x = of(op.in[0]);
    if (op.text == "transpose") {
      Shape permuted;
      for (const int64_t axis : permutation_of(op)) permuted.push_back(x[static_cast<int>(axis)]);
      return permuted;
    }
    if (op.text == "reshape") return reshaped_sizes(op);
    if (op.text == "split") {
      const int axis = checked_axis(op.checked.integer("axis"), x.rank());
      return splice(x, axis, axis + 1, {-1});
    }
    const bool by_matrix = op.text == "matmul" && op.in[1]->type.shape().rank() == 2;
    if (op.text == "linear" || by_matrix) return Shape(std::span(x.begin(), x.end() - 1));
    const bool keeps_rows =
        op.checked.has("layout") || (op.text == "flatten" && op.checked.integer("axis") == 1);
    return keeps_rows ? Shape{x[0]} : Shape();
  }

  Shape broadcast(const Op& op) {
    Shape result = op.out[0]->type.shape();
    for (int back = 1; back <= result.rank(); ++back) {
      int64_t size = 1;
      for (const Value* value : op.in) {
        const Shape& own = of(value);
        if (back <= own.rank()) size = broadcast(size, own[own.rank() - back]);
      }
      result[result.rank() - back] = size;
    }
    return result;
  }

  int64_t broadcast(int64_t a, int64_t b) {
    if (a == b || b == 1) return a;
    if (a == 1) return b;
    if (a >= 0 || b >= 0) return std::max(a, b);
    int64_t& both = broadcasts_[std::minmax(a, b)];
    return both != 0 ? both : both = --last_symbol_;
  }

  std::unordered_map<const Value*, Shape> sizes_;
  std::unordered_map<const Value*, int64_t> scalars_;  // Those that are the size of an axis.
  std::map<std::pair<int64_t, int64_t>, int64_t> broadcasts_;
  int64_t last_symbol_ = -1;
};

}  // namespace

void match_shapes(ir::Block& block, const Registry& kernels) {
  SizeSymbols symbols;
  rewrite(block, kernels, [&](Rewriter& rewriter, Op& op) {
    if (!is_pure(op)) return;
    const bool takes_shape =
        op.text == "sum_like" || op.text == "expand_like" || op.text == "reshape_like";
    if (takes_shape && symbols.of(op.in[0]) == symbols.of(op.in[1])) rewriter.replace_by(op.in[0]);
    symbols.follow(op);
  });
}

}  // namespace sluice::passes
