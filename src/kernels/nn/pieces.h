// Shares a kernel's work among the workers, in pieces that depend only on its sizes.
#pragma once

#include <cstdint>

#include "kernels/context.h"

namespace sluice::dense {

constexpr int64_t ceil_div(int64_t a, int64_t b) { return (a + b - 1) / b; }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

// Runs pieces of about `work` element operations each. Throws if the block is stopped meanwhile.
void run_pieces(KernelHost& host, int64_t pieces, double work, KernelHost::Piece piece);

// Covers [0, count) with ranges, for items of about `work` element operations each.
void run_ranges(KernelHost& host, int64_t count, double work,
                FunctionRef<void(int64_t begin, int64_t end)> range);
// Likewise, with the workspace of the thread that runs each.
void run_ranges(KernelHost& host, int64_t count, double work,
                FunctionRef<void(int64_t begin, int64_t end, Workspace& workspace)> range);

}  // namespace sluice::dense
