// The programs under programs/ that are run as a user would run them.
#include <random>

#include "cli/command.h"
#include "sluice/tensor_files.h"
#include "support/images.h"

namespace sluice {
namespace {

using Examples = CommandTest;
using SlowExamples = CommandTest;

double result_in(const std::string& output, const std::string& name) {
  return std::stod(output.substr(output.find(name + " = ")).substr(name.size() + 3));
}

// Release 1.0 installed these as protobuf text, and so both files are there.
class ReleasedExamples : public CommandTest, public testing::WithParamInterface<const char*> {
 protected:
  static std::string file(const std::string& name) {
    return SLUICE_SOURCE_DIR "/programs/" + name + "." + GetParam();
  }
};
INSTANTIATE_TEST_SUITE_P(As, ReleasedExamples, testing::Values("sl", "pbtxt"),
                         [](const auto& info) { return info.param; });

TEST_P(ReleasedExamples, GiveTheirResults) {
  EXPECT_EQ(output({"run", file("fibonacci")}), "0\n1\n1\n2\n3\n5\n8\n13\n21\n34\n");
  EXPECT_EQ(output({"run", file("sieve"), "--workers", "4"}),
            "2\n3\n5\n7\n11\n13\n17\n19\n23\n29\n");
  EXPECT_EQ(output({"run", file("worker_pool"), "--workers", "4"}), "sum = 328350\n");
  EXPECT_EQ(output({"run", file("bottleneck"), "--feed", "n=2"}), "total = 512\n");
  EXPECT_EQ(output({"run", file("ring")}), "from_previous = 0\ntotal = 0\n");
  EXPECT_EQ(sluice({"explore", file("hang")}).status, 3);
}

TEST_P(ReleasedExamples, TheTimeoutGoesEitherWay) {
  EXPECT_EQ(output({"run", file("timeout"), "--feed", "work_ms=1e9", "--feed", "patience_ms=1"}),
            "gave up waiting\nanswered = false\n");
  EXPECT_EQ(output({"run", file("timeout"), "--feed", "work_ms=1", "--feed", "patience_ms=1e9"}),
            "the answer is 42\nanswered = true\n");
}

TEST_F(Examples, FibonacciNeedsItsCopy) {
  std::string text = file_bytes(source_example("fibonacci"));
  scratch_.write("p.sl", text.replace(text.find("copy(x)"), 7, "x"));
  EXPECT_TRUE(fails({"run", "p.sl"}, 2, "\"x\" is used after it was moved"));
}

TEST_F(Examples, TheWordCountAddsUpWhatSeveralBlocksCounted) {
  std::string text = "\xEF\xBB\xBF";
  for (int i = 0; i < 50'000; ++i) text += "to be,\tor not\r\nto  \"be\"\n";
  scratch_.write("text", text + "é");
  const std::string command = "sluice run " + source_example("word_count");
  EXPECT_EQ(shell(command + " < text").out,
            "100000 to\n50000 \"be\"\n50000 be,\n50000 not\n50000 or\n1 é\n");
  const Ended empty = shell(command + " < /dev/null");
  EXPECT_EQ(empty.status, 0) << empty.err;
  EXPECT_EQ(empty.out, "");
}

// The writer waits for each answer, so this ends only if none is held back.
TEST_F(Examples, TheRollingMeanAnswersEachLineAsItComesAndPassesOverBadOnes) {
  const Ended ended = shell("mkfifo in out; sluice run " + source_example("rolling_mean") +
                            R"( --feed window=2 < in > out &
      exec 3> in 4< out; printf 'a\n\na x\n' >&3
      for line in 'a 1' 'b 10' 'a 2' 'a 6'; do echo "$line" >&3; read -r mean <&4; echo "$mean"; done
      exec 3>&-; wait)");
  EXPECT_EQ(ended.out, "a 1\nb 10\na 1.5\na 4\n");
  EXPECT_TRUE(says(ended.err, "expected SENSOR VALUE, not: a"));
}

TEST_F(Examples, TheHubServesEachSubscriberUntilItLeavesUnderAnySchedule) {
  EXPECT_EQ(shell("sluice run " + source_example("pub_sub") + " | sort -s -k1,1").out,
            "archive got rain\narchive got sun\narchive got snow\ndashboard got rain\n"
            "dashboard got sun\nscoreboard got 2:1\n");
  output({"explore", source_example("pub_sub"), "--leaks", "--schedules", "100"});
}

TEST_F(Examples, TheRateLimiterPassesABurstAndThenWaitsForTicks) {
  const std::string command = "seq 4 | sluice run " + source_example("rate_limiter");
  EXPECT_EQ(shell(command + " --feed per_second=500").out, "1\n2\n3\n4\n");
  const Ended held = shell(command + " --feed per_second=1e-6 --feed burst=2 --timeout 0.5");
  EXPECT_EQ(held.status, 124);
  EXPECT_TRUE(std::string_view("1\n2\n").starts_with(held.out)) << held.out;
}

TEST_F(Examples, TheSmallNetworkLearns) {
  EXPECT_GT(result_in(output({"run", source_example("small_network")}), "accuracy"), 0.95);
}

TEST_F(Examples, EveryWorkloadGivesItsResult) {
  for (const auto& [name, result] :
       std::vector<std::pair<std::string, double>>{{"daisy_chain", 101},
                                                   {"independent_pairs", 1600},
                                                   {"many_to_many", 19800},
                                                   {"ping_pong", 100},
                                                   {"pipeline", 5750},
                                                   {"select_fan_in", 19800},
                                                   {"sieve", 541},
                                                   {"spawn_tree", 4950},
                                                   {"tensor_relay", 1},
                                                   {"worker_pool", 2},
                                                   {"busy_stages", 107448658300},
                                                   {"small_vectors", 6516},
                                                   {"pendulums", 8},
                                                   {"histograms", 11},
                                                   {"collatz", 20141},
                                                   {"mandelbrot", 16579},
                                                   {"grid_paths", 253284},
                                                   {"orbits", 10096}}) {
    const std::string source = source_example("workloads/" + name);
    Arguments arguments = {"run",
                           std::filesystem::exists(source) ? source : example("workloads/" + name),
                           "--feed", name == "worker_pool" ? "n=2" : "n=100"};
    if (name == "tensor_relay") arguments.insert(arguments.end(), {"--feed", "size=50"});
    EXPECT_EQ(result_in(output(arguments), "result"), result) << name;
  }
}

TEST_F(SlowExamples, TheCsvClassifierStopsEarlyAndPredictsWithItsBestWeights) {
  // Three clusters on unlike scales. One label in ten is wrong, so the validation loss turns.
  std::mt19937 random(1);
  const std::array<std::string, 3> kinds = {"ash", "\"elm; wych\"", "oak"};
  std::string table = "\xEF\xBB\xBFTrees\r\n\r\nid;height;girth;kind\r\n";
  for (unsigned row = 0; row < 300; ++row) {
    table += "t" + std::to_string(row) + ";" + std::to_string(row % 3 * 1000 + random() % 500) +
             ";0," + std::to_string(random() % 100) + ";" +
             kinds[(row + (random() % 10 == 0)) % 3] + "\r\n";
  }
  scratch_.write("trees.csv", table);
  Arguments train = {"run",       example("csv_classifier"), "--feed", "data=trees.csv", "--feed",
                     "label=kind"};
  EXPECT_TRUE(fails(train, 1, "trees.csv: line 4, column 1 (\"id\"): \"t0\" is not a number"));
  train.insert(train.end(), {"--feed", "ignore=id", "--feed", "rate=0.02"});
  const std::string trained = output(train);
  EXPECT_GT(result_in(trained, "accuracy"), 0.75);
  EXPECT_EQ(result_in(trained, "epochs_run"), result_in(trained, "best_epoch") + 10);

  const int best_epoch = static_cast<int>(result_in(trained, "best_epoch"));
  train.insert(train.end(), {"--feed", "epochs=" + std::to_string(best_epoch), "--feed",
                             "model=best.safetensors"});
  output(train);
  EXPECT_TRUE(file_bytes(scratch_ / "best.safetensors") ==
              file_bytes(scratch_ / "model.safetensors"));

  scratch_.write("new.csv", "girth,note,height\n0.5,x,2250\n0.5,y,250\n0.5,z,1250\n");
  output({"run", example("csv_classifier"), "--entry", "predict", "--feed", "data=new.csv",
          "--fetch", "rows=out.csv"});
  EXPECT_EQ(to_string(load_tensor(scratch_ / "out.csv", {Type(DType::kString, {-1}), {"label"}})),
            R"(["oak", "ash", "elm; wych"])");
}

TEST_F(SlowExamples, TheImageClassifierLearnsAndCountsDamagedFiles) {
  for (uint8_t i = 0; i < 15; ++i) {
    const std::vector<uint8_t> dark(static_cast<size_t>(20 + i) * 30, i);
    scratch_.write("photos/dark/" + std::string(i % 2 == 0 ? "day/" : "night/late/") +
                       std::to_string(i) + ".png",
                   png_bytes(20 + i, 30, PNG_FORMAT_GRAY, dark.data()));
    scratch_.write("photos/red/" + std::to_string(i) + ".JPG",
                   jpeg_bytes(50, 40 + i, {240, i, 20}));
  }
  scratch_.write("photos/red/cut.jpg", jpeg_bytes(50, 50, {240, 0, 20}).substr(0, 640));
  scratch_.write("photos/red/notes.txt", "not an image");
  const Ended ended = sluice({"run", example("image_classifier"), "--feed", "data=photos", "--feed",
                              "batch=4", "--feed", "epochs=4"});
  EXPECT_TRUE(says(ended.out, "accuracy = 1\nskipped = 1\nclasses = [\"dark\", \"red\"]\n"))
      << ended.err;
  EXPECT_TRUE(says(ended.err, "photos/red/cut.jpg: the JPEG is damaged"));
}

}  // namespace
}  // namespace sluice
