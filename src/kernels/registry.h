#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/kernel.h"
#include "sluice/value.h"

namespace sluice {

// Kernels and kinds of resource by name. It is filled once, then shared and never changed.
class Registry {
 public:
  // Rebuilds a resource from what Resource::save() gave. Empty for a kind that cannot be saved.
  using Restore = std::function<Value(const std::vector<Tensor>&)>;

  static const std::shared_ptr<const Registry>& builtin();

  // Both throw Error if the name is taken.
  void add(Kernel kernel);
  void add_resource(const std::string& kind, Restore restore);

  // Both throw Error, suggesting the nearest name, if there is none.
  const Kernel& kernel(std::string_view name) const;
  const Restore& resource(std::string_view kind) const;

  const auto& kernels() const { return kernels_; }

 private:
  std::map<std::string, std::shared_ptr<const Kernel>, std::less<>> kernels_;
  std::map<std::string, Restore, std::less<>> resources_;
};

}  // namespace sluice
