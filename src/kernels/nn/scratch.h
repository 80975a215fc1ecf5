#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace sluice::dense {

// Floats that a kernel keeps in a Workspace from call to call, aligned for the widest vectors.
class ScratchFloats {
 public:
  // The floats hold stale values from earlier uses.
  float* take(int64_t count) {
    constexpr size_t kAlignment = 64;
    const size_t needed = count + kAlignment / sizeof(float);
    if (floats_.size() < needed) floats_ = std::vector<float>(needed);
    void* start = floats_.data();
    size_t room = floats_.size() * sizeof(float);
    return static_cast<float*>(std::align(kAlignment, count * sizeof(float), start, room));
  }

 private:
  std::vector<float> floats_;
};

}  // namespace sluice::dense
