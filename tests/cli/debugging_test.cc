// sluice explore, and the flags and signals of `run` that explain a run or save it.
#include <nlohmann/json.hpp>
#include <sys/stat.h>

#include <map>
#include <random>
#include <set>
#include <thread>

#include "cli/command.h"

namespace sluice {
namespace {

// Each on a line of its own, indented.
std::vector<std::string> replay_commands(const std::string& report) {
  std::vector<std::string> commands;
  std::istringstream lines(report);
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("  sluice run ")) commands.push_back(line);
  }
  return commands;
}

// For what another process does to files, which gives no event to wait on.
template <class Condition>
void poll_until(const Process& process, Condition holds) {
  while (!holds() && !process.has_ended())
    std::this_thread::sleep_for(std::chrono::microseconds(200));
}

class Debugging : public CommandTest {
 protected:
  // The printed command must end with the same status and the same message.
  void expect_replayed(const Ended& explored) const {
    const std::vector<std::string> commands = replay_commands(explored.err);
    ASSERT_EQ(commands.size(), 1) << explored.err;
    const Ended again = shell(commands[0]);
    EXPECT_EQ(again.status, explored.status) << commands[0] << '\n' << again.err;
    EXPECT_TRUE(says(again.err, explored.err.substr(0, explored.err.find("\nSchedule "))));
  }
};
using DebuggingSlow = Debugging;

TEST_F(DebuggingSlow, ExploreFindsABadRunInJustTheRandomCasesThatAllowOne) {
  int cases = 0;
  for (const auto& entry :
       std::filesystem::directory_iterator(SLUICE_SOURCE_DIR "/tests/conformance/cases")) {
    if (!entry.path().filename().string().starts_with("random_")) continue;
    SCOPED_TRACE(entry.path());
    ++cases;
    const std::string text = file_bytes(entry.path());
    const Ended ended = sluice({"explore", entry.path()});
    ASSERT_EQ(ended.status != 0, text.find("# allow: exit") != std::string::npos) << ended.err;
    if (ended.status == 0) continue;
    EXPECT_TRUE(says(text, "# allow: exit " + std::to_string(ended.status)));
    expect_replayed(ended);
  }
  EXPECT_GT(cases, 0);
}

TEST_F(Debugging, TheExampleHangIsFoundAndItsCureHolds) {
  const Ended ended = sluice({"explore", example("hang")});
  EXPECT_EQ(ended.status, 3);
  EXPECT_TRUE(says(ended.err, "after these channel events"));
  expect_replayed(ended);
  EXPECT_EQ(output({"explore", example("hang"), "--feed", "same_order=true", "--schedules", "200"}),
            "All 200 schedules ended well, with the same results.\n");
}

TEST_F(Debugging, EachDifferentResultComesWithACommandThatAShellCanRun) {
  scratch_.write("it's $a.pbtxt", R"(blocks { name: "main" }
    blocks { name: "race" params { name: "text" type { dtype: STRING } }
      results { name: "text" type { dtype: STRING } } results { name: "n" type { dtype: INT64 } }
      ops { channel_create { out: "c" elements { dtype: INT64 } capacity: 2 } }
      ops { select { cases { send { channel: "c" values: "1" } } cases { send { channel: "c" values: "2" } } } }
      ops { channel_recv { channel: "c" out: "n" } } })");
  const std::string report = output({"explore", "it's $a.pbtxt", "--entry", "race", "--seed=7",
                                     "--feed", "text=a 'b' \"$c\" *", "--max-steps", "99"});
  EXPECT_TRUE(says(report, "their results differ"));
  EXPECT_TRUE(says(report, " --seed 7 "));
  std::set<std::string> outputs;
  for (const std::string& command : replay_commands(report)) {
    const std::string results = shell(command).out;
    EXPECT_TRUE(says(report, results + command));
    outputs.insert(results);
  }
  EXPECT_EQ(outputs, (std::set<std::string>{"text = a 'b' \"$c\" *\nn = 1\n",
                                            "text = a 'b' \"$c\" *\nn = 2\n"}));
}

TEST_F(Debugging, AnEndlessScheduleTimesOut) {
  write_main(R"(ops { while_loop { ops { sleep { ms: "3600000" } } } })");
  EXPECT_TRUE(fails({"explore", "p.pbtxt", "--max-steps", "50"}, 124, "--replay s0-50\n"));
  EXPECT_TRUE(fails({"run", "p.pbtxt", "--replay", "s0-50"}, 124, "50 steps"));
}

TEST_F(Debugging, BadUsageIsRefused) {
  write_main("");
  EXPECT_TRUE(fails({"run", "p.pbtxt", "--resume"}, 2, "--checkpoint"));
  EXPECT_TRUE(fails({"run", "p.pbtxt", "--checkpoint-every", "1"}, 2, "requires --checkpoint"));
  EXPECT_TRUE(fails({"run", "p.pbtxt", "--checkpoint", ""}, 2, "a folder"));
  EXPECT_TRUE(fails({"run", "p.pbtxt", "--replay", "what"}, 2, "token"));
  EXPECT_TRUE(fails({"explore", "p.pbtxt", "--schedules", "0"}, 2, "--schedules"));
}

TEST_F(Debugging, StatsNameTheExampleBottleneck) {
  const Ended ended = sluice({"run", example("bottleneck"), "--stats"});
  EXPECT_EQ(ended.out, "total = 51200\n");
  EXPECT_TRUE(says(ended.err.substr(ended.err.rfind('\n', ended.err.size() - 2)),
                   "bottleneck is block \"score\""));
  const nlohmann::json json = nlohmann::json::parse(output(
      {"run", example("bottleneck"), "--stats", "--json", "--feed", "n=3", "--feed", "copies=2"}));
  EXPECT_EQ(json.at("results").at("total"), 768);
  const nlohmann::json& rows = json.at("stats").at("channels").at(0);
  EXPECT_EQ(rows.at("name"), "rows");
  EXPECT_EQ(rows.at("messages"), 3);
  EXPECT_EQ(rows.at("bytes"), 3 * 64 * 512 * 4);
}

TEST_F(Debugging, StatsAndTheTraceSurviveABadEndingAndAnyName) {
  scratch_.write("p.pbtxt", R"(
    blocks { name: "main" ops { channel_create { out: "c\"\\\n\001é" capacity: 1 } }
      ops { channel_send { channel: "c\"\\\n\001é" } }
      ops { go { block: "b\"},\\\n\001é" args: "c\"\\\n\001é" } }
      ops { while_loop { ops { channel_recv { channel: "c\"\\\n\001é" } } } } }
    blocks { name: "b\"},\\\n\001é" params { name: "c" type { channel {} } }
      ops { channel_send { channel: "c" } } })");
  EXPECT_TRUE(fails({"run", "p.pbtxt", "--stats"}, 3, "the bottleneck is"));
  const Ended ended = sluice({"run", "p.pbtxt", "--stats", "--json", "--trace", "t.json"});
  EXPECT_EQ(ended.status, 3);
  for (const std::string& text : {ended.out, file_bytes(scratch_ / "t.json")}) {
    const std::string rewritten = nlohmann::json::parse(text).dump();
    EXPECT_TRUE(says(rewritten, R"(b\"},\\\n\u0001é)"));
    EXPECT_TRUE(says(rewritten, R"(c\"\\\n\u0001é)"));
  }
}

TEST_F(Debugging, SigquitDescribesARunThatThenGoesOn) {
  write_main(R"(ops { print { label: "ready" } } ops { sleep { ms: "3600000" } })");
  Process process(scratch_, {"run", "p.pbtxt"});
  ASSERT_EQ(process.read_line(), "ready");
  for (int i = 0; i < 2; ++i) {
    const size_t before = process.errors_so_far().size();
    process.send(SIGQUIT);
    poll_until(process, [&] { return process.errors_so_far().size() > before; });
    EXPECT_TRUE(says(process.errors_so_far().substr(before), "\"main\""));
  }
  process.send(SIGTERM);
  EXPECT_EQ(process.wait().status, 128 + SIGTERM);
}

TEST_F(Debugging, ASignalSavesARunWhichResumesWhereItWas) {
  // It cannot end before the file exists.
  write_main(R"(results { name: "n" type { dtype: INT64 } }
    ops { channel_create { out: "c" elements { dtype: INT64 } capacity: 1 } }
    ops { channel_send { channel: "c" values: "42" } }
    ops { constant { out: "file" value { dtype: STRING strings: "go.csv" } } }
    ops { print { label: "ready" } }
    ops { while_loop {
      ops { kernel { type: "load" args: "file" out: "x" ok: "found"
                     attrs { key: "dtype" value { dtype: INT64 } } attrs { key: "shape" value { ints: -1 } } } }
      ops { if_else { cond: "found" then_ops { jump: BREAK } } } ops { sleep { ms: "1" } } } }
    ops { channel_recv { channel: "c" out: "n" } })");
  for (const int signal : {SIGTERM, SIGINT}) {
    const std::string folder = "saved" + std::to_string(signal);
    const Arguments command = {"run", "p.pbtxt", "--checkpoint", folder, "--resume"};
    Process process(scratch_, command);
    ASSERT_EQ(process.read_line(), "ready") << process.errors_so_far();
    process.send(signal);
    const Ended ended = process.wait();
    EXPECT_EQ(ended.status, 128 + signal);
    EXPECT_TRUE(says(ended.err, folder));
    EXPECT_TRUE(fails({"run", "p.pbtxt", "--checkpoint", folder}, 2, folder));
    scratch_.write("go.csv", "1\n2\n");
    EXPECT_EQ(output(command), "n = 42\n");
    std::filesystem::remove(scratch_ / "go.csv");
  }
}

TEST_F(Debugging, ASecondSignalDoesNotWaitForASnapshot) {
  write_main(R"(ops { constant { out: "file" value { dtype: STRING strings: "pipe" } } }
    ops { kernel { type: "load" args: "file" out: "x" attrs { key: "dtype" value { dtype: INT64 } } } })");
  ASSERT_EQ(::mkfifo((scratch_ / "pipe").c_str(), 0600), 0);
  Process process(scratch_, {"run", "p.pbtxt", "--checkpoint", "saved"});
  const std::ofstream silent_writer(scratch_ / "pipe");  // Opens once the kernel has.
  poll_until(process, [&] {
    process.send(SIGTERM);
    return false;
  });
  const Ended ended = process.wait();
  EXPECT_EQ(ended.status, 128 + SIGTERM);
  EXPECT_EQ(ended.err, "sluice: terminated\n");
}

class KilledSlow : public CommandTest {
 protected:
  // Kills each run at a random moment after its first snapshot, until one ends or `most_kills` have
  // been made, and compares the last run's results in full. Returns the number of kills.
  int expect_same_results(Arguments command, const std::string& every, int most_kills) {
    command.emplace_back("--json");
    const std::string uninterrupted = output(command);
    const Scratch saved;
    command.insert(command.end(),
                   {"--checkpoint", saved.folder(), "--checkpoint-every", every, "--resume"});
    for (int kills = 0;; ++kills) {
      const std::string before = newest_snapshot(saved);
      Arguments next = command;
      next.insert(next.end(), {"--workers", std::to_string(1 + kills % 3)});
      Process process(scratch_, next, {.out = scratch_.write("out", "")});
      if (kills < most_kills) {
        poll_until(process, [&] { return newest_snapshot(saved) != before; });
        std::this_thread::sleep_for(std::chrono::microseconds(random_() % 10'000));
        process.send(SIGKILL);
      }
      const Ended ended = process.wait();
      if (ended.status == -SIGKILL) continue;
      EXPECT_EQ(ended.status, 0) << ended.err;
      EXPECT_TRUE(file_bytes(scratch_ / "out") == uninterrupted) << "after " << kills << " kills";
      return kills;
    }
  }

 private:
  static std::string newest_snapshot(const Scratch& folder) {
    std::vector<std::string> names = folder.names();
    std::erase_if(names, [](const std::string& name) { return !name.starts_with("snapshot-"); });
    return names.empty() ? "" : names.back();
  }

  std::mt19937 random_{7};
};

TEST_F(KilledSlow, EveryWorkloadResumesToTheUninterruptedResult) {
  const std::map<std::string, std::string> sizes = {
      {"daisy_chain", "20000"},       {"many_to_many", "300000"},  {"ping_pong", "500000"},
      {"pipeline", "300000"},         {"select_fan_in", "100000"}, {"sieve", "1000"},
      {"spawn_tree", "100000"},       {"tensor_relay", "300000"},  {"worker_pool", "100"},
      {"independent_pairs", "30000"}, {"busy_stages", "30000"},    {"small_vectors", "100000"},
      {"pendulums", "300000"},        {"histograms", "2000000"},   {"collatz", "30000"},
      {"mandelbrot", "50000"},        {"grid_paths", "50"},        {"orbits", "300000"}};
  int kills = 0;
  for (const auto& entry :
       std::filesystem::directory_iterator(SLUICE_SOURCE_DIR "/programs/workloads")) {
    const std::string name = entry.path().stem();
    SCOPED_TRACE(name);
    Arguments command = {"run", entry.path(), "--feed", "n=" + sizes.at(name)};
    if (name == "tensor_relay") command.insert(command.end(), {"--feed", "size=1000"});
    kills += expect_same_results(command, "0.005", 3);
  }
  EXPECT_GT(kills, 0);
}

TEST_F(KilledSlow, TrainingResumesToTheSameWeights) {
  if (!std::filesystem::exists("/usr/share/datasets/fashion-mnist")) {
    GTEST_SKIP() << "dataset-fashion-mnist is not installed";
  }
  EXPECT_GT(expect_same_results({"run", example("fashion_mlp"), "--feed", "epochs=1"}, "0.15", 3),
            0);
}

}  // namespace
}  // namespace sluice
