// What keeps snapshots the same with and without the passes.
//
// A span is a run of ops in one region with no safe point between them. Passes work within a span.
// At a safe point the frame must hold the variables that the program as written would hold, so:
//
// - A value that anything outside its span may read is pinned. It stays in its variable.
// - A kKeep op reads the values that a span takes from outside, so that they stay live even if
//   the passes remove their readers.
// - No other value outlives its span, except the caches of hoisted ops, which are recomputed.
//
// A scope that contains failures may also be left at any op that fails. So inside one, a span ends
// after each write that may be seen from outside.
#pragma once

#include "ir/ir.h"

namespace sluice::passes {

// Before the passes: numbers the spans, pins values, adds the kKeep ops and counts the uses.
void mark_spans(ir::Block& block);

// After the passes: where two values of one variable are live at once, moves one to a new variable.
void separate_values(ir::Block& block);

// Whether a block may be saved at the op, or inside it.
bool has_safe_point(const ir::Op& op);

}  // namespace sluice::passes
