// A chain is a fused program of elementwise kernels that runs as one loop of vector instructions,
// with each of its values in a register.
#pragma once

#include "kernels/math/element_program.h"

namespace sluice::native {

inline constexpr int kChainVectors = 13;
inline constexpr int kChainStreams = 9;  // The most tensors that it reads and writes.

// Whether it can be a chain: all its numbers are FLOAT32 or all are FLOAT64, each step is a
// primitive, and its BOOLs stay inside it.
bool fits_vector_registers(const ElementProgram& program);

}  // namespace sluice::native
