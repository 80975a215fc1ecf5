// How the command describes itself: help, the kernels, the man page and bash completion.
#include "cli/command.h"
#include "sluice/version.h"

namespace sluice {
namespace {

class Help : public CommandTest {
 protected:
  // What bash offers for the last word of `line`, which ends in '' for a word not yet begun.
  std::string completions(const std::string& line) const {
    scratch_.write("complete", "source '" SLUICE_SOURCE_DIR
                               "/tools/cli/completion.bash'\n"
                               "COMP_WORDS=('" SLUICE_COMMAND "' " +
                                   line + R"()
        COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
        _sluice "${COMP_WORDS[0]}" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
        echo -n "${COMPREPLY[*]}")");
    const Ended ended = shell("bash complete");
    EXPECT_EQ(ended.err, "");
    return ended.out;
  }
};

TEST_F(Help, HelpAndVersionGoToStandardOutput) {
  EXPECT_TRUE(says(output({"--help"}), "convert"));
  EXPECT_TRUE(says(output({"run", "-h"}), "--fetch NAME=FILE"));
  EXPECT_EQ(output({"--version"}), "sluice " + std::string(version()) + "\n");
}

TEST_F(Help, TheHelpCommandSaysWhatTheFlagDoes) {
  EXPECT_EQ(output({"help"}), output({"--help"}));
  for (const char* command : {"run", "import-onnx", "help"}) {
    EXPECT_EQ(output({"help", command}), output({command, "--help"}));
  }
  EXPECT_TRUE(fails({"help", "rnu"}, 2, "unknown command \"rnu\""));
  EXPECT_TRUE(fails({"help", "run", "check"}, 2, "unexpected argument \"check\""));
}

TEST_F(Help, KernelsAreDescribedByName) {
  const std::string assign = output({"kernels", "assign"}), abs = output({"kernels", "abs"});
  EXPECT_TRUE(assign.starts_with("assign(value: value) [gradient]\n    "));
  EXPECT_EQ(std::ranges::count(assign, '\n'), 2);
  EXPECT_TRUE(says(output({"kernels"}), '\n' + assign));
  EXPECT_EQ(output({"kernels", "assign", "abs"}), assign + abs);
  EXPECT_TRUE(fails({"kernels", "abs", "sofmax"}, 2,
                    R"(there is no kernel "sofmax"; did you mean "softmax"?)"));
}

TEST_F(Help, TheKernelReferenceIsUpToDate) {
  EXPECT_TRUE(output({"kernels", "--markdown"}) == file_bytes(SLUICE_SOURCE_DIR "/docs/kernels.md"))
      << "Run: build/sluice kernels --markdown > docs/kernels.md";
}

TEST_F(Help, TheManPageIsUpToDate) {
  EXPECT_TRUE(output({"help", "--man"}) == file_bytes(SLUICE_SOURCE_DIR "/tools/cli/sluice.1"))
      << "Run: build/sluice help --man > tools/cli/sluice.1";
}

TEST_F(Help, BashCompletesCommandsFlagsChoicesAndKernels) {
  EXPECT_EQ(completions("c"), "check convert");
  EXPECT_EQ(completions("help im"), "import-fluid import-onnx");
  EXPECT_EQ(completions("run p.sl --check"), "--checkpoint --checkpoint-every");
  EXPECT_EQ(completions("p.sl --wo"), "--workers");
  EXPECT_EQ(completions("fmt --w"), "--write");
  EXPECT_EQ(completions("convert a - --to ''"), "source text json binary");
  EXPECT_EQ(completions("run --log-level w"), "warning");
  EXPECT_EQ(completions("--log-level off sh"), "show");
  EXPECT_EQ(completions("run --format = s"), "source");
  EXPECT_EQ(completions("kernels arg_m"), "arg_max arg_min");
}

TEST_F(Help, BashCompletesFileNamesEverywhereElse) {
  scratch_.write("rows.csv", "");
  EXPECT_EQ(completions("run --feed x = @ro"), "@rows.csv");
  for (const char* line : {"run ''", "run --json ''", "kernels --plugin a", "rnu --"}) {
    EXPECT_EQ(completions(line), "") << line;
  }
}

}  // namespace
}  // namespace sluice
