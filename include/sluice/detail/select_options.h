#pragma once

namespace sluice {

struct SelectOptions {
  /// Takes the first ready case rather than a random one.
  bool prioritized = false;
};

}  // namespace sluice
