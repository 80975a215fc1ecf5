// Kernels by which a pass multiplies each distinct row of an embedding look-up once. They take
// FLOAT32 or FLOAT64, and see a tensor as the rows along its last axis. Where no row is left out,
// each gives its argument's buffer.
#pragma once

#include <memory>

#include "kernels/kernel.h"

namespace sluice {

// (indices) -> firsts, groups: the position of each distinct index's first occurrence, and for each
// index its position in `firsts`. If few repeat, all count as distinct.
std::shared_ptr<const Kernel> distinct_indices_kernel();
// (x, firsts): the matrix of those rows.
std::shared_ptr<const Kernel> first_rows_kernel();
// (rows, groups, like): each group's row, in the shape of `like` except for the last axis.
std::shared_ptr<const Kernel> repeat_rows_kernel();
// (x, groups, firsts): the matrix of each group's sum.
std::shared_ptr<const Kernel> sum_rows_kernel();
// (rows, firsts, like): zeros in the shape of `like`, with the rows at those places.
std::shared_ptr<const Kernel> place_rows_kernel();
// Takes linear_grad's (grad, x, w). Gives true if grad has one row per row of x, and otherwise
// declines.
std::shared_ptr<const Kernel> check_rows_kernel();

}  // namespace sluice
