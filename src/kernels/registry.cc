#include "kernels/registry.h"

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
  if (entry) fail("there is a kernel named {} already", quote(kernel.name));
  entry = std::make_shared<const Kernel>(std::move(kernel));
}

void Registry::add_resource(const std::string& kind, Restore restore) {
  if (!resources_.emplace(kind, std::move(restore)).second) {
    fail("there is a kind of resource named {} already", quote(kind));
  }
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

const Registry::Restore& Registry::resource(std::string_view kind) const {
  return registered(resources_, "kind of resource", kind);
}

}  // namespace sluice
