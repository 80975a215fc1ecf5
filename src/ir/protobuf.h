// Between the IR and the stored form, without loss of meaning, names or origins.
#pragma once

#include "ir/ir.h"
#include "program/weights.h"

namespace sluice::ir {

// Reads the program of `sites`, and adds a site for every block, port, op and case. It accepts
// programs that would not verify, so that they can be shown: malformed parts get a `fault`. The
// values have no types yet.
Module from_protobuf(Sites& sites);

// The format identifies variables by name, so a block's names must be unique. The block must have
// no ops or constants that only passes make. Large tensors go to `weights`, if given.
proto::BlockDesc to_protobuf(const Block& block, HeldWeights* weights = nullptr);

}  // namespace sluice::ir
