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

struct UserBlock;

// Kernels, kinds of resource and C++ blocks by name. It is filled once, then shared and never
// changed.
class Registry {
 public:
  // Rebuilds a resource from what Resource::save() gave. Empty for a kind that cannot be saved.
  using Restore = std::function<Value(const std::vector<Tensor>&)>;

  static const std::shared_ptr<const Registry>& builtin();

  // All throw Error if the name is taken.
  void add(Kernel kernel);
  void add_resource(const std::string& kind, Restore restore);
  void add_block(const std::string& name, std::shared_ptr<const UserBlock> block);

  // Both throw Error, suggesting the nearest name, if there is none.
  const Kernel& kernel(std::string_view name) const;
  const Restore& resource(std::string_view kind) const;

  // Null if there is none.
  const UserBlock* find_block(std::string_view name) const;

  const auto& kernels() const { return kernels_; }
  const auto& blocks() const { return blocks_; }

 private:
  std::map<std::string, std::shared_ptr<const Kernel>, std::less<>> kernels_;
  std::map<std::string, Restore, std::less<>> resources_;
  std::map<std::string, std::shared_ptr<const UserBlock>, std::less<>> blocks_;
};

}  // namespace sluice
