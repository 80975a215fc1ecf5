// A snapshot, and the run that resumes from it, are about as large as the run that was saved.
#include <fstream>

#include "executor/fixture.h"
#include "runtime/event.h"
#include "sluice/kernels.h"
#include "support/snapshot_file.h"

namespace sluice::text {
namespace {

// Runs a program until it calls the kernel "pause", saves it there, and resumes it.
class SnapshotSizeTest : public testing::Test {
 protected:
  // `after` gives the result "out". Returns the size of the snapshot.
  int64_t save(const std::string& before, const std::string& after,
               const std::string& others = "") {
    runtime::Event paused;
    runtime::Event asked;
    Kernels kernels;
    kernels.add("pause", [&] {
      paused.set();
      asked.wait_until(runtime::kNever);
    });
    program_ =
        program(result("out") + before + op("kernel", R"(type: "pause")") + sleep("0") + after,
                others)
            .with_kernels(kernels);
    Executor executor({.workers = 2});
    sluice::Run running = executor.start(*program_, {}, {.checkpoint = {folder_.folder()}});
    paused.wait_until(runtime::kNever);
    running.save_and_stop();
    asked.set();
    EXPECT_TRUE(throws<Cancelled>([&] { running.wait(); }, {"is saved in"}));
    return static_cast<int64_t>(std::filesystem::file_size(folder_ / kFirstSnapshot));
  }

  int64_t resume(int64_t memory_limit) {
    return Executor({.workers = 2, .memory_limit = memory_limit})
        .run(*program_, {}, {.checkpoint = {.folder = folder_.folder(), .resume = true}})["out"]
        .item<int64_t>();
  }

  const Scratch folder_;
  std::optional<Program> program_;
};

const std::string kListOfPairs = "list { dtype: INT64 shape: 2 }";
// The list "l" of [0, 0] to [500, 500].
const std::string kMakeListOfPairs =
    let("x", "fill", {"0", "2"}) + let("l", "sequence_construct", {"x"}) +
    repeat("500", let("x", "add", {"x", "1"}) + let("l", "sequence_insert", {"l", "x"}));
const std::string kLastOfList =
    let("x", "sequence_at", {"l", "-1"}) + let("out", "gather", {"x", "0"});

TEST_F(SnapshotSizeTest, AListThatBlocksShareIsSavedOnceAndStaysShared) {
  const std::string holder =
      block("holder", param("gate", kInts) + param("l", kListOfPairs) + param("outs", kInts) +
                          recv("gate", {}, R"(ok: "ok")") + kLastOfList + send("outs", {"out"}));
  EXPECT_LT(save(kMakeListOfPairs + create("gate") + create("outs") +
                     repeat("500", go("holder", {"gate", "l", "outs"})),
                 close("gate") + set("out", "0") +
                     repeat("500", recv("outs", {"one"}) + let("out", "add", {"out", "one"})),
                 holder),
            150'000);
  EXPECT_EQ(resume(1'000'000), 500 * 500);
}

TEST_F(SnapshotSizeTest, AListThatMessagesShareIsSavedOnceAndChangesForOneHolderOnly) {
  EXPECT_LT(save(kMakeListOfPairs + create("c", 500, kListOfPairs) +
                     repeat("500", send("c", {"l"}, "is_copy: true")),
                 repeat("500", recv("c", {"l"}) + let("l", "sequence_erase", {"l"})) + kLastOfList),
            50'000);
  EXPECT_EQ(resume(1'000'000), 499);
}

class SlowSnapshotSizeTest : public SnapshotSizeTest {
 protected:
  static int64_t peak_resident_bytes() {
    const std::string status = file_bytes("/proc/self/status");
    return std::stoll(status.substr(status.find("VmHWM:") + std::strlen("VmHWM:"))) * 1024;
  }
};

TEST_F(SlowSnapshotSizeTest, ResumingTakesAboutTheMemoryOfTheRun) {
  constexpr int64_t kRunBytes = 160'000'000;
  save(create("c", 4, "dtype: INT64 shape: -1") +
           repeat("4", let("x", "fill", {"i", "5000000"}) + send("c", {"x"})),
       repeat("3", recv("c", {"x"})) + recv("c", {"x"}) + let("out", "gather", {"x", "-1"}));
  std::ofstream("/proc/self/clear_refs") << "5";  // Resets the peak.
  const int64_t before = peak_resident_bytes();
  EXPECT_EQ(resume(kRunBytes * 11 / 10), 3);
  const int64_t taken = peak_resident_bytes() - before;
  EXPECT_GT(taken, kRunBytes / 2);
  EXPECT_LT(taken, kRunBytes * 11 / 10);
}

}  // namespace
}  // namespace sluice::text
