// Kernels by which a pass multiplies each distinct row of an embedding look-up once. They take
// FLOAT32 or FLOAT64, and see a tensor as the rows along its last axis. Where no row is left out,
// each gives its argument's buffer.
#pragma once

#include <memory>

#include "kernels/kernel.h"

namespace sluice {

// (indices) -> firsts, groups: where each distinct index first stands, and for each index its place
// among those. If few repeat, all count as distinct.
std::shared_ptr<const Kernel> distinct_indices_kernel();
// (x, firsts): the matrix of those rows.
std::shared_ptr<const Kernel> first_rows_kernel();
// (rows, groups, like): each group's row, in the shape of `like` but for the last axis.
std::shared_ptr<const Kernel> repeat_rows_kernel();
// (x, groups, firsts): the matrix of each group's sum.
std::shared_ptr<const Kernel> sum_rows_kernel();
// (rows, firsts, like): zeros in the shape of `like`, with the rows at those places.
std::shared_ptr<const Kernel> place_rows_kernel();
// Of linear_grad's (grad, x, w): true if grad has a row for each of x. Otherwise it declines.
std::shared_ptr<const Kernel> check_rows_kernel();

}  // namespace sluice
