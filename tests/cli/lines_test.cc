// Readers and writers of lines, in the real command: pipes, signals and kills.
#include <sys/stat.h>

#include "cli/command.h"
#include "support/programs.h"

namespace sluice {
namespace {

class Lines : public CommandTest {
 protected:
  // p.pbtxt copies lines one by one, and does `more` after each.
  void write_copier(const std::string& more = "") const {
    using namespace text;
    const std::string copy_one = let("lines", "read_lines", {"r", "1"}) +
                                 let("n", "size", {"lines"}) + let("ended", "equal", {"n", "0"}) +
                                 if_else("ended", jump("BREAK")) +
                                 op("kernel", "type: 'write_lines' args: ['w', 'lines']") + more;
    write_main(param("from", "dtype: STRING") + param("to", "dtype: STRING") +
               let("r", "open_reader", {"from"}) + let("w", "open_writer", {"to"}) +
               forever(copy_one));
  }

  static Arguments copying(const std::string& from, const std::string& to, Arguments more = {}) {
    more.insert(more.begin(), {"run", "p.pbtxt", "--feed", "from=" + from, "--feed", "to=" + to});
    return more;
  }

  std::string write_numbers(int count) const {
    std::string numbers;
    for (int i = 0; i < count; ++i) numbers += std::to_string(i) + std::string(40, '.') + '\n';
    scratch_.write("in", numbers);
    return numbers;
  }

  // The copier cannot get further ahead than its output's pipe lets it.
  void stop_after_lines(const Arguments& arguments, int lines, int signal) const {
    Process process(scratch_, arguments);
    for (int i = 0; i < lines; ++i) process.read_line();
    process.send(signal);
    const Ended ended = process.wait();
    EXPECT_EQ(ended.status, signal == SIGKILL ? -SIGKILL : 128 + signal) << ended.err;
  }
};

TEST_F(Lines, StandardInputMayBeAPipeAFileOrGzipped) {
  write_copier();
  scratch_.write("in", "a\r\nb");
  const std::string run = "sluice run p.pbtxt --feed from=- --feed to=-";
  for (const std::string& line : {run + " <in", "cat in | " + run, "gzip <in | " + run}) {
    EXPECT_EQ(shell(line).out, "a\nb\n") << line;
  }
}

TEST_F(Lines, ALineComesOutBeforeTheNextGoesInAndASignalEndsTheWait) {
  write_copier();
  ASSERT_EQ(::mkfifo((scratch_ / "fifo").c_str(), 0600), 0);
  for (const Arguments& flags : {Arguments{}, Arguments{"--checkpoint", "saved"}}) {
    Process process(scratch_, copying("fifo", "-", flags));
    std::ofstream pipe(scratch_ / "fifo");
    for (const char* line : {"a", "b"}) {
      pipe << line << '\n' << std::flush;
      EXPECT_EQ(process.read_line(), line);
    }
    process.send(SIGINT);
    const Ended ended = process.wait();
    EXPECT_EQ(ended.status, 128 + SIGINT);
    EXPECT_TRUE(flags.empty() || says(ended.err, "fifo: its reader cannot be saved")) << ended.err;
  }
}

TEST_F(Lines, AClosedOutputEndsTheCommandAsItDoesForPrint) {
  write_copier();
  write_numbers(20'000);
  Process writes(scratch_, copying("in", "-"));
  writes.read_line();
  writes.close_output();
  const int status = writes.status();
  EXPECT_EQ(writes.errors_so_far(), "");
  write_main(text::forever(text::print({"1"})));
  Process prints(scratch_, {"run", "p.pbtxt"});
  prints.close_output();
  EXPECT_EQ(status, prints.status());
}

TEST_F(Lines, AFileThatCannotGrowFailsTheRunAndKeepsWholeLines) {
  write_copier();
  const std::string numbers = write_numbers(1000);
  const Ended ended = shell("ulimit -f 8; sluice run p.pbtxt --feed from=in --feed to=out");
  EXPECT_EQ(ended.status, 1);
  EXPECT_TRUE(says(ended.err, "out: cannot write: File too large"));
  const std::string written = file_bytes(scratch_ / "out");
  EXPECT_TRUE(written.ends_with('\n') && numbers.starts_with(written));
}

TEST_F(Lines, AfterKillsEachLineStandsOnce) {
  write_copier(text::print({"lines"}));
  const std::string numbers = write_numbers(16'000);
  scratch_.write("out", "older\n");
  const Arguments resume = copying("in", "out", {"--checkpoint", "saved", "--resume"});
  Arguments often = resume;
  often.insert(often.end(), {"--checkpoint-every", "0.002"});
  stop_after_lines(resume, 100, SIGKILL);  // Before any snapshot.
  for (int kills = 0; kills < 5; ++kills) stop_after_lines(often, 300 * kills + 1, SIGKILL);
  output(resume);
  EXPECT_TRUE(file_bytes(scratch_ / "out") == "older\n" + numbers);
}

TEST_F(Lines, AnOutputThatWasShortenedChangedOrRemovedIsRefused) {
  write_copier(text::print({"lines"}) + text::sleep("1"));
  write_numbers(16'000);
  const Arguments resume = copying("in", "out", {"--checkpoint", "saved", "--resume"});
  stop_after_lines(resume, 10, SIGTERM);
  const std::string written = file_bytes(scratch_ / "out");
  scratch_.write("out", written.substr(0, 50));
  EXPECT_TRUE(fails(resume, 2, "its output file out has been shortened"));
  const std::string other(2 * written.size(), 'x');
  scratch_.write("out", other);
  EXPECT_TRUE(fails(resume, 2, "its output file out has changed"));
  EXPECT_EQ(file_bytes(scratch_ / "out"), other);
  std::filesystem::remove(scratch_ / "out");
  EXPECT_TRUE(fails(resume, 2, "out: cannot write: No such file"));
}

}  // namespace
}  // namespace sluice
