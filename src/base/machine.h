// The CPU and memory that this process may use.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

namespace sluice {

// The cores that this process may use: Cores::of_process(), within its CPU quota.
// `root` stands for "/".
int usable_cores(const std::filesystem::path& root = "/");

// The tightest CPU quota, in whole cores rounded up, on the process's control groups (version 1 or
// 2) or their ancestors.
std::optional<int> quota_cores(const std::filesystem::path& root);

// The machine's memory and swap, within the cap on the process's control groups.
int64_t usable_memory(const std::filesystem::path& root = "/");

}  // namespace sluice
