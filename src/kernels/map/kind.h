// A map's types are spelled out in its kind of resource, as in "map<STRING, FLOAT32[-1]>".
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "sluice/type.h"

namespace sluice {

// The resource kind of an argument that accepts any map.
inline constexpr const char* kAnyMap = "map<K, V>";

struct MapKind {
  // Returns nothing unless `kind` is exactly what name() gives for a valid map.
  static std::optional<MapKind> parse(std::string_view kind);
  // Returns nothing unless `type` is a map.
  static std::optional<MapKind> of(const Type& type);

  std::string name() const;

  DType key;
  Type value;
};

}  // namespace sluice
