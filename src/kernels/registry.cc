#include "kernels/registry.h"

#include <algorithm>

#include "base/assert.h"
#include "base/fail.h"
#include "base/text.h"

namespace sluice {
namespace {

template <class Map>
const auto& registered(const Map& map, std::string_view what, std::string_view name) {
  const auto found = map.find(name);
  if (found != map.end()) return found->second;
  fail("unknown {} {}{}", what, quote(name),
       suggest(name, map, [](const auto& entry) { return entry.first; }));
}

}  // namespace

void Registry::add(Kernel kernel) {
  std::shared_ptr<const Kernel>& entry = kernels_[kernel.name];
  if (entry && replaceable_kernels_.erase(kernel.name) == 0) {
    fail("there is a kernel named {} already", quote(kernel.name));
  }
  entry = std::make_shared<const Kernel>(std::move(kernel));
}

void Registry::add_resource(const std::string& kind, Restore restore) {
  if (const auto replaced = replaceable_kinds_.extract(kind)) {
    resources_.erase(kind);
    for (const std::string& name : replaced.mapped()) {
      if (replaceable_kernels_.erase(name) > 0) kernels_.erase(name);
    }
  }
  const bool is_of_family =
      std::ranges::any_of(families_, [&](Family family) { return family(kind) != nullptr; });
  if (is_of_family || !resources_.emplace(kind, std::move(restore)).second) {
    fail("there is a kind of resource named {} already", quote(kind));
  }
}

void Registry::add_replaceable(void (*add_all)(Registry&)) {
  Registry added;
  add_all(added);
  std::vector<std::string> names;
  names.reserve(added.kernels_.size());
  for (const auto& [name, kernel] : added.kernels_) names.push_back(name);
  for (const auto& [kind, restore] : added.resources_) replaceable_kinds_[kind] = names;
  replaceable_kernels_.insert(names.begin(), names.end());
  kernels_.merge(added.kernels_);
  resources_.merge(added.resources_);
  families_.insert(families_.end(), added.families_.begin(), added.families_.end());
  SLUICE_ASSERT(added.kernels_.empty() && added.resources_.empty(), "the names were free");
}

void Registry::add_block(const std::string& name, std::shared_ptr<const UserBlock> block) {
  if (!blocks_.emplace(name, std::move(block)).second) {
    fail("there is a block named {} already", quote(name));
  }
}

const UserBlock* Registry::find_block(std::string_view name) const {
  const auto found = blocks_.find(name);
  return found == blocks_.end() ? nullptr : found->second.get();
}

const Kernel& Registry::kernel(std::string_view name) const {
  return *registered(kernels_, "kernel", name);
}

Registry::Restore Registry::resource(std::string_view kind) const {
  for (const Family family : families_) {
    if (Restore restore = family(kind)) return restore;
  }
  return registered(resources_, "kind of resource", kind);
}

}  // namespace sluice
