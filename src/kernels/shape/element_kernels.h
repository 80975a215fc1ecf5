// Kernels for the passes, which take a tensor and a scalar index for each of its first axes. They
// fail as a gather or a scatter on the first axis would, at the first index that is out of range.
#pragma once

#include <memory>

#include "kernels/kernel.h"

namespace sluice {

// The element or row at those indices.
const std::shared_ptr<const Kernel>& part_at_kernel();

// The tensor with a scalar (the last argument) written at those indices, combined according to the
// attribute `reduction`.
const std::shared_ptr<const Kernel>& with_element_kernel();

// Only checks the indices. The result is the INT64 flat index of the element or row.
const std::shared_ptr<const Kernel>& check_indices_kernel();

}  // namespace sluice
