// What the process holds, for tests that look for leaks.
#pragma once

#include <malloc.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>

#include "support/scratch.h"

namespace sluice {

struct ProcessUsage {
  static ProcessUsage now() {
    const auto entries = [](const char* folder) {
      return std::distance(std::filesystem::directory_iterator(folder), {});
    };
    const struct mallinfo2 heap = mallinfo2();
    return {entries("/proc/self/task"), entries("/proc/self/fd"),
            std::ranges::count(file_bytes("/proc/self/maps"), '\n'),
            static_cast<int64_t>(heap.uordblks + heap.hblkhd)};
  }

  int64_t threads = 0;
  int64_t descriptors = 0;
  int64_t mappings = 0;
  int64_t heap_bytes = 0;
};

}  // namespace sluice
