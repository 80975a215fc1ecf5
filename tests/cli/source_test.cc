// The source language on the command line: pipes, scripts, convert and fmt.
#include "cli/command.h"

namespace sluice {
namespace {

class SourceCommands : public CommandTest {
 protected:
  SourceCommands() {
    scratch_.write("p.sl", "func main(n INT64 = 2) (y INT64) {\n  y = n * n\n}\n");
  }

  std::string piped(const std::string& line) const {
    const Ended ended = shell(line);
    EXPECT_EQ(ended.status, 0) << ended.err;
    return ended.out;
  }
};

TEST_F(SourceCommands, EverySubcommandTakesAFileOrStandardInput) {
  for (const char* from : {"p.sl", "- < p.sl"}) {
    const auto with = [&](const std::string& command) { return piped("sluice " + command + from); };
    EXPECT_EQ(with("run --feed n=3 "), "y = 9\n");
    EXPECT_EQ(with("check "), "");
    EXPECT_EQ(with("show "), file_bytes(scratch_ / "p.sl"));
    EXPECT_EQ(with("fmt "), file_bytes(scratch_ / "p.sl"));
    EXPECT_TRUE(says(with("graph "), "digraph"));
    EXPECT_TRUE(says(with("explore --schedules 2 "), "2 schedules"));
  }
  EXPECT_TRUE(says(shell("echo 'func main() { x }' | sluice check -").err, "<stdin>:1:15: error"));
}

TEST_F(SourceCommands, ConvertGoesBetweenAllEncodingsAndThroughPipes) {
  EXPECT_EQ(piped("sluice convert p.sl p.pb && sluice convert p.pb q.sl && cat q.sl"),
            file_bytes(scratch_ / "p.sl"));
  EXPECT_EQ(piped("sluice convert p.sl - --to json | sluice run - --format json"), "y = 4\n");
  EXPECT_TRUE(fails({"convert", "p.sl", "q.sl", "--to", "json"}, 2, "--to is for standard output"));
}

TEST_F(SourceCommands, AScriptRunsByItsFirstLine) {
  scratch_.write("square", "#!" SLUICE_COMMAND "\n" + file_bytes(scratch_ / "p.sl"));
  EXPECT_EQ(piped("chmod +x square && ./square --feed n=5 && sluice run square"),
            "y = 25\ny = 4\n");
}

TEST_F(SourceCommands, FmtChecksAndRewritesEachFileThatItCan) {
  scratch_.write("untidy.sl", "func  main( ){ }// End.");
  scratch_.write("bad.sl", "func {");
  const Ended checked = sluice({"fmt", "--check", "p.sl", "untidy.sl"});
  EXPECT_EQ(checked.status, 1);
  EXPECT_EQ(checked.out, "untidy.sl\n");
  EXPECT_TRUE(fails({"fmt", "-w", "bad.sl", "none.sl", "untidy.sl"}, 2, "bad.sl:1:6: error"));
  EXPECT_EQ(file_bytes(scratch_ / "untidy.sl"), "func main() {}  // End.\n");
}

TEST_F(SourceCommands, StandardInputCannotBeOpenedTwiceAndLoseWhatWasReadAhead) {
  scratch_.write("p.sl",
                 R"(func main() { for range 2 { print(read_lines(open_reader("-"), 1)) } })");
  EXPECT_TRUE(says(shell("seq 3 | sluice p.sl").err, "standard input has been opened before"));
}

TEST_F(SourceCommands, OpeningAFileThatOtherBlocksAreWritingAddsNoLine) {
  scratch_.write("p.sl", R"(func main() { scope { for range 3 { go {
    lines = STRING(range(0, 2000))
    for range 200 { write_lines(open_writer("log"), lines) }
  } } } })");
  EXPECT_EQ(piped("sluice p.sl && wc -l < log"), "1200000\n");
}

TEST_F(SourceCommands, ASnapshotOutlastsAChangeOfLayoutAndComments) {
  const std::string body =
      "total = 0; for i = range 3 { total += i * 2 + 1; print(i)\n"
      "sleep(FLOAT64(i == 1) * 500 ms) } }";
  scratch_.write("p.sl", "func main() (total INT64) {" + body);
  const Arguments run = {"run", "p.sl", "--checkpoint", "saved", "--resume"};
  Process first(scratch_, run);
  first.read_line();
  first.send(SIGTERM);
  first.wait();
  scratch_.write("p.sl", "// New.\n\nfunc main() (total INT64) {\n\n" + body);
  EXPECT_TRUE(output(run).ends_with("total = 9\n"));
}

}  // namespace
}  // namespace sluice
