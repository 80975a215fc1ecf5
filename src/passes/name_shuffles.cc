// A shuffle of an image's channels is written as a transpose between two reshapes, which ties it to
// one layout. As a gather of channels it works in either.
#include <algorithm>
#include <utility>

#include "passes/passes.h"
#include "passes/rewriter.h"

namespace sluice::passes {
namespace {

// Bounds the time that a pass spends on one op.
constexpr int64_t kMostPlanes = 1 << 14;

// For each plane of a transpose's result, the index of its source plane. Empty if the transpose
// splits planes.
std::vector<int64_t> plane_order(const Op& transpose, int64_t plane) {
  const Shape& shape = transpose.in[0]->type.shape();
  const std::vector<int64_t> axes = permutation_of(transpose);
  int moved = shape.rank();
  int64_t kept = 1;
  for (; moved > 0 && axes[moved - 1] == moved - 1; --moved) kept *= shape[moved - 1];
  if (kept % plane != 0) return {};
  std::vector<int64_t> order{0};
  const auto add_axis = [&](int64_t size, int64_t step) {
    for (const int64_t first : std::exchange(order, {})) {
      for (int64_t i = 0; i < size; ++i) order.push_back(first + i * step);
    }
  };
  for (const int64_t axis : std::span(axes).first(moved)) {
    int64_t step = kept / plane;
    for (int64_t later = axis + 1; later < moved; ++later) step *= shape[later];
    add_axis(shape[axis], step);
  }
  add_axis(kept / plane, 1);
  return order;
}

bool is_known_image(const Value& value) {
  const Shape& shape = value.type.shape();
  return shape.rank() == 4 && has_known_sizes(value) && shape.count() > 0 &&
         shape[0] * shape[1] <= kMostPlanes && shape[2] * shape[3] > 1;
}

// `op` is the second reshape, or takes one part of its result.
void name_shuffle(Rewriter& rewriter, const Op& op) {
  const bool takes_part = calls(&op, "gather") && op.checked.integer("axis") == 0 &&
                          op.in[1]->constant.has_value() && op.in[1]->type == Type(DType::kInt64);
  const Op* reshape = takes_part ? rewriter.maker_of(op.in[0]) : &op;
  if (!calls(reshape, "reshape") || !is_known_image(*op.out[0])) return;
  const Op* transpose = rewriter.maker_of(reshape->in[0]);
  if (!calls(transpose, "transpose") || !has_known_sizes(*transpose->in[0])) return;
  const Op* first = rewriter.maker_of(transpose->in[0]);
  if (!calls(first, "reshape") || !is_known_image(*first->in[0])) return;
  const Shape &from = first->in[0]->type.shape(), &to = op.out[0]->type.shape();
  if (from[0] != to[0] || from[2] != to[2] || from[3] != to[3]) return;

  const std::vector<int64_t> order = plane_order(*transpose, to[2] * to[3]);
  const int64_t part = takes_part ? op.in[1]->constant.item<int64_t>() : 0, planes = to[0] * to[1];
  if (part < 0 || part >= std::ssize(order) / planes) return;
  const std::span<const int64_t> picked = std::span(order).subspan(part * planes, planes);
  for (int64_t i = 0; i < planes; ++i) {
    if (picked[i] != i / to[1] * from[1] + picked[i % to[1]] % from[1]) return;
  }
  Value* channels =
      rewriter.constant({{to[1]}, std::vector(picked.begin(), picked.begin() + to[1])});
  rewriter.replace_by(rewriter.emit("gather", {first->in[0], channels}, {{"axis", 1}}));
}

}  // namespace

void name_shuffles(ir::Block& block, const Registry& kernels) {
  ir::for_each_list(block.ops, [&](ir::Ops& ops) {
    if (std::ranges::none_of(ops, [](const Op& op) { return is_convolution(&op); })) return;
    Rewriter rewriter(block, kernels, ops);
    rewriter.visit([&](const Op& op) { name_shuffle(rewriter, op); });
  });
}

}  // namespace sluice::passes
