#include "passes/passes.h"

namespace sluice::passes {

void fuse_images(ir::Block&, const Registry&) {}

}  // namespace sluice::passes
