#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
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
  // Finds the Restore for kinds whose names contain their types, such as maps. Returns an empty
  // function for a kind outside the family.
  using Family = Restore (*)(std::string_view kind);

  static const std::shared_ptr<const Registry>& builtin();

  // All throw Error if the name is taken.
  void add(Kernel kernel);
  void add_resource(const std::string& kind, Restore restore);
  void add_block(const std::string& name, std::shared_ptr<const UserBlock> block);
  void add_resource_family(Family family) { families_.push_back(family); }
  // For names that release 1.0 did not reserve, and that users may have taken. A later kernel or
  // kind of the same name replaces the one that `add_all` adds. Replacing a kind also removes all
  // the kernels that were added with it.
  void add_replaceable(void (*add_all)(Registry&));

  // Both throw Error, suggesting the nearest name, if there is none.
  const Kernel& kernel(std::string_view name) const;
  Restore resource(std::string_view kind) const;

  // Null if there is none.
  const UserBlock* find_block(std::string_view name) const;

  const auto& kernels() const { return kernels_; }
  const auto& blocks() const { return blocks_; }

 private:
  std::map<std::string, std::shared_ptr<const Kernel>, std::less<>> kernels_;
  std::map<std::string, Restore, std::less<>> resources_;
  std::vector<Family> families_;
  std::set<std::string> replaceable_kernels_;
  std::map<std::string, std::vector<std::string>> replaceable_kinds_;  // With their kernels.
  std::map<std::string, std::shared_ptr<const UserBlock>, std::less<>> blocks_;
};

}  // namespace sluice
