#include "passes/passes.h"

namespace sluice::passes {

void fuse_norms(ir::Block&, const Registry&) {}

}  // namespace sluice::passes
