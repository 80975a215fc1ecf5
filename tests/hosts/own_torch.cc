// A host that uses libtorch, by itself and in a kernel. Only beside_conda_forge builds it.
#include <ATen/DLConvertor.h>
#include <ATen/ops/conv2d.h>
#include <ATen/ops/ones.h>
#include <sluice/dlpack.h>
#include <sluice/sluice.h>

#include <stdexcept>

namespace {

sluice::Tensor square_with_torch(sluice::Tensor matrix) {
  const at::Tensor shared = at::fromDLPackVersioned(sluice::to_dlpack_versioned(std::move(matrix)));
  return sluice::from_dlpack_versioned(at::toDLPackVersioned(shared.mm(shared)));
}

}  // namespace

void use_other_libraries() {
  const at::Tensor features = at::conv2d(at::ones({2, 64, 6, 6}), at::ones({64, 64, 3, 3}));
  if (features.max().item<float>() != 64 * 9) throw std::runtime_error("libtorch's convolution");

  sluice::Kernels kernels;
  kernels.add("square", square_with_torch, {.blocking = true});
  sluice::Builder b(kernels);
  b.result("sum", reduce_sum(b.apply("square", {fill(b, 1.0, {64, 64})})));
  if (sluice::Executor().run(b.build())["sum"].item<float>() != 64 * 64 * 64) {
    throw std::runtime_error("libtorch's product in a kernel");
  }
}
