// Every limit on input, in one place. Each stands well above real use; docs/limits.md lists them,
// and a test keeps the two in step.
#pragma once

#include <cstdint>

#include "sluice/type.h"

namespace sluice::limits {

inline constexpr int kFormatVersion = 1;
inline constexpr int kOpNesting = 16;
inline constexpr int kTypeNesting = 16;
inline constexpr int kCallDepth = 100'000;
inline constexpr int64_t kProgramBytes = int64_t{1} << 30;
inline constexpr int64_t kOnnxFileBytes = INT32_MAX;  // Protobuf's own.
inline constexpr int kOnnxNesting = 64;
inline constexpr int64_t kOnnxSteps = 2'000'000;
inline constexpr int64_t kImportedWeightsInside = 64 << 20;  // Above this, a separate file.
inline constexpr int64_t kPackedWeightsBytes = 512 << 20;    // Larger files are read in place.
inline constexpr int64_t kSourceTokens = 10'000'000;
inline constexpr int kSourceNesting = 200;
inline constexpr int kImports = 1000;
inline constexpr int kImportNesting = 16;
inline constexpr int kGradientOrder = 4;
inline constexpr int64_t kTensorBytes = int64_t{1} << 36;
inline constexpr int kTensorRank = Shape::kMaxRank;
inline constexpr int64_t kChannelCapacity = (int64_t{1} << 32) - 1;
inline constexpr int64_t kLiveBlocks = 10'000'000;
inline constexpr int64_t kWindowSize = 1 << 20;  // Of a kernel, stride, dilation or padding.
inline constexpr int64_t kSplitParts = 1 << 16;
inline constexpr int64_t kStackBytes = 8 << 20;             // Of a kernel.
inline constexpr int64_t kLeastBlockStackBytes = 64 << 10;  // Of a C++ block.
inline constexpr int64_t kBlockStackBytes = 1 << 30;
inline constexpr int kRunNesting = 16;
inline constexpr int kWorkers = 1024;
inline constexpr int kStageWorkers = 65536;
inline constexpr int kBlockingThreads = 1024;
inline constexpr int64_t kPathBytes = 4096;
inline constexpr int64_t kFileHeaderBytes = 100'000'000;  // Of a .npy or safetensors file.
// Once its content exceeds kGzipFreeBytes, a gzipped file may expand to at most kGzipExpansion
// times its stored size.
inline constexpr int64_t kGzipFreeBytes = int64_t{1} << 30;
inline constexpr int64_t kGzipExpansion = 250;
inline constexpr int64_t kCsvRowBytes = int64_t{1} << 24;
inline constexpr int64_t kLineBytes = int64_t{1} << 26;
inline constexpr int64_t kFormatWidth = 4096;  // Width or precision of a `format` field.
inline constexpr int64_t kMapKeys = int64_t{1} << 31;
inline constexpr int64_t kImageBytes = int64_t{1} << 30;
inline constexpr int64_t kImagePixels = int64_t{1} << 28;
inline constexpr int kJpegScans = 500;
inline constexpr int64_t kShards = 1 << 16;
inline constexpr int64_t kEmbeddingWidth = 1 << 16;
inline constexpr int64_t kSnapshotStateBytes = INT32_MAX;       // Without its tensors' elements.
inline constexpr int64_t kRankMessageBytes = int64_t{1} << 30;  // MPI counts in ints.
inline constexpr int64_t kTraceEvents = 1'000'000;
inline constexpr int kReportedErrors = 50;

}  // namespace sluice::limits
