#include <sys/resource.h>

#include <csignal>

#include "executor/fixture.h"
#include "io/file.h"
#include "sluice/channel.h"
#include "sluice/kernels.h"
#include "support/folder_sync.h"
#include "support/outcome.h"
#include "support/resume.h"

namespace sluice::text {
namespace {

namespace fs = std::filesystem;

const std::string kSource =
    block("source", param("c", kInts) + param("n") + call("count", {"c", "n"}) + close("c"));

std::vector<fs::path> snapshots_in(const Scratch& folder) {
  std::vector<fs::path> files{fs::directory_iterator(folder.folder()), {}};
  std::ranges::sort(files);
  return files;
}

Program loops_and_calls() {
  const std::string drain_all =
      op("for_each", R"(channel: "c" out: "v" index: "k" )" + let("sum", "add", {"sum", "v"}) +
                         print({"k", "v"}) + create("c"));
  return program(
      result("total") + set("total", "0") + set("more", "true") +
          op("while_loop", R"(cond: "more" )" +
                               repeat("2", create("c", 2) + go("source", {"c", "4"}) +
                                               call("sum_of", {"c"}, {"part"}) +
                                               let("total", "add", {"total", "part"})) +
                               let("more", "less", {"total", "20"})),
      kSource + kCount +
          block("sum_of", param("c", kInts) + result("sum") + set("sum", "0") + drain_all));
}

TEST(SnapshotTest, LoopsCallsAndBuffersResumeFromEveryStep) {
  EXPECT_GT(expect_same_when_resumed_from_every_step(loops_and_calls()), 50);
}

TEST(SnapshotTest, ScopesJumpsAndCancellationResumeFromEveryStep) {
  const std::string late = block("late", param("v") + sleep("0.1") + print({"v"}));
  const std::string endless =
      block("endless", param("c", kInts) + scope(go("count", {"c", "1000"}) + go("again")));
  const Program scopes = program(
      forever(scope(go("late", {"1"}) + create("c") +
                    scope(go("endless", {"c"}) + repeat("3", recv("c", {})), true) +
                    jump("BREAK"))) +
          call("early") + print({"4"}),
      late + endless + kCount + block("again", sleep("0.05") + go("again")) +
          block("early",
                create("c") +
                    scope(go("wait", {"c"}) + scope(go("late", {"3"}) + jump("RETURN")), true) +
                    close("c")) +
          kWait);
  EXPECT_GT(expect_same_when_resumed_from_every_step(scopes), 20);
}

TEST(SnapshotTest, SelectsAndValuesOfEveryKindResumeFromEveryStep) {
  const std::string elements = "elements { " + kFloats +
                               " } elements { dtype: STRING } elements { list { " + kInts +
                               " } } elements { dtype: FLOAT64 }";
  const std::string server =
      block("server",
            param("in", "channel { " + elements + " }") +
                drain("in", {"x", "text", "replies", "zero"},
                      let("reply", "sequence_at", {"replies", "0"}) + let("x", "add", {"x", "1"}) +
                          print({"x", "text", "zero"}) + send("reply", {"1"})));
  const std::string offer = op("select", R"(
      cases { send { channel: "in" values: ["x", "text", "replies", "-0.0"] } is_copy: true }
      cases { timeout { ms: "hour" } ops { fail {} } })");
  const Program values =
      program(result("x", kFloats) + result("ok", "dtype: BOOL") + set("hour", "3600000") +
                  op("channel_create", R"(out: "in" capacity: 1 )" + elements) + create("reply") +
                  op("constant", R"(out: "text" value { dtype: STRING strings: "héllo" })") +
                  let("replies", "sequence_construct", {"reply"}) + let("x", "fill", {"0.5", "3"}) +
                  create("box", 0, kInts) + close("box") + recv("box", {"nothing"}, R"(ok: "ok")") +
                  go("server", {"in"}) +
                  repeat("3", offer + offer + let("x", "mul", {"x", "3"}) + recv("reply", {}) +
                                  recv("reply", {})) +
                  recv("nothing", {"v"}, R"(ok: "ok")"),
              server);
  EXPECT_GT(expect_same_when_resumed_from_every_step(values), 30);
}

struct Tally {
  int64_t total;
};

Program tallying(const ResourceOptions<Tally>& options) {
  Kernels kernels;
  kernels.add_resource<Tally>("tally", options)
      .add("tally_new", [] { return Tally{0}; })
      .add("tally_add", [](Tally& tally, int64_t x) { return tally.total += x; },
           {.blocking = true});
  return program(let("t", "tally_new", {}) + create("c", 1, R"(resource: "tally")") +
                 repeat("4", send("c", {"t"}) + recv("c", {"t"}) +
                                 let("x", "tally_add", {"t", "i"}) + print({"x"})))
      .with_kernels(kernels);
}

TEST(SnapshotTest, AResourceIsSavedOrElseRefusedByName) {
  expect_same_when_resumed_from_every_step(
      tallying({.save = [](const Tally& tally) { return std::vector<Tensor>{tally.total}; },
                .restore =
                    [](const std::vector<Tensor>& saved) {
                      return std::make_unique<Tally>(Tally{saved[0].item<int64_t>()});
                    }}));
  const Scratch folder;
  const RunOptions options{.checkpoint = {folder.folder()}};
  EXPECT_TRUE(throws<InvalidInput>([&] { Executor().run(tallying({}), {}, options); },
                                   {"\"t\"", "\"tally\""}));
}

TEST(SnapshotTest, ATimerAndTheClockGoOnFromWhereTheyWere) {
  Resumed resumed(program(result("on_time", "dtype: BOOL") + sleep("1000") + let("now", "now", {}) +
                          let("late", "sub", {"now", "1000"}) +
                          let("late", "mul", {"late", "late"}) +
                          let("on_time", "less", {"late", "2500"})));
  int stops = 0;
  while (resumed.stop_after(30, 0)) ASSERT_LT(++stops, 20);
  EXPECT_GT(stops, 1);
  EXPECT_EQ(resumed.output, "on_time = true\n");
}

TEST(SnapshotTest, ASharedBufferIsWrittenOnceAndTheLastTwoSnapshotsAreKept) {
  Resumed resumed(program(let("x", "fill", {"1.0", "25000"}) + create("c", 8, kFloats) +
                          repeat("8", send("c", {"x"}, "is_copy: true")) + sleep("1e6") +
                          recv("c", {}) + print({"x"})));
  for (int i = 0; i < 4; ++i) ASSERT_TRUE(resumed.stop_after(60, 0));
  const std::vector<fs::path> files = snapshots_in(resumed.folder);
  ASSERT_EQ(files.size(), 2);
  EXPECT_EQ(files[1].filename(), "snapshot-000004.sluice");
  EXPECT_NEAR(fs::file_size(files[1]), 101'000, 1'000);
}

TEST(SnapshotTest, ADamagedSnapshotIsReportedAndPassedOver) {
  Executor executor({.workers = 1});
  Resumed whole(loops_and_calls());
  whole.finish(executor);
  for (const bool cut : {true, false}) {
    Resumed resumed(loops_and_calls());
    ASSERT_TRUE(resumed.stop_after(20, 0));
    const std::string until_first = resumed.output;
    ASSERT_TRUE(resumed.stop_after(20, 0));
    const fs::path newest = snapshots_in(resumed.folder).back();
    std::string bytes = file_bytes(newest);
    cut ? bytes.resize(bytes.size() / 2) : static_cast<void>(bytes[bytes.size() - 20] ^= 1);
    resumed.folder.write(newest.filename(), bytes);
    resumed.output = until_first;
    testing::internal::CaptureStderr();
    resumed.finish(executor);
    EXPECT_NE(testing::internal::GetCapturedStderr().find("damaged"), std::string::npos);
    EXPECT_EQ(resumed.output, whole.output);
  }
}

class SnapshotFolderTest : public testing::Test {
 protected:
  static Program reader(const std::string& origin, const std::string& more = "") {
    return program(param("file", "dtype: STRING") + param("gate") +
                   R"(ops { kernel { type: "read_file" args: "file" out: "x" } origin: ")" +
                   origin + "\" }" + print({"gate"}) + sleep("1e9") + more);
  }

  // Runs until it has printed, if it starts afresh, and returns why it stopped.
  std::string save(const Program& given, int gate = 1, bool resume = true, uint64_t seed = 5) {
    runtime::Event printed;
    const bool afresh = snapshots_in(folder_).empty();
    try {
      sluice::Run running =
          executor_.start(given, {{"file", input_}, {"gate", gate}},
                          {.seed = seed,
                           .on_print = [&](std::string_view) { printed.set(); },
                           .checkpoint = {.folder = folder_.folder(), .resume = resume}});
      if (afresh) printed.wait_until(runtime::kNever);
      running.save_and_stop();
      running.wait();
    } catch (const Error& error) {
      return error.what();
    }
    return "";
  }

  Scratch folder_;
  Scratch data_;
  std::string input_ = data_.write("input.txt", "first");
  Executor executor_{{.workers = 2}};
};

// Writing the file takes longer than the sleep.
TEST(SnapshotTest, ASleepThatEndsWhileTheLastOneIsWrittenRepeatsNothing) {
  constexpr int kLines = 200;
  const Program ticking = program(repeat(std::to_string(kLines), sleep("0.3") + print({"i"})));
  const Scratch folder;
  Executor executor({.workers = 2});
  std::vector<std::string> lines;
  for (bool ended = false; !ended;) {
    runtime::Event printed;
    const size_t enough = lines.size() + 10;
    const auto note = [&](std::string_view line) {
      lines.emplace_back(line);
      if (lines.size() == enough || line == std::to_string(kLines - 1)) printed.set();
    };
    sluice::Run running = executor.start(
        ticking, {}, {.on_print = note, .checkpoint = {.folder = folder.folder(), .resume = true}});
    while (!printed.wait_until(0) && !running.wait_for(Seconds(0.001))) continue;
    running.save_and_stop();
    ended = outcome_of<Cancelled>([&] { running.wait(); }) == "ok";
  }
  EXPECT_EQ(lines.size(), kLines);
}

TEST_F(SnapshotFolderTest, OnlyTheSameProgramFeedsAndInputsResume) {
  EXPECT_TRUE(says(save(reader("a.cc:1")), "is saved in"));
  EXPECT_TRUE(says(save(reader("a.cc:1"), 1, false), "holds snapshots already"));
  EXPECT_TRUE(says(save(reader("a.cc:1", print({}))), "another program"));
  EXPECT_TRUE(says(save(reader("a.cc:1"), 2), "the feed \"gate\""));
  EXPECT_TRUE(says(save(reader("a.cc:1"), 1, true, 6), "its seed was 5"));
  data_.write("input.txt", "other");
  EXPECT_TRUE(says(save(reader("a.cc:1")), "input.txt has changed"));
  data_.write("input.txt", "first");
  EXPECT_TRUE(says(save(reader("moved.cc:9")), "is saved in"));
}

TEST_F(SnapshotFolderTest, AFullDiskLeavesTheSnapshotBeforeUsable) {
  EXPECT_TRUE(says(save(reader("")), "is saved in"));
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const rlimit tiny{64, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tiny);
  const std::string message = save(reader(""));
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(says(message, "no snapshot was taken"));
  EXPECT_EQ(snapshots_in(folder_).size(), 1);
  EXPECT_TRUE(says(save(reader("")), "snapshot-000002"));
}

TEST_F(SnapshotFolderTest, OlderSnapshotsStayUntilTheNewOneIsDurable) {
  for (int i = 0; i < 2; ++i) EXPECT_TRUE(says(save(reader("")), "is saved in"));
  on_folder_sync = [] { return EIO; };
  const std::string message = save(reader(""));
  on_folder_sync = nullptr;
  EXPECT_TRUE(says(message, "its folder cannot be synced"));
  EXPECT_EQ(snapshots_in(folder_).size(), 3);
  EXPECT_TRUE(says(save(reader("")), "snapshot-000004"));
  EXPECT_EQ(snapshots_in(folder_).size(), 2);
}

TEST_F(SnapshotFolderTest, WhatAKillDuringASaveLeftIsClearedAwayButNothingElse) {
  EXPECT_TRUE(says(save(reader("")), "is saved in"));
  const AtomicFile killed(folder_ / "snapshot-000002.sluice");
  AtomicFile anothers(folder_ / "weights.npy");
  ASSERT_EQ(folder_.names().size(), 3);
  EXPECT_TRUE(says(save(reader("")), "snapshot-000002"));
  anothers.commit();
  EXPECT_EQ(folder_.names(), (std::vector<std::string>{"snapshot-000001.sluice",
                                                       "snapshot-000002.sluice", "weights.npy"}));
}

TEST_F(SnapshotFolderTest, AStreamedFileIsCheckedEvenAfterItsReaderIsGone) {
  const Program streaming =
      program(param("file", "dtype: STRING") + param("gate") + let("r", "csv_open", {"file"}) +
              print({"gate"}) + sleep("1e9"));
  EXPECT_TRUE(says(save(streaming), "is saved in"));
  data_.write("input.txt", "other");
  EXPECT_TRUE(says(save(streaming), "input.txt has changed"));
}

TEST_F(SnapshotFolderTest, ATraceMayLieBesideTheSnapshots) {
  executor_.run(program(""), {}, {.trace = folder_ / "t.json", .checkpoint = {folder_.folder()}});
  EXPECT_TRUE(says(file_bytes(folder_ / "t.json"), "traceEvents"));
}

TEST_F(SnapshotFolderTest, OneRunUsesAFolderAtATime) {
  const sluice::Run first =
      executor_.start(program(sleep("1e9")), {}, {.checkpoint = {folder_.folder()}});
  EXPECT_TRUE(says(save(reader("")), "another run"));
}

// Never regenerate these files: they are what the first release wrote.
TEST(SnapshotTest, ASnapshotOfFormatOneStillResumes) {
  const fs::path fixture = SLUICE_SOURCE_DIR "/tests/executor/format1";
  const Scratch folder;
  fs::copy(fixture / "snapshot-000001.sluice", folder.folder());
  std::vector<std::string> lines;
  const Results results =
      Executor().run(Program::load(fixture / "program.pbtxt"), {},
                     {.on_print = [&](std::string_view line) { lines.emplace_back(line); },
                      .checkpoint = {.folder = folder.folder(), .resume = true}});
  EXPECT_EQ(lines, (std::vector<std::string>{"turn 2", "turn 3"}));
  EXPECT_EQ(to_string(results["sum"]), "[15, 30]");
  EXPECT_EQ(to_string(results["notes"]), "[a, a, a, a]");
}

}  // namespace
}  // namespace sluice::text
