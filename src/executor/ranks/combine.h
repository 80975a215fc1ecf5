// The arithmetic of collectives.
#pragma once

#include <vector>

#include "program/schema.h"
#include "tensor/body.h"

namespace sluice {

// Of two or more tensors of one type, strictly from the first to the last, so that every rank
// rounds alike. Writes to a buffer of theirs where it can.
Tensor reduce_in_order(std::vector<Tensor> parts, proto::Collective::Reduction reduction,
                       BufferPool* pool);

// Along the first dimension, in which alone they differ.
Tensor join_rows(const std::vector<Tensor>& parts, BufferPool* pool);

}  // namespace sluice
