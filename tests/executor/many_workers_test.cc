// Whole programs while channels change hands: between many workers, hosts and executors.
#include <latch>
#include <thread>

#include "executor/fixture.h"
#include "sluice/channel.h"
#include "sluice/kernels.h"

namespace sluice::text {
namespace {

const std::string kReplies = "channel { elements { " + kInts + " } }";
// Long work, which hands the worker's other blocks to idle workers even if no core is free.
const std::string kScatter = op("kernel", R"(type: "scatter")");

Program with_scatter(const Program& given) {
  Kernels kernels;
  kernels.add("scatter", [] { std::this_thread::yield(); });
  return given.with_kernels(kernels);
}

std::string increment(const std::string& variable, const std::string& by = "1") {
  return let(variable, "add", {variable, by});
}

// Each of these blocks sends 300 on "done".
const std::string kGroups =
    block("relay", param("from", kInts) + param("to", kInts) +
                       drain("from", {"v"}, increment("v") + send("to", {"v"})) + close("to")) +
    block("pair", param("done", kInts) + create("ping") + create("pong") +
                      go("relay", {"ping", "pong"}) + set("v", "0") +
                      repeat("3", kScatter + call("rally", {"ping", "pong", "v"}, {"v"})) +
                      close("ping") + send("done", {"v"})) +
    block("rally", param("ping", kInts) + param("pong", kInts) + param("first") + result("v") +
                       set("v", "first") +
                       repeat("100", send("ping", {"v"}) + recv("pong", {"v"}))) +
    block("zeros", param("to", kInts) + repeat("100", send("to", {"0"})) + close("to")) +
    block("pipeline", param("done", kInts) + create("last", 4) + go("zeros", {"last"}) +
                          repeat("3", create("next", 4) + go("relay", {"last", "next"}) + kScatter +
                                          set("last", "next")) +
                          set("sum", "0") + drain("last", {"v"}, increment("sum", "v")) +
                          send("done", {"sum"})) +
    block("ones", param("to", kInts) + forever(send("to", {"1"}))) +
    block("selector",
          param("done", kInts) + create("a") + create("b", 2) + set("sum", "0") +
              scope(go("ones", {"a"}) + go("ones", {"b"}) + go("ones", {"a"}) + kScatter +
                        forever(op("select", R"(cases { recv { channel: "a" out: "v" } )" +
                                                 increment("sum", "v") + R"(}
                                                cases { recv { channel: "b" out: "v" } )" +
                                                 increment("sum", "v") + R"(}
                                                cases { timeout { ms: "0.01" } })") +
                                let("enough", "equal", {"sum", "300"}) +
                                if_else("enough", jump("BREAK"))),
                    true) +
              send("done", {"sum"})) +
    block("asker", param("done", kInts) + param("requests", kReplies) + set("sum", "0") +
                       repeat("3", create("reply") + send("requests", {"reply"}, "is_copy: true") +
                                       recv("reply", {"v"}) + increment("sum", "v")) +
                       send("done", {"sum"}));

class ManyWorkersTest : public OnWorkers {
 protected:
  static constexpr int kCopies = 24;
  static constexpr int kKinds = 4;

  // Runs kCopies of each group, while threads of the host answer the askers.
  sluice::Run run_groups(RunOptions options) {
    const Program groups = with_scatter(program(
        param("requests", kReplies) + result("sum") + create("done") +
            repeat(std::to_string(kCopies), go("pair", {"done"}) + go("pipeline", {"done"}) +
                                                go("selector", {"done"}) +
                                                go("asker", {"done", "requests"}) + kScatter) +
            set("sum", "0") +
            repeat(std::to_string(kCopies * kKinds), recv("done", {"v"}) + increment("sum", "v")) +
            close("requests"),
        kGroups));
    const Channel requests({Type::channel({DType::kInt64})});
    sluice::Run running = executor_.start(groups, {{"requests", requests}}, std::move(options));
    std::array<std::jthread, 3> hosts;
    for (std::jthread& host : hosts) {
      host = std::jthread([&] {
        while (const Channel::Received request = requests.recv()) {
          Channel::from(request.values[0]).send({100});
        }
      });
    }
    EXPECT_EQ(running.wait()["sum"].item<int64_t>(), 300 * kCopies * kKinds);
    return running;
  }
};
INSTANTIATE_TEST_SUITE_P(Workers, ManyWorkersTest, testing::Values(1, 2, 64));

TEST_P(ManyWorkersTest, PairsPipelinesSelectsScopesAndHostsAllGiveTheirResults) {
  for (int round = 0; round < 3; ++round) run_groups({});
}

TEST_P(ManyWorkersTest, NoMessageIsLostWhileFineWorkIsSplitAndMerged) {
  // Each crowd shares one channel, so a split through one is undone, and a split between two stays.
  const std::string crowds =
      kCount +
      block("adder", param("c", kInts) + param("sums", kInts) + set("sum", "0") +
                         drain("c", {"v"}, increment("sum", "v")) + send("sums", {"sum"})) +
      block("crowd", param("sums", kInts) + create("c", 16) +
                         repeat("4", go("adder", {"c", "sums"})) +
                         scope(repeat("4", go("count", {"c", "20000"}))) + close("c"));
  for (const int count : {1, 3}) {
    EXPECT_EQ(
        run(result("sum") + create("sums") + set("sum", "0") +
                repeat(std::to_string(count), go("crowd", {"sums"})) +
                repeat(std::to_string(4 * count), recv("sums", {"v"}) + increment("sum", "v")),
            crowds),
        "sum = " + std::to_string(int64_t{count} * 4 * (20000 * 19999 / 2)));
  }
}

TEST_P(ManyWorkersTest, StatisticsAddUpOverTheWorkers) {
  const Stats stats = run_groups({.stats = true}).stats();
  const auto ping = std::ranges::find(stats.channels, "ping", &Stats::Channel::name);
  ASSERT_NE(ping, stats.channels.end());
  EXPECT_EQ(ping->instances, kCopies);
  EXPECT_EQ(ping->messages, 300 * kCopies);
  const auto relays = std::ranges::find(stats.blocks, "relay", &Stats::Block::name);
  ASSERT_NE(relays, stats.blocks.end());
  EXPECT_EQ(relays->instances, 4 * kCopies);
}

TEST_P(ManyWorkersTest, TheMostBlocksAliveAtOnceAreCountedAcrossWorkers) {
  const Program waves = with_scatter(
      program(repeat("20", create("c") + scope(call("start", {"c"}) + close("c"))),
              block("start", param("c", kInts) + repeat("5", go("idler", {"c"}) + kScatter)) +
                  block("idler", param("c", kInts) + drain("c", {"v"}, ""))));
  sluice::Run running = executor_.start(waves, {}, {.stats = true});
  running.wait();
  const Stats stats = running.stats();
  const auto idlers = std::ranges::find(stats.blocks, "idler", &Stats::Block::name);
  ASSERT_NE(idlers, stats.blocks.end());
  EXPECT_EQ(idlers->instances, 100);
  EXPECT_EQ(idlers->most_at_once, 5);
}

TEST_P(ManyWorkersTest, ADeadlockIsFoundInAChannelThatABusyExecutorOwns) {
  Executor other({.workers = 1});
  sluice::Run busy = other.start(program(forever("")));
  const Channel carrier({Type::channel({DType::kInt64})}, 1);
  // The run never uses this channel, so only the search takes it from its owner.
  carrier.send({other.run(program(result("c", kInts) + create("c")))["c"]});
  const Program stuck = program(param("carrier", kReplies) + recv("carrier", {"foreign"}) +
                                create("own") + recv("own", {}) + recv("foreign", {}));
  EXPECT_TRUE(throws<Deadlock>([&] { run(stuck, {{"carrier", carrier}}); }, {"\"own\""}));
  busy.cancel();
}

TEST_P(ManyWorkersTest, TwoExecutorsPassMessagesOverChannelsThatOneOfThemMade) {
  Executor other({.workers = 2});
  const Results made =
      other.run(program(result("a", kInts) + result("b", kInts) + create("a", 2000) + create("b")));
  const Feeds feeds{{"ping", made["a"]}, {"pong", made["b"]}};
  const std::string params = param("ping", kInts) + param("pong", kInts);
  sluice::Run relay =
      other.start(with_scatter(program(params + call("relay", {"ping", "pong"}), kGroups)), feeds);
  EXPECT_EQ(
      run(program(params + result("sum") + repeat("2000", send("ping", {"0"})) + close("ping") +
                  set("sum", "0") + drain("pong", {"v"}, increment("sum", "v"))),
          feeds),
      "sum = 2000");
  relay.wait();
}

TEST_P(ManyWorkersTest, ABuffersReleaseMayWaitForAThreadThatUsesTheWorkersChannel) {
  const Channel requests({Type::channel({DType::kInt64})}, 1);
  const Channel tensors({Type(DType::kFloat32, {-1})}, 1);
  std::latch releasing(1);
  std::latch replied(1);
  const std::array<float, 4> data{};
  tensors.send({Tensor::borrow(DType::kFloat32, {4}, data.data(), [&] {
    releasing.count_down();
    replied.wait();
  })});
  sluice::Run running = executor_.start(
      program(param("requests", kReplies) +
              param("tensors", "channel { elements { " + kFloats + " } }") + result("v") +
              create("reply", 1) + send("requests", {"reply"}, "is_copy: true") +
              recv("tensors", {"dropped"}) + recv("reply", {"v"})),
      {{"requests", requests}, {"tensors", tensors}});
  const Channel reply = Channel::from(requests.recv().values.at(0));
  releasing.wait();
  reply.send({7});
  replied.count_down();
  EXPECT_EQ(running.wait()["v"].item<int64_t>(), 7);
}

}  // namespace
}  // namespace sluice::text
