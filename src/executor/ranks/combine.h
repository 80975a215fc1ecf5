// The arithmetic of collectives.
#pragma once

#include <vector>

#include "program/schema.h"
#include "tensor/body.h"

namespace sluice {

// Reduces two or more tensors of one type strictly in order, so that every rank rounds alike.
// Reuses an input's buffer where it can.
Tensor reduce_in_order(std::vector<Tensor> parts, proto::Collective::Reduction reduction,
                       BufferPool* pool);

// Concatenates along the first dimension, the only one in which the parts may differ.
Tensor join_rows(const std::vector<Tensor>& parts, BufferPool* pool);

}  // namespace sluice
