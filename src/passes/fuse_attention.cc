#include "passes/passes.h"

namespace sluice::passes {

void fuse_attention(ir::Block&, const Registry&) {}

}  // namespace sluice::passes
