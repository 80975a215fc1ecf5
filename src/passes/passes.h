// The passes, a file each. None changes what a program computes beyond rounding, which failure it
// ends with, or the order of its effects. All but the first need mark_spans().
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
// A sequence goes through a convolution or a pool as an image of one row. This keeps it so through
// the ops in between, so that the passes for images apply to them.
void widen_sequences(ir::Block& block, const Registry& kernels);
void fuse_convolutions(ir::Block& block, const Registry& kernels);
void choose_layouts(ir::Block& block, const Registry& kernels);
void pack_weights(ir::Block& block, const Registry& kernels);
// Computes once for a loop what is the same on every turn.
void hoist_invariants(ir::Block& block, const Registry& kernels);
// Reads and writes an element of a matrix or the like without copying its row.
void join_indices(ir::Block& block, const Registry& kernels);
// Multiplies each distinct row of an embedding look-up once.
void batch_products(ir::Block& block, const Registry& kernels);
// Decodes and converts only the part of an image that is used.
void fuse_images(ir::Block& block, const Registry& kernels);
// Joins a batch norm in training, and its gradient, with the ops around them.
void fuse_norms(ir::Block& block, const Registry& kernels);
// Makes one op of an activation that is written out.
void name_activations(ir::Block& block, const Registry& kernels);
// Makes a gather of reshapes and a transpose that only shuffle the channels of an image.
void name_shuffles(ir::Block& block, const Registry& kernels);
// Moves an op on single elements ahead of reshapes and transposes, to where it can be fused.
void lift_elementwise(ir::Block& block, const Registry& kernels);
// Makes attention that is written out, and its gradient, one kernel each.
void fuse_attention(ir::Block& block, const Registry& kernels);
// Folds transposes into matrix products, and relu_grad into linear_grad.
void fuse_products(ir::Block& block, const Registry& kernels);
// Makes chains of elementwise ops one pass over memory, or part of the kernel that feeds them.
void fuse_elementwise(ir::Block& block, const Registry& kernels);

}  // namespace sluice::passes
