#include "kernels/registry.h"

namespace sluice {

// Each family of kernels is a file that defines one of these.
void add_nn_kernels(Registry& registry);

const std::shared_ptr<const Registry>& Registry::builtin() {
  static const std::shared_ptr<const Registry> kBuiltin = [] {
    auto registry = std::make_shared<Registry>();
    add_nn_kernels(*registry);
    return registry;
  }();
  return kBuiltin;
}

}  // namespace sluice
