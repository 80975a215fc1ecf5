// A SparseAccessor as a kernel's attributes and as part of a snapshot.
#pragma once

#include <vector>

#include "kernels/kernel.h"
#include "sluice/sparse_accessor.h"

namespace sluice {

std::vector<AttributeSpec> accessor_specs();
Attributes accessor_attributes(const SparseAccessor& accessor);
// Throws Error for a setting that is out of range.
SparseAccessor read_accessor(const CheckedAttributes& attrs);

// A STRING vector of names, and a FLOAT64 vector of values. A setting that a later release adds
// keeps its default when it is restored.
std::pair<Tensor, Tensor> save_accessor(const SparseAccessor& accessor);
SparseAccessor restore_accessor(const Tensor& names, const Tensor& values);

}  // namespace sluice
