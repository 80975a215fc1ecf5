#pragma once

#include <string>
#include <string_view>

namespace sluice::nn {

// The name of a group's member. The group may have no name.
inline std::string dotted(std::string_view group, std::string_view name) {
  return std::string(group) + (group.empty() ? "" : ".") + std::string(name);
}

}  // namespace sluice::nn
