#include <sys/stat.h>

#include "base/limits.h"
#include "kernels/text/support.h"
#include "support/outcome.h"
#include "support/resume.h"

namespace sluice {
namespace {

class StreamsTest : public testing::Test {
 protected:
  static Value open(const std::string& path) { return call_all("open_reader", {path})[0]; }
  static Strings next_lines(const Value& reader) {
    return strings_in(call("read_lines", {reader}));
  }

  static Strings all_lines(const Value& reader) {
    Strings all;
    for (Strings some; !(some = next_lines(reader)).empty();) {
      all.insert(all.end(), some.begin(), some.end());
    }
    return all;
  }

  static Value reopened(const Value& reader) {
    return Registry::builtin()->resource("line_reader")(
        static_cast<const Resource*>(Access::object(reader))->save());
  }

  std::string gzipped(const std::string& content) const {
    const std::string path = scratch_.write("zipped", content);
    EXPECT_EQ(std::system(("gzip -f " + path).c_str()), 0);
    return path + ".gz";
  }

  std::string fifo() const {
    EXPECT_EQ(::mkfifo((scratch_ / "fifo").c_str(), 0600), 0);
    return scratch_ / "fifo";
  }

  Scratch scratch_;
};

TEST_F(StreamsTest, MarksAndLineEndsMakeNoDifference) {
  const Strings lines{"a", "", "b\rc\xFF", "last"};
  for (const char* content :
       {"a\n\nb\rc\xFF\nlast\n", "a\n\nb\rc\xFF\nlast", "\uFEFFa\r\n\r\nb\rc\xFF\r\nlast\r\n"}) {
    for (const std::string& path : {scratch_.write("plain", content), gzipped(content)}) {
      EXPECT_EQ(all_lines(open(path)), lines);
      const Value reader = open(path);
      std::string chunks;
      for (int i = 0; i < 5; ++i) chunks += to_string(call("read_chunk", {reader, int64_t{3}}));
      EXPECT_EQ(chunks, "a\n\nb\rc\xFF\nlast\n");
    }
  }
  EXPECT_EQ(all_lines(open(scratch_.write("empty", ""))), Strings{});
  EXPECT_EQ(all_lines(open(scratch_.write("mark", "\uFEFF"))), Strings{});
}

TEST_F(StreamsTest, AChunkMayEndAtASpaceIfAsked) {
  const Value reader = open(scratch_.write("words", "one two three\n"));
  for (const char* chunk : {"one two ", "three\n", ""}) {
    EXPECT_EQ(call("read_chunk", {reader, int64_t{9}}, {{"at_space", 1}}), chunk);
  }
}

TEST_F(StreamsTest, ASavedReaderGoesOnAtTheNextLine) {
  std::string content = "\uFEFF";
  Strings lines;
  for (int i = 0; i < 30'000; ++i) content += lines.emplace_back(std::to_string(i)) + "\r\n";
  for (const std::string& path : {scratch_.write("plain", content), gzipped(content)}) {
    Value reader = reopened(open(path));
    EXPECT_EQ(call("read_lines", {reader, int64_t{2}}), texts({"0", "1"}));
    reader = reopened(reader);
    EXPECT_TRUE(all_lines(reader) == Strings(lines.begin() + 2, lines.end()));
    EXPECT_EQ(next_lines(reopened(reader)), Strings{});
  }
}

TEST_F(StreamsTest, APipeGivesWhatHasArrivedAndLosesNothingToAStoppedRead) {
  const std::string path = fifo();
  const Value reader = open(path);
  std::ofstream pipe(path);
  pipe << "a\nb\r" << std::flush;
  EXPECT_EQ(next_lines(reader), Strings{"a"});
  InlineHost stopped;
  stopped.stop = true;
  EXPECT_THROW(call_all(stopped, "read_lines", {reader}), Cancelled);
  EXPECT_TRUE(says(outcome_of([&] { reopened(reader); }), "fifo: its reader cannot be saved"));
  pipe << "\nc" << std::flush;
  EXPECT_EQ(next_lines(reader), Strings{"b"});
  pipe.close();
  EXPECT_EQ(all_lines(reader), Strings{"c"});
}

TEST_F(StreamsTest, ALinePastTheLimitIsRefusedWithItsPlace) {
  const std::string path = scratch_.write("long", "short\n");
  std::filesystem::resize_file(path, limits::kLineBytes + 7);
  const Value reader = open(path);
  EXPECT_EQ(next_lines(reader), Strings{"short"});
  EXPECT_EQ(call_error("read_lines", {reader}),
            path + ": line 2 is longer than the limit of 64 MiB");
}

TEST_F(StreamsTest, LinesAreInTheFileWhenTheWriteReturns) {
  const std::string path = scratch_.write("out", "old");
  call_all("write_lines", {call_all("open_writer", {path})[0], texts({"a", "", "b\n"})});
  EXPECT_EQ(file_bytes(path), "old\na\n\nb\n");
  const Value writer = call_all("open_writer", {path}, {{"append", 0}})[0];
  call_all("write_lines", {writer, "new"});
  EXPECT_EQ(file_bytes(path), "new\n");
  call_all("sync_writer", {writer});
}

TEST_F(StreamsTest, AFullDiskFailsTheWriteItself) {
  const Value writer = call_all("open_writer", {"/dev/full"})[0];
  EXPECT_EQ(call_error("write_lines", {writer, "a"}),
            "/dev/full: cannot write: No space left on device");
}

TEST_F(StreamsTest, AWriterThatWaitsForAPipeCanBeStopped) {
  const std::string path = fifo();
  InlineHost stopped;
  stopped.stop = true;
  EXPECT_THROW(call_all(stopped, "open_writer", {path}), Cancelled);
  const Value reader = open(path);
  const Value writer = call_all("open_writer", {path})[0];
  EXPECT_THROW(call_all(stopped, "write_lines", {writer, std::string(1 << 22, 'a')}), Cancelled);
}

TEST_F(StreamsTest, StandardOutputKeepsItsOrderWithPrint) {
  using namespace text;
  EXPECT_EQ(
      printed_by(program(string("dash", "-") + let("w", "open_writer", {"dash"}) +
                         repeat("2", print({"i"}) + text::apply("write_lines", {"w", "dash"})))),
      "0\n-\n1\n-\n");
}

// Resuming a run that has ended repeats all that came after its snapshot, as after a kill.
TEST_F(StreamsTest, WhereverTheSnapshotFallsEachLineStandsOnce) {
  using namespace text;
  const auto write = [](const std::string& writer) {
    return let("line", "to_string", {"i"}) + text::apply("write_lines", {writer, "line"}) +
           sleep("0");
  };
  const Program writes = program(
      string("a", scratch_ / "kept_open") + string("b", scratch_ / "reopened") +
      string("c", scratch_ / "emptied") + sleep("0") + let("w", "open_writer", {"a"}) +
      repeat("3", write("w") + let("x", "open_writer", {"b"}) + write("x") +
                      let("y", "open_writer", {"c"}, attr("append", "ints: 0")) + write("y")));
  Executor executor({.workers = 2});
  for (int64_t step = 0; !HasFailure(); ++step) {
    SCOPED_TRACE("stopped at step " + std::to_string(step));
    for (const char* name : {"kept_open", "reopened", "emptied"}) scratch_.write(name, "old\n");
    Resumed resumed(writes);
    const bool stopped = resumed.stop_after(step, 0);
    for (int again = 0; again < 2; ++again) {
      resumed.finish(executor);
      EXPECT_EQ(file_bytes(scratch_ / "kept_open"), "old\n0\n1\n2\n");
      EXPECT_EQ(file_bytes(scratch_ / "reopened"), "old\n0\n1\n2\n");
      EXPECT_EQ(file_bytes(scratch_ / "emptied"), "2\n");
    }
    if (!stopped) break;
  }
}

TEST_F(StreamsTest, AnotherProgramInTheFolderCutsNothing) {
  using namespace text;
  for (const char* line : {"one", "two"}) {
    Executor().run(
        program(string("p", scratch_ / "out") + string("line", line) +
                let("w", "open_writer", {"p"}) + text::apply("write_lines", {"w", "line"})),
        {}, {.checkpoint = {.folder = scratch_ / "saved", .resume = true}});
  }
  EXPECT_EQ(file_bytes(scratch_ / "out"), "one\ntwo\n");
}

}  // namespace
}  // namespace sluice
