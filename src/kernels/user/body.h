// The implementation behind the public class Kernels.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <typeindex>

#include "kernels/registry.h"
#include "sluice/kernels.h"

namespace sluice {

using UserKind = std::shared_ptr<const detail::UserResourceKind>;
using UserKinds = std::map<std::type_index, UserKind>;

namespace detail {

struct KernelsBody {
  // The built-in kernels with the user's. Copies of one set give the same pointer.
  static const std::shared_ptr<const Registry>& registry_of(const Kernels& kernels) {
    return kernels.body_ ? kernels.body_->registry : Registry::builtin();
  }

  std::shared_ptr<const Registry> registry = Registry::builtin();
  UserKinds kinds;
};

}  // namespace detail

using detail::KernelsBody;

// Both throw Error: user_kind() for a class that is not a resource, and stated_tensor() for a type
// that no Tensor can have.
const UserKind& user_kind(const UserKinds& kinds, const std::type_info& type);
Type stated_tensor(const Type& type);

// The descriptor that the short form stands for. Throws Error if the options do not fit the
// function.
Kernel describe_function(const KernelsBody& set, const std::string& name,
                         detail::UserFunction function, const KernelOptions& options);

}  // namespace sluice
