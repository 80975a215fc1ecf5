#include "kernels/registry.h"

namespace sluice {
namespace dense {

void add_matmul_kernels(Registry& registry);

}  // namespace dense

void add_nn_kernels(Registry& registry) { dense::add_matmul_kernels(registry); }

}  // namespace sluice
