// The passes, one per file. No pass changes a program's results (beyond rounding), which failure it
// reports, or the order of its effects. All but the first need mark_spans().
#pragma once

#include "ir/ir.h"
#include "kernels/registry.h"

namespace sluice::passes {

// Replaces calls of blocks that have no safe point with their ops.
void inline_calls(ir::Module& module);

using Pass = void (*)(ir::Block& block, const Registry& kernels);

// Computes what follows from constants and known sizes.
void fold_constants(ir::Block& block, const Registry& kernels);
// Removes ops that give back their operand, and joins those that undo or repeat each other.
void simplify(ir::Block& block, const Registry& kernels);
// Removes sums and broadcasts between shapes that are sure to be equal.
void match_shapes(ir::Block& block, const Registry& kernels);
void share_common_subexpressions(ir::Block& block, const Registry& kernels);
// Also removes the copies that nothing needs.
void drop_dead_code(ir::Block& block, const Registry& kernels);
void fold_into_weights(ir::Block& block, const Registry& kernels);
// Convolutions and pools treat a sequence as an image of one row. This pass keeps that shape
// through the ops in between, so that the passes for images apply to them.
void widen_sequences(ir::Block& block, const Registry& kernels);
void fuse_convolutions(ir::Block& block, const Registry& kernels);
void choose_layouts(ir::Block& block, const Registry& kernels);
void pack_weights(ir::Block& block, const Registry& kernels);
// Computes loop-invariant values once per loop.
void hoist_invariants(ir::Block& block, const Registry& kernels);
// Reads and writes an element of a matrix or the like without copying its row.
void join_indices(ir::Block& block, const Registry& kernels);
// Multiplies each distinct row of an embedding look-up once.
void batch_products(ir::Block& block, const Registry& kernels);
// Decodes and converts only the part of an image that is used.
void fuse_images(ir::Block& block, const Registry& kernels);
// Joins a batch norm in training, and its gradient, with the ops around them.
void fuse_norms(ir::Block& block, const Registry& kernels);
// Replaces an activation that is written as several ops with one op.
void name_activations(ir::Block& block, const Registry& kernels);
// Replaces a reshape, transpose and reshape that only shuffle an image's channels with a gather.
void name_shuffles(ir::Block& block, const Registry& kernels);
// Moves an op on single elements ahead of reshapes and transposes, to where it can be fused.
void lift_elementwise(ir::Block& block, const Registry& kernels);
// Replaces attention that is written as separate ops, and its gradient, with one kernel each.
void fuse_attention(ir::Block& block, const Registry& kernels);
// Folds transposes into matrix products, and relu_grad into linear_grad.
void fuse_products(ir::Block& block, const Registry& kernels);
// Makes chains of elementwise ops one pass over memory, or part of the kernel that feeds them.
void fuse_elementwise(ir::Block& block, const Registry& kernels);

}  // namespace sluice::passes
