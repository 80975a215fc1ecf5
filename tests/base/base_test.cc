#include <gtest/gtest.h>
#include <unistd.h>

#include <fstream>
#include <vector>

#include "base/machine.h"
#include "base/text.h"

namespace sluice {
namespace {

class QuotaTest : public testing::Test {
 protected:
  ~QuotaTest() override { std::filesystem::remove_all(root_); }

  void write(const std::string& file, const std::string& content) {
    std::filesystem::create_directories((root_ / file).parent_path());
    std::ofstream(root_ / file) << content;
  }

  std::filesystem::path root_ = testing::TempDir() + "quota" + std::to_string(getpid());
};

TEST_F(QuotaTest, AContainersQuotaIsRoundedUpToWholeCores) {
  write("proc/self/cgroup", "0::/\n");
  write("sys/fs/cgroup/cpu.max", "150000 100000\n");
  EXPECT_EQ(quota_cores(root_), 2);
}

TEST_F(QuotaTest, TheTightestAncestorCounts) {
  write("proc/self/cgroup", "0::/pods/job\n");
  write("sys/fs/cgroup/pods/cpu.max", "300000 100000\n");
  write("sys/fs/cgroup/pods/job/cpu.max", "800000 100000\n");
  EXPECT_EQ(quota_cores(root_), 3);
}

TEST_F(QuotaTest, VersionOneIsReadAtTheTopOfAContainersMount) {
  write("proc/self/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/docker/abc\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "50000\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(quota_cores(root_), 1);
}

TEST_F(QuotaTest, ACapOnMemoryLowersWhatIsUsable) {
  write("proc/self/cgroup", "4:memory:/job\n0::/\n");
  write("sys/fs/cgroup/memory.max", "max\n");
  const int64_t uncapped = usable_memory(root_);
  write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "3000\n");
  const int64_t capped = usable_memory(root_);
  EXPECT_LT(capped, uncapped);
  write("sys/fs/cgroup/memory.max", "1000\n");
  EXPECT_EQ(usable_memory(root_), capped - 2000);
}

TEST_F(QuotaTest, NoLimitIsNoQuota) {
  write("proc/self/cgroup", "1:cpu:/\n0::/\n");
  write("sys/fs/cgroup/cpu.max", "max 100000\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "-1\n");
  write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(quota_cores(root_), std::nullopt);
}

TEST(CoresTest, TheDefaultStaysWithinTheQuota) {
  const std::filesystem::path root = testing::TempDir() + "cores" + std::to_string(getpid());
  std::filesystem::create_directories(root / "proc/self");
  std::filesystem::create_directories(root / "sys/fs/cgroup");
  std::ofstream(root / "proc/self/cgroup") << "0::/\n";
  std::ofstream(root / "sys/fs/cgroup/cpu.max") << "20000 100000\n";
  EXPECT_EQ(usable_cores(root), 1);
  std::filesystem::remove_all(root);
}

TEST(TextTest, OnlyANearNameIsSuggested) {
  const std::vector<std::string> names{"reduce_max", "reduce_sum", "add"};
  EXPECT_EQ(suggest("reduce_smu", names), "; did you mean \"reduce_sum\"?");
  EXPECT_EQ(suggest("ADD", names), "; did you mean \"add\"?");
  EXPECT_EQ(suggest("softmax", names), "");
}

TEST(TextTest, AQuotedNameCannotBreakItsLine) {
  EXPECT_EQ(quote("a\"b\n\x1b\xc3\xa9"), "\"a\\\"b\\n\\x1b\xc3\xa9\"");
}

}  // namespace
}  // namespace sluice
