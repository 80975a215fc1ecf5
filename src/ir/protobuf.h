// Between the IR and the stored form, without loss of meaning, names or origins.
#pragma once

#include "ir/ir.h"
#include "program/weights.h"

namespace sluice::ir {

// The program of `sites`, to which it adds the place of every block, port, op and case. It takes
// programs that would not verify, so that they can be shown: what is malformed gets a fault. The
// values have no types yet.
Module from_protobuf(Sites& sites);

// Variables are known by their names, so those of one block must differ. The block has none of the
// ops and constants that only passes make. Large tensors go to `weights`, if that is given.
proto::BlockDesc to_protobuf(const Block& block, HeldWeights* weights = nullptr);

}  // namespace sluice::ir
