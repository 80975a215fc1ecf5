// Usage, exit statuses, signals and the standard streams.
#include <sys/stat.h>

#include "cli/command.h"

namespace sluice {
namespace {

using Usage = CommandTest;
using Endings = CommandTest;
using Streams = CommandTest;

constexpr const char* kPrintForever = R"(ops { while_loop { ops { print { label: "ready" } } } })";
constexpr const char* kSpinForever = R"(ops { print { label: "ready" } } ops { while_loop {} })";
constexpr const char* kReadPipe =
    R"(ops { constant { out: "path" value { dtype: STRING strings: "pipe" } } }
    ops { kernel { type: "read_file" args: "path" out: "bytes" } })";
constexpr const char* kCountTo1000 = R"(ops { for_loop { count: "1001" index: "i"
    ops { kernel { type: "progress" args: "i" attrs { key: "label" value { strings: "step {}" } } } } } })";

TEST_F(Usage, BadUsageExitsWithTwoBeforeAnythingRuns) {
  write_main(R"(ops { print { label: "ran" } })");
  EXPECT_TRUE(fails({}, 2, "import-fluid"));
  EXPECT_TRUE(fails({"rnu", "p.pbtxt"}, 2, "unknown command \"rnu\""));
  EXPECT_TRUE(fails({"run"}, 2, "PROGRAM"));
  EXPECT_TRUE(fails({"run", "q.pbtxt"}, 2,
                    "q.pbtxt: cannot read: No such file or directory; did you mean \"p.pbtxt\"?"));
  EXPECT_TRUE(fails({"run", "."}, 2, "Is a directory"));
  for (const auto& [flags, part] : std::vector<std::pair<Arguments, std::string>>{
           {{"--wrokers", "2"}, "unexpected argument \"--wrokers\""},
           {{"extra"}, "unexpected argument \"extra\""},
           {{"--workers", "0"}, "--workers takes a whole number from 1"},
           {{"--workers", "2.5"}, "--workers"},
           {{"--workers", "99999"}, "workers"},
           {{"--workers", "1", "--workers", "2"}, "--workers"},
           {{"--seed", "-1"}, "--seed"},
           {{"--timeout", "nan"}, "--timeout"},
           {{"--timeout", "5s"}, "seconds"},
           {{"--log-level", "loud"}, "one of trace"},
           {{"--feed", "n"}, "NAME=VALUE"},
           {{"--entry", "mian"}, "did you mean \"main\""},
           {{"--plugin", "p.pbtxt"}, "p.pbtxt"}}) {
    Arguments arguments = {"run", "p.pbtxt"};
    arguments.insert(arguments.end(), flags.begin(), flags.end());
    EXPECT_TRUE(fails(arguments, 2, part)) << flags[0];
  }
}

TEST_F(Usage, FlagsMayComeBeforeTheProgram) {
  EXPECT_EQ(output({"--log-level", "off", "run", "--feed", "n=3", "--timeout=1e30",
                    example("fibonacci")}),
            "0\n1\n1\n");
}

TEST_F(Usage, CheckReportsErrorsAndRunsNothing) {
  write_main(R"(ops { print { label: "ran" } })");
  EXPECT_EQ(output({"check", "p.pbtxt"}), "");
  write_main(R"(  ops { print { values: "x" } })");
  EXPECT_TRUE(fails({"check", "p.pbtxt"}, 2, "p.pbtxt:2:3: error: "));
  EXPECT_TRUE(fails({"run", "p.pbtxt", "--feed", "y=1"}, 2, "p.pbtxt:2:3: error: "));
}

TEST_F(Usage, ConvertGoesRoundAllFormatsWithoutLoss) {
  output({"convert", example("sieve"), "a.pb"});
  output({"convert", "a.pb", "b.json"});
  output({"convert", "b.json", "c.pbtxt"});
  output({"convert", "c.pbtxt", "c.pbtxt"});
  output({"convert", "c.pbtxt", "d.pb"});
  EXPECT_EQ(file_bytes(scratch_ / "d.pb"), file_bytes(scratch_ / "a.pb"));
  EXPECT_EQ(output({"run", "b.json", "--feed", "limit=6"}), "2\n3\n5\n");
  scratch_.write("bad.pbtxt", "blocks {");
  EXPECT_TRUE(fails({"convert", "bad.pbtxt", "d.pb"}, 2, "bad.pbtxt:1:9: error: "));
  EXPECT_EQ(file_bytes(scratch_ / "d.pb"), file_bytes(scratch_ / "a.pb"));
}

TEST_F(Endings, ASignalStopsARunWithItsStatus) {
  write_main(kSpinForever);
  for (const int signal : {SIGINT, SIGTERM}) {
    Process process(scratch_, {"run", "p.pbtxt"});
    ASSERT_EQ(process.read_line(), "ready");
    process.send(signal);
    const Ended ended = process.wait();
    EXPECT_EQ(ended.status, 128 + signal);
    EXPECT_EQ(ended.err, signal == SIGINT ? "sluice: interrupted\n" : "sluice: terminated\n");
  }
}

TEST_F(Endings, ASignalStopsARunWhoseKernelIsStuck) {
  write_main(kReadPipe);
  ASSERT_EQ(::mkfifo((scratch_ / "pipe").c_str(), 0600), 0);
  Process process(scratch_, {"run", "p.pbtxt"});
  const std::ofstream silent_writer(scratch_ / "pipe");  // Opens once the kernel has.
  process.send(SIGTERM);
  EXPECT_EQ(process.wait().status, 128 + SIGTERM);
}

TEST_F(Endings, ASignalStopsARunWhoseOutputNobodyReads) {
  write_main(R"(ops { print { label: "ready" } } ops { print { label: ")" +
             std::string(1 << 20, 'x') + "\" } }");
  Process process(scratch_, {"run", "p.pbtxt"});
  ASSERT_EQ(process.read_line(), "ready");
  process.send(SIGINT);
  EXPECT_EQ(process.status(), 128 + SIGINT);
}

TEST_F(Endings, ATimeoutSaysWhereTheBlocksWere) {
  write_main(R"(ops { sleep { ms: "1e9" } })");
  EXPECT_TRUE(fails({"run", "p.pbtxt", "--timeout", "0.05"}, 124, "main"));
}

TEST_F(Endings, ATimeoutStopsARunWhoseKernelIsStuck) {
  write_main(kReadPipe);
  ASSERT_EQ(::mkfifo((scratch_ / "pipe").c_str(), 0600), 0);
  EXPECT_TRUE(fails({"run", "p.pbtxt", "--timeout", "0.05"}, 124, "timed out"));
}

TEST_F(Streams, AClosedPipeEndsTheRunQuietly) {
  write_main(kPrintForever);
  Process process(scratch_, {"run", "p.pbtxt"});
  ASSERT_EQ(process.read_line(), "ready");
  process.close_output();
  const Ended ended = process.wait();
  EXPECT_EQ(ended.status, 128 + SIGPIPE);
  EXPECT_EQ(ended.err, "");
}

TEST_F(Streams, AFullDiskIsAFailure) {
  write_main(kPrintForever);
  for (const std::string& program : {std::string("p.pbtxt"), example("worker_pool")}) {
    const Ended ended = sluice({"run", program}, {.out = "/dev/full"});
    EXPECT_EQ(ended.status, 1);
    EXPECT_TRUE(says(ended.err, "standard output: No space left on device"));
  }
}

TEST_F(Streams, ProgressInALogIsAFewPlainLinesThatEndWithTheLast) {
  write_main(kCountTo1000);
  const Ended ended = sluice({"run", "p.pbtxt"});
  EXPECT_EQ(ended.out, "");
  EXPECT_TRUE(ended.err.starts_with("step 0\n") && ended.err.ends_with("step 1000\n")) << ended.err;
  EXPECT_LT(std::ranges::count(ended.err, '\n'), 100);
}

TEST_F(Streams, ProgressOnATerminalIsOneLine) {
  write_main(kCountTo1000);
  ::setenv("TERM", "xterm", 1);
  const int terminal = ::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
  ASSERT_TRUE(terminal >= 0 && ::unlockpt(terminal) == 0);
  EXPECT_EQ(sluice({"run", "p.pbtxt"}, {.err = ::ptsname(terminal)}).status, 0);
  std::string screen;
  for (char c = 0; ::read(terminal, &c, 1) == 1;) screen += c;
  ::close(terminal);
  EXPECT_TRUE(screen.ends_with("\r\x1B[Kstep 1000\r\n")) << screen;
  EXPECT_EQ(std::ranges::count(screen, '\n'), 1);
}

TEST_F(Streams, TheLogLevelDecidesWhetherWarningsShow) {
  write_main(R"(ops { kernel { type: "div" args: ["1", "0"] out: "x" ok: "fine" } })");
  EXPECT_TRUE(says(sluice({"run", "p.pbtxt"}).err, "zero"));
  EXPECT_EQ(sluice({"run", "p.pbtxt", "--log-level", "error"}).err, "");
}

TEST_F(Streams, JsonHasNumbersForNarrowDTypes) {
  for (const std::string dtype : {"FLOAT16", "BFLOAT16", "INT8"}) {
    const std::string x = R"({ name: "x" type { shape: -1 dtype: )" + dtype + " } }";
    write_main(("params " + x).append(" results ").append(x));
    const std::string values = dtype == "INT8" ? "[-128, 7]" : R"([0.1, "Infinity"])";
    EXPECT_EQ(output({"run", "p.pbtxt", "--json", "--feed", "x=" + values}),
              R"({"results": {"x": )" + values + "}}\n");
  }
}

TEST_F(Streams, JsonIsAllThatStandardOutputHolds) {
  write_main(
      R"(params { name: "x" type { dtype: FLOAT32 shape: [-1, 2] } } results { name: "x" type { dtype: FLOAT32 shape: [-1, 2] } }
      params { name: "\"s" type { dtype: STRING } } results { name: "\"s" type { dtype: STRING } }
      params { name: "l" type { list { dtype: BOOL } } } results { name: "l" type { list { dtype: BOOL } } }
      ops { print { label: "hello" } })");
  const Ended ended = sluice({"run", "p.pbtxt", "--json", "--feed", "x=[[0.1, nan], [-inf, 2]]",
                              "--feed", "\"s=a\n\\é", "--feed", "l=true"});
  EXPECT_EQ(ended.out,
            R"({"results": {"x": [[0.1, "NaN"], ["-Infinity", 2]], "\"s": "a\n\\é", "l": [true]}})"
            "\n");
  EXPECT_EQ(ended.err, "hello\n");
}

}  // namespace
}  // namespace sluice
