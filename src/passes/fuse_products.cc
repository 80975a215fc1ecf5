// Folds transposes into matrix products, and a ReLU's gradient into that of the layer before it.
// What follows a product is left to fuse_elementwise.
#include <algorithm>

#include "kernels/nn/fused.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "sluice/error.h"
#include "tensor/dtype.h"

namespace sluice::passes {
namespace {

bool exchanges_last_axes(const Op* op) {
  if (!calls(op, "transpose")) return false;
  std::vector<int64_t> axes = permutation_of(*op);
  if (axes.size() < 2) return false;
  std::swap(axes.back(), axes[axes.size() - 2]);
  return std::ranges::is_sorted(axes);
}

// The operand index of the first factor, or -1 if the op is not a product that can read its factors
// transposed. That is only equally fast in FLOAT32.
int first_factor(const Op* op) {
  const bool is_product = calls(op, "matmul") || calls(op, "gemm") || calls(op, "linear");
  if (!is_product && !calls(op, "matmul_grad")) return -1;
  if (op->out[0]->type.dtype() != DType::kFloat32) return -1;
  return is_product ? 0 : 1;
}

// Such a stack is multiplied as one tall matrix, which it could not be if it were transposed.
bool is_stack_times_matrix(const Op& product) {
  const int a = first_factor(&product);
  return product.in[a]->type.shape().rank() > 2 && product.in[a + 1]->type.shape().rank() <= 2;
}

void flip(Attributes& attributes, const std::string& name) {
  const auto found = attributes.find(name);
  attributes[name] = found == attributes.end() || found->second.ints.at(0) == 0 ? 1 : 0;
}

void fold_transposed_factors(Rewriter& rewriter, Op& product) {
  const int first = first_factor(&product);
  std::vector<Value*> in = product.in;
  Attributes attributes = product.attributes;
  std::vector<SiteId> parts;
  for (const int factor : {0, 1}) {
    const Op* transpose = rewriter.maker_of(in[first + factor]);
    if (!exchanges_last_axes(transpose) || (factor == 0 && is_stack_times_matrix(product)))
      continue;
    in[first + factor] = transpose->in[0];
    flip(attributes, factor == 0 ? "transA" : "transB");
    std::ranges::copy(parts_of(*transpose), std::back_inserter(parts));
  }
  if (in == product.in) return;
  rewriter.replace(rewriter.call(dense::transposing_kernel(*product.kernel), std::move(in),
                                 std::move(attributes)));
  product.parts.insert(product.parts.end(), parts.begin(), parts.end());
}

void fold_transposed_result(Rewriter& rewriter, Op& transpose) {
  Op* product = rewriter.absorbable(transpose.in[0]);
  const int first = first_factor(product);
  if (first < 0 || !product->text.starts_with("matmul")) return;
  const auto is_vector = [](const Value* value) { return value->type.shape().rank() < 2; };
  const bool of_b = first == 1 && product->checked.flag("of_b");
  if (std::ranges::any_of(product->in, is_vector) || (is_stack_times_matrix(*product) && !of_b))
    return;
  Attributes attributes = product->attributes;
  flip(attributes, "transY");
  rewriter.fuse(std::array{product, &transpose},
                rewriter.call(dense::transposing_kernel(*product->kernel), product->in,
                              std::move(attributes)),
                transpose.out);
}

// Given y, linear_grad refuses the shapes that relu_grad would broadcast, and so declines.
void fold_relu_grad(Rewriter& rewriter, Op& op) {
  Op* mask = rewriter.absorbable(op.in[0]);
  if (op.in.size() > 3 || !calls(mask, "relu_grad") || is_narrow(op.in[0]->type.dtype())) return;
  const Type& type = op.in[0]->type;
  if (mask->in[0]->type != type || mask->in[1]->type != type) return;
  rewriter.fuse(
      std::array{mask, &op},
      rewriter.call("linear_grad", {mask->in[0], op.in[1], op.in[2], mask->in[1]}, op.attributes),
      op.out);
}

}  // namespace

void fuse_products(ir::Block& block, const Registry& kernels) {
  rewrite(block, kernels, [](Rewriter& rewriter, Op& op) {
    if (first_factor(&op) >= 0) {
      fold_transposed_factors(rewriter, op);
    } else if (exchanges_last_axes(&op)) {
      fold_transposed_result(rewriter, op);
    } else if (calls(&op, "linear_grad")) {
      fold_relu_grad(rewriter, op);
    }
  });
}

}  // namespace sluice::passes
