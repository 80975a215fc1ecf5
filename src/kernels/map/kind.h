// A map's types are spelled out in its kind of resource, as in "map<STRING, FLOAT32[-1]>".
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "sluice/type.h"

namespace sluice {

// What an argument asks for if any map will do.
inline constexpr const char* kAnyMap = "map<K, V>";

struct MapKind {
  // Nothing unless `kind` is exactly what name() gives for a sound map.
  static std::optional<MapKind> parse(std::string_view kind);
  // Nothing unless it is a map.
  static std::optional<MapKind> of(const Type& type);

  std::string name() const;

  DType key;
  Type value;
};

}  // namespace sluice
