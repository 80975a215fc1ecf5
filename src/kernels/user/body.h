// The inside of a set of users' kernels.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <typeindex>

#include "base/function_ref.h"
#include "kernels/registry.h"
#include "sluice/kernels.h"

namespace sluice {
namespace detail {

struct KernelsBody {
  // The built-in kernels with the user's. Copies of one set give the same pointer.
  static const std::shared_ptr<const Registry>& registry_of(const Kernels& kernels) {
    return kernels.body_ ? kernels.body_->registry : Registry::builtin();
  }

  std::shared_ptr<const Registry> registry = Registry::builtin();
  std::map<std::type_index, std::shared_ptr<const UserResourceKind>> kinds;
};

}  // namespace detail

using detail::KernelsBody;

// Turns whatever `code` throws into an Error with its message.
void call_users_code(FunctionRef<void()> code);

// Wraps the function so that the executor can trust it. Throws Error if the options do not fit it.
Kernel wrap_user_function(const KernelsBody& set, const std::string& name,
                          detail::UserFunction function, const KernelOptions& options);

// Empty if the kind cannot be saved.
Registry::Restore restorer_of(const std::shared_ptr<const detail::UserResourceKind>& kind);

}  // namespace sluice
