// The IR keeps an op's place and its layer in one string, so that whatever is derived from the op,
// such as its gradient, inherits both. The stored form has a field for each.
#pragma once

#include <string>
#include <string_view>

namespace sluice {

inline constexpr char kBeforeLayer = '\x1f';

inline std::string origin_in_layer(std::string place, std::string_view layer) {
  if (!layer.empty()) place.append(1, kBeforeLayer).append(layer);
  return place;
}

inline std::string_view place_in_origin(std::string_view origin) {
  return origin.substr(0, origin.find(kBeforeLayer));
}

inline std::string_view layer_in_origin(std::string_view origin) {
  const size_t mark = origin.find(kBeforeLayer);
  return mark == std::string_view::npos ? std::string_view() : origin.substr(mark + 1);
}

}  // namespace sluice
