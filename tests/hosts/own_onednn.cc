// A host that calls whichever oneDNN it has.
#include <oneapi/dnnl/dnnl.h>

#include <stdexcept>
#include <vector>

void use_other_libraries() {
  constexpr int kSide = 64;
  const std::vector<float> ones(size_t{kSide} * kSide, 1);
  std::vector<float> product(ones.size());
  dnnl_sgemm('N', 'N', kSide, kSide, kSide, 1, ones.data(), kSide, ones.data(), kSide, 0,
             product.data(), kSide);
  if (product.back() != kSide || dnnl_version()->major != DNNL_VERSION_MAJOR) {
    throw std::runtime_error("the host did not get its own oneDNN");
  }
}
