#include "kernels/registry.h"

namespace sluice {
namespace dense {

void add_matmul_kernels(Registry& registry);
void add_matmul_integer_kernel(Registry& registry);
void add_linear_kernels(Registry& registry);
void add_softmax_kernels(Registry& registry);
void add_loss_kernels(Registry& registry);
void add_layer_norm_kernels(Registry& registry);
void add_conv_kernels(Registry& registry);
void add_conv_transpose_kernel(Registry& registry);
void add_pool_kernels(Registry& registry);
void add_norm_kernels(Registry& registry);
void add_optimizer_kernels(Registry& registry);

}  // namespace dense

void add_nn_kernels(Registry& registry) {
  dense::add_matmul_kernels(registry);
  registry.add_replaceable(dense::add_matmul_integer_kernel);
  dense::add_linear_kernels(registry);
  dense::add_softmax_kernels(registry);
  dense::add_loss_kernels(registry);
  dense::add_layer_norm_kernels(registry);
  dense::add_conv_kernels(registry);
  dense::add_conv_transpose_kernel(registry);
  dense::add_pool_kernels(registry);
  dense::add_norm_kernels(registry);
  dense::add_optimizer_kernels(registry);
}

}  // namespace sluice
