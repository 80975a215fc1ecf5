#include "passes/passes.h"

namespace sluice::passes {

void batch_products(ir::Block&, const Registry&) {}

}  // namespace sluice::passes
