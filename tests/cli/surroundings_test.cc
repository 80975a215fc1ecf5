// Missing files, full disks, closed pipes and memory caps, for every subcommand and output flag.
#include "cli/command.h"

namespace sluice {
namespace {

class BadSurroundings : public CommandTest {
 protected:
  BadSurroundings() {
    write_main(R"(params { name: "n" type { dtype: INT64 } initial { dtype: INT64 ints: 1000 } }
                  results { name: "x" type { dtype: INT64 shape: -1 } }
                  ops { kernel { type: "range" args: ["0", "n"] out: "x" } })");
    scratch_.write("folder/file", "");
  }

  static testing::AssertionResult is_one_line(const Ended& ended, int status,
                                              const std::string& part) {
    if (ended.status == status && std::ranges::count(ended.err, '\n') == 1) {
      return says(ended.err, part);
    }
    return testing::AssertionFailure() << "status " << ended.status << ": " << ended.err;
  }

  const Arguments writers_ = {"run p.pbtxt",   "run p.pbtxt --json", "explore p.pbtxt",
                              "graph p.pbtxt", "show p.pbtxt",       "kernels",
                              "run --help",    "--version"};
};

TEST_F(BadSurroundings, AMissingFileOrAFolderToReadIsOneLine) {
  for (const std::string command :
       {"run $f", "check $f", "convert $f out.pb", "explore $f", "graph $f", "show $f",
        "run p.pbtxt --feed n=@$f", "explore p.pbtxt --feed n=@$f", "kernels --plugin ./$f"}) {
    EXPECT_TRUE(is_one_line(shell("f=absent; sluice " + command), 2, "No such file")) << command;
    EXPECT_TRUE(is_one_line(shell("f=folder; sluice " + command), 2, "Is a directory")) << command;
  }
  EXPECT_TRUE(is_one_line(shell("sluice import-fluid absent out.pb"), 2, "No such file"));
  EXPECT_TRUE(is_one_line(shell("sluice import-fluid folder out.pb"), 2, "has no __model__"));
}

TEST_F(BadSurroundings, APlaceThatCannotBeWrittenIsOneLine) {
  std::filesystem::create_directory(scratch_ / "folder.npy");
  for (const auto& [command, status, part] : std::vector<std::tuple<std::string, int, std::string>>{
           {"convert p.pbtxt absent/p.pb", 1, "absent/p.pb: cannot write: No such file"},
           {"convert p.pbtxt folder", 1, "folder: cannot write: Is a directory"},
           {"run p.pbtxt --fetch x=absent/x.npy", 2, "absent"},
           {"run p.pbtxt --fetch x=folder.npy", 2, "folder.npy"},
           {"run p.pbtxt --trace absent/t.json", 2, "absent/t.json: cannot write: No such file"},
           {"run p.pbtxt --trace folder", 2, "folder: cannot write: Is a directory"},
           {"run p.pbtxt --checkpoint folder/file", 2, "folder/file: cannot keep snapshots"}}) {
    EXPECT_TRUE(is_one_line(shell("sluice " + command), status, part)) << command;
  }
}

TEST_F(BadSurroundings, AnUnknownOrMistypedFeedIsOneLine) {
  for (const std::string command : {"sluice run p.pbtxt", "sluice explore p.pbtxt"}) {
    EXPECT_TRUE(is_one_line(shell(command + " --feed m=1"), 2, "\"m\""));
    EXPECT_TRUE(is_one_line(shell(command + " --feed n=1.5"), 2, "INT64"));
  }
}

TEST_F(BadSurroundings, AFullDiskIsOneLineAndLeavesNoFile) {
  for (const std::string& command : writers_) {
    EXPECT_TRUE(is_one_line(shell("sluice " + command + " >/dev/full"), 1, "No space")) << command;
  }
  for (const std::string command :
       {"convert '" SLUICE_SOURCE_DIR "/programs/fashion_mlp.pbtxt' $f.pb",
        "run p.pbtxt --fetch x=$f.npy", "run p.pbtxt --fetch x=$f.csv.gz"}) {
    const Ended ended = shell("f=folder/out; ulimit -f 1; sluice " + command + " >/dev/null");
    EXPECT_TRUE(is_one_line(ended, 1, "cannot write: File too large")) << command;
  }
  // The results matter more than their trace.
  const Ended traced =
      shell("ulimit -f 1; sluice run '" + example("sieve") + "' --trace folder/t >/dev/null");
  EXPECT_TRUE(is_one_line(traced, 0, "cannot write: File too large"));
  EXPECT_EQ(shell("ls -A folder").out, "file\n");
}

TEST_F(BadSurroundings, AClosedPipeEndsEverySubcommandQuietly) {
  for (const std::string& command : writers_) {
    // The pipe has lost its only reader before the command starts.
    const Ended ended =
        shell("rm -f pipe; mkfifo pipe; exec 3<>pipe 4>pipe 3<&-; sluice " + command + " >&4");
    EXPECT_EQ(ended.status, 128 + SIGPIPE) << command;
    EXPECT_EQ(ended.err, "") << command;
  }
}

TEST_F(BadSurroundings, AMemoryLimitIsReadWithItsUnit) {
  for (const std::string size : {"1572864", "1536k", "1.5M", "1.5MB", "1.5MiB"}) {
    const Ended ended = sluice({"run", "p.pbtxt", "--feed", "n=1e6", "--memory-limit", size});
    EXPECT_TRUE(is_one_line(ended, 1, "p.pbtxt:4:19: error: in block \"main\": kernel \"range\""));
    EXPECT_TRUE(says(ended.err, "limit of 1.5 MiB"));
  }
  for (const std::string size : {"0", "-1", "", "G", "1X", "1Gi", "1.2.3", "9999999999T"}) {
    EXPECT_TRUE(fails({"run", "p.pbtxt", "--memory-limit", size}, 2, "such as 512M")) << size;
  }
  EXPECT_TRUE(
      fails({"explore", "p.pbtxt", "--memory-limit", "1K"}, 1, "--memory-limit 1K --replay"));
}

// The address sanitizer cannot start under such a cap, and slow tests are left out there.
using MemoryCapSlow = BadSurroundings;

TEST_F(MemoryCapSlow, ARunawayIsOneLine) {
  const std::string forever = "ops { while_loop { ops { ";
  const std::string channel = R"(ops { channel_create { out: "c" capacity: 4000000000 } })";
  for (const std::string& runaway :
       {R"(ops { kernel { type: "fill" args: ["1", "9"] out: "x" } })" + forever +
            R"(kernel { type: "concat" args: ["x", "x"] out: "x" } } } })",
        channel + forever + R"(channel_send { channel: "c" } } } })",
        std::string(R"(ops { scope { ops { go { block: "main" } } } })"),
        forever +
            R"(go { block: "nap" } } } } } blocks { name: "nap" ops { sleep { ms: "1e9" } })"}) {
    write_main(runaway);
    const Ended ended = shell("ulimit -v 300000; sluice run p.pbtxt --workers 2");
    EXPECT_TRUE(is_one_line(ended, 1, "out of memory")) << runaway;
  }
}

TEST_F(MemoryCapSlow, WhatIsPastALimitIsRefusedWithoutTheMemoryForIt) {
  std::filesystem::resize_file(scratch_.write("huge.pb", ""), int64_t{2} << 30);
  const std::string capped = "ulimit -v 300000; sluice ";
  EXPECT_TRUE(is_one_line(shell(capped + "check huge.pb"), 2, "larger than the limit"));
  EXPECT_TRUE(
      is_one_line(shell(capped + "run p.pbtxt --workers 1 --feed n=1e10"), 1, "limit of 64 GiB"));
  EXPECT_TRUE(
      is_one_line(shell(capped + "run p.pbtxt --workers 1000"), 1, "cannot start 1000 workers"));
  EXPECT_TRUE(is_one_line(shell(capped + "check /dev/zero"), 1, "out of memory"));
}

}  // namespace
}  // namespace sluice
