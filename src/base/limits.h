// Every limit on input, in one place. Each stands well above real use; docs/format.md lists them.
#pragma once

#include <cstdint>

namespace sluice::limits {

inline constexpr int kFormatVersion = 1;
inline constexpr int kOpNesting = 16;
inline constexpr int kTypeNesting = 16;
inline constexpr int64_t kProgramBytes = int64_t{1} << 30;
inline constexpr int64_t kTensorBytes = int64_t{1} << 36;
inline constexpr int64_t kChannelCapacity = (int64_t{1} << 32) - 1;
inline constexpr int64_t kLiveBlocks = 10'000'000;
inline constexpr int64_t kWindowSize = 1 << 20;  // Of a kernel, stride, dilation or padding.
inline constexpr int kWorkers = 1024;
inline constexpr int kStageWorkers = 65536;
inline constexpr int kBlockingThreads = 1024;
inline constexpr int64_t kFileHeaderBytes = 100'000'000;  // Of a .npy or safetensors file.
inline constexpr int64_t kCsvRowBytes = int64_t{1} << 24;
inline constexpr int64_t kImageBytes = int64_t{1} << 30;
inline constexpr int64_t kImagePixels = int64_t{1} << 28;
inline constexpr int kJpegScans = 500;
inline constexpr int64_t kShards = 1 << 16;
inline constexpr int64_t kEmbeddingWidth = 1 << 16;

}  // namespace sluice::limits
