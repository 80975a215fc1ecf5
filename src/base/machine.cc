#include "base/machine.h"

#include <sys/sysinfo.h>

#include <algorithm>
#include <fstream>
#include <string>

#include "base/cores.h"

namespace sluice {
namespace {

std::optional<int> quota_of_group(const std::filesystem::path& group, bool version2) {
  int64_t quota = 0;  // Without a quota: stays 0 for "max", and is -1 in version 1.
  int64_t period = 0;
  if (version2) {
    std::ifstream(group / "cpu.max") >> quota >> period;
  } else {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return static_cast<int>((quota + period - 1) / period);
}

std::optional<int64_t> memory_of_group(const std::filesystem::path& group, bool version2) {
  int64_t bytes = 0;  // Stays 0 for "max".
  std::ifstream(group / (version2 ? "memory.max" : "memory.limit_in_bytes")) >> bytes;
  return bytes > 0 ? std::optional(bytes) : std::nullopt;
}

// The least that `read` finds in the process's groups for this controller, or in their ancestors.
template <class T>
std::optional<T> tightest_limit(const std::filesystem::path& root, const std::string& controller,
                                std::optional<T> (*read)(const std::filesystem::path&, bool)) {
  std::optional<T> tightest;
  std::ifstream groups(root / "proc/self/cgroup");
  std::string id;
  std::string controllers;
  std::string path;
  while (getline(groups, id, ':') && getline(groups, controllers, ':') && getline(groups, path)) {
    const bool version2 = controllers.empty();
    if (!version2 && ("," + controllers + ",").find("," + controller + ",") == std::string::npos) {
      continue;
    }
    const std::filesystem::path mount = root / "sys/fs/cgroup" / (version2 ? "" : controller);
    // A container sees its own group at the top of the mount, whatever the path says.
    for (auto group = std::filesystem::path(path).relative_path();; group = group.parent_path()) {
      if (const std::optional<T> limit = read(mount / group, version2)) {
        tightest = std::min(*limit, tightest.value_or(*limit));
      }
      if (group.empty()) break;
    }
  }
  return tightest;
}

}  // namespace

std::optional<int> quota_cores(const std::filesystem::path& root) {
  return tightest_limit(root, "cpu", quota_of_group);
}

int64_t usable_memory(const std::filesystem::path& root) {
  struct sysinfo machine{};
  if (sysinfo(&machine) != 0) return INT64_MAX;
  const auto memory = static_cast<int64_t>(machine.totalram * machine.mem_unit);
  const auto swap = static_cast<int64_t>(machine.totalswap * machine.mem_unit);
  return std::min(memory, tightest_limit(root, "memory", memory_of_group).value_or(memory)) + swap;
}

int usable_cores(const std::filesystem::path& root) {
  const int cores = Cores::of_process().count();
  return std::max(1, std::min(cores, quota_cores(root).value_or(cores)));
}

}  // namespace sluice
