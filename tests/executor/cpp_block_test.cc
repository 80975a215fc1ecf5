#include <gmock/gmock.h>

#include <atomic>
#include <latch>
#include <numeric>

#include "executor/fixture.h"
#include "runtime/sanitizers.h"
#include "sluice/channel.h"
#include "sluice/explore.h"
#include "sluice/inspect.h"
#include "sluice/kernels.h"
#include "support/outcome.h"
#include "support/resume.h"
#include "support/source.h"

namespace sluice::text {
namespace {

using In = Receiver<int64_t>;
using Out = Sender<int64_t>;

class CppBlockTest : public OnWorkers {
 protected:
  std::string with(const Kernels& kernels, const std::string& main,
                   const std::string& others = "") {
    return run(program(main, others).with_kernels(kernels));
  }
};
INSTANTIATE_TEST_SUITE_P(Workers, CppBlockTest, testing::Values(1, 2, 4));

void add_one(const In& in, const Out& out) {
  for (const int64_t value : in) out.send(value + 1);
  out.close();
}
Kernels relays() { return Kernels().add_block("relay", add_one, {.params = {"in", "out"}}); }

struct CountsExits {
  explicit CountsExits(std::atomic<int>& exits) : exits(exits) {}
  CountsExits(const CountsExits&) = delete;
  CountsExits& operator=(const CountsExits&) = delete;
  ~CountsExits() { ++exits; }
  std::atomic<int>& exits;
};

TEST(CppBlockSearchTest, WhoWaitsForWhatItClosesAsItUnwindsIsNotStuck) {
  Kernels kernels;
  kernels.add_block("closer", [](const In& in, const Out& out) {
    const std::unique_ptr<const Out, void (*)(const Out*)> closes(
        &out, [](const Out* it) { it->close(); });
    in.recv();
  });
  const Program waits = from_source(R"(func main() {
    out = make(channel<INT64>)
    go { scope cancel { go closer(make(channel<INT64>), out); sleep(60_000 ms) } }
    for range <-out {}
  })");
  EXPECT_FALSE(explore(waits.with_kernels(kernels), {}, {.schedules = 20}).failure);
}

TEST_P(CppBlockTest, IsAStageBetweenOtherBlocks) {
  EXPECT_EQ(
      with(
          relays(),
          result("sum") + set("sum", "0") + create("a") + create("b", 2) + go("source", {"a"}) +
              go("relay", {"a", "b"}) + drain("b", {"v"}, let("sum", "add", {"sum", "v"})),
          block("source", param("c", kInts) + call("count", {"c", "20000"}) + close("c")) + kCount),
      "sum = 200010000");
}

TEST_P(CppBlockTest, TenThousandRunAtOnce) {
  // ThreadSanitizer takes each fiber for a thread, and allows few of those.
#if SLUICE_TSAN
  const int count = 300;
#else
  const int count = 10'000;
#endif
  EXPECT_EQ(with(relays(),
                 result("v") + create("first") + set("last", "first") +
                     repeat(std::to_string(count),
                            create("next") + go("relay", {"last", "next"}) + set("last", "next")) +
                     send("first", {"0"}) + recv("last", {"v"})),
            "v = " + std::to_string(count));
}

TEST_P(CppBlockTest, TakesAndGivesEveryKindOfValue) {
  const Type floats(DType::kFloat32, {-1});
  const auto everything = [](BlockContext& self, Tensor x, const std::vector<int32_t>& list,
                             float scale, bool flag) {
    const auto [out, in] =
        self.channel<Tensor, std::string, Float16, double>(1, {Type(DType::kFloat32, {-1})});
    out.send(std::move(x), flag ? "yes" : "no", Float16(scale), 0.1);
    const int64_t held = in.length();
    auto [tensor, word, half, real] = in.recv().value();
    EXPECT_TRUE(out == in);
    EXPECT_EQ(real, 0.1);
    return std::tuple(tensor, word, std::vector<int64_t>{held, in.capacity(), list.at(1)},
                      float{half});
  };
  EXPECT_EQ(with(Kernels().add_block("f", everything, {.tensors = {floats, floats}}),
                 let("x", "fill", {"1.5", "2"}) +
                     op("constant", R"(out: "n" value { dtype: INT32 ints: 7 })") +
                     let("l", "sequence_construct", {"n", "n"}) +
                     call("f", {"x", "l", "0.25", "true"}, {"y", "s", "m", "h"}) +
                     print({"y", "s", "m", "h"})),
            "[1.5, 1.5] yes [1, 1, 7] 0.25");
}

TEST_P(CppBlockTest, AsksAndAnswersThroughReplyChannels) {
  Kernels kernels;
  kernels.add_block("server", [](const Receiver<int64_t, Out>& requests) {
    for (const auto& [n, reply] : requests) reply.send(n * n);
  });
  kernels.add_block("client", [](BlockContext& self, const Sender<int64_t, Out>& requests) {
    int64_t sum = 0;
    for (int64_t n = 0; n < 1000; ++n) {
      const auto [reply, answer] = self.channel<int64_t>();
      requests.send(n, reply);
      sum += answer.recv().value();
    }
    return sum;
  });
  EXPECT_EQ(
      with(kernels,
           op("channel_create", R"(out: "r" elements { dtype: INT64 } elements { )" + kInts + "}") +
               go("server", {"r"}) + call("client", {"r"}, {"sum"}) + print({"sum"})),
      "332833500");
}

TEST_P(CppBlockTest, SelectsAmongChannelsATimeoutAndADefault) {
  const auto selecting = [](BlockContext& self) {
    const auto [out, in] = self.channel<int64_t>(1);
    std::string log;
    const auto got = BlockCase::recv(
        in, [&](std::optional<int64_t> v) { log += v ? std::to_string(*v) : "end"; });
    const auto put = BlockCase::send(out, 5, [&](bool open) { log += open ? "sent" : "refused"; });
    const auto late = BlockCase::timeout(Seconds(0.001), [&] { log += "late"; });
    const auto step = [&](std::vector<BlockCase> cases) {
      const size_t taken = self.select(std::move(cases), {.prioritized = true});
      log += "@" + std::to_string(taken) + " ";
    };
    step({got, late});
    step({late, got, BlockCase::otherwise()});
    step({got, put});
    step({put, got});
    out.close();
    step({got, put});
    step({put, got});
    return log;
  };
  EXPECT_EQ(with(Kernels().add_block("f", selecting), call("f", {}, {"log"}) + print({"log"})),
            "late@1 @2 sent@1 5@1 end@0 refused@0 ");
}

TEST_P(CppBlockTest, CancellationUnwindsItsStackFromEveryOpPastOrdinaryHandlers) {
  std::atomic<int> exits = 0;
  const auto endless = [&](BlockContext& self, int64_t op, const Sender<>& started) {
    const CountsExits guard(exits);
    const auto [out, in] = self.channel<int64_t>();
    started.send();
    for (;;) {
      try {
        if (op == 0) in.recv();
        if (op == 1) out.send(1);
        if (op == 2) self.sleep(Seconds(1e6));
        if (op == 3) self.select({BlockCase::recv(in)});
        self.yield();
      } catch (const std::exception&) {
        ADD_FAILURE();
      }
    }
  };
  EXPECT_EQ(
      with(Kernels().add_block("endless", endless),
           op("channel_create", R"(out: "started")") +
               scope(repeat("5", go("endless", {"i", "started"}) + recv("started", {})), true) +
               print({"1"})),
      "1");
  EXPECT_EQ(exits, 5);
}

TEST_P(CppBlockTest, WhatItThrowsIsAFailureThatAScopeCanContain) {
  std::atomic<int> exits = 0;
  Kernels kernels;
  kernels.add_block("thrower", [] { throw std::runtime_error("no disk"); });
  kernels.add_block("odd", [] { throw 7; });
  kernels.add_block("waiter", [&](BlockContext& self, const Out& started) {
    const CountsExits guard(exits);
    started.send(1);
    self.sleep(Seconds(1e6));
  });
  EXPECT_EQ(
      with(kernels,
           create("c") + contain(go("then_throw", {"c"}) + call("waiter", {"c"})) + print({"why"}),
           block("then_throw", param("c", kInts) + recv("c", {}) + call("thrower"))),
      "no disk");
  EXPECT_EQ(exits, 1);
  EXPECT_TRUE(throws<RunError>([&] { with(kernels, call("odd")); },
                               {"cpp_block_test.cc:", "in block \"odd\"", "of type int"}));
}

// Each may go on in its handler on another thread, and other fibers throw there meanwhile.
TEST_P(CppBlockTest, MayWaitInsideAHandlerAndKeepsItsOwnException) {
  const auto rethrowing = [](BlockContext& self, int64_t number) {
    try {
      try {
        throw std::runtime_error(std::to_string(number));
      } catch (const std::exception&) {
        for (int i = 0; i < 5; ++i) self.sleep(Seconds(1e-5));
        throw;
      }
    } catch (const std::exception& error) {
      EXPECT_EQ(error.what(), std::to_string(number));
    }
  };
  EXPECT_EQ(with(Kernels().add_block("f", rethrowing), scope(repeat("50", go("f", {"i"})))), "");
}

TEST_P(CppBlockTest, IsInDeadlockReportsUnderItsParamsNames) {
  EXPECT_TRUE(throws<Deadlock>(
      [&] { with(relays(), create("a") + create("b") + go("relay", {"a", "b"}) + recv("b", {})); },
      {"block \"relay\", started at",
       "is waiting to receive from \"in\" (unbuffered, created as \"a\""}));
}

TEST_P(CppBlockTest, AHandleIsRefusedOutsideItsBlock) {
  Out kept;
  Kernels kernels;
  kernels.add_block("keeper", [&](const Out& out) { kept = out; });
  kernels.add_block("thief", [&] { kept.send(1); });
  EXPECT_TRUE(throws<RunError>(
      [&] { with(kernels, create("c", 1) + call("keeper", {"c"}) + call("thief")); },
      {"only the C++ block that was given"}));
  EXPECT_TRUE(throws<Error>([&] { kept.close(); }, {"only the C++ block that was given"}));
}

// After many short stretches, nothing says that the next will last.
TEST(CppBlockStretchTest, OneThatBlocksItsThreadByAnySurpriseHoldsUpNoOtherBlock) {
  std::latch released(1);
  Kernels kernels;
  kernels.add_block("surprise", [&](const Out& out) {
    for (int64_t i = 0; i < 20'000; ++i) out.send(i);
    out.close();
    released.wait();
  });
  kernels.add("release", [&] { released.count_down(); });
  Executor({.workers = 2})
      .run(program(create("c") + scope(go("surprise", {"c"}) + drain("c", {}, "") + sleep("1") +
                                       op("kernel", R"(type: "release")")))
               .with_kernels(kernels));
  EXPECT_TRUE(released.try_wait());
}

TEST(CppBlockExploreTest, ExploreFindsItsRacesAndItsLeaks) {
  Kernels kernels = relays();
  kernels.add_block("checks_then_sends", [](BlockContext& self, const Out& out) {
    if (out.length() < out.capacity()) out.send(1);
    self.sleep(Seconds(3600));
  });
  const auto explored = [&](const std::string& main) {
    return explore(program(main).with_kernels(kernels), {}, {.schedules = 100, .leaks = true});
  };
  EXPECT_FALSE(
      explored(create("c", 2) + scope(repeat("2", go("checks_then_sends", {"c"})))).failure);
  const Exploration race =
      explored(create("c", 1) + scope(repeat("2", go("checks_then_sends", {"c"}))));
  EXPECT_TRUE(throws<Deadlock>([&] { std::rethrow_exception(race.failure); },
                               {"waiting to send on \"param0\""}));
  EXPECT_THAT(race.events, testing::Contains(testing::HasSubstr("sends on \"param0\"")));
  const Exploration leak = explored(create("a") + go("relay", {"a", "a"}));
  EXPECT_TRUE(
      throws<Deadlock>([&] { std::rethrow_exception(leak.failure); }, {"leak", "\"relay\""}));
}

TEST(CppBlockSnapshotTest, OneThatCannotSaveItselfIsRefusedByName) {
  const Scratch folder;
  const Program relaying = program(create("a") + go("relay", {"a", "a"})).with_kernels(relays());
  EXPECT_TRUE(throws<InvalidInput>(
      [&] { Executor().run(relaying, {}, {.checkpoint = {.folder = folder.folder()}}); },
      {"block \"relay\" is a C++ function that is not restartable"}));
}

struct Walker {
  int64_t position = 1;
};

TEST(CppBlockSnapshotTest, ARestartableOneResumesFromEveryStepWithItsReferenceParams) {
  Kernels kernels;
  kernels.add_resource<Walker>(
      "walker", {.save = [](const Walker& walker) { return std::vector{Tensor(walker.position)}; },
                 .restore =
                     [](const std::vector<Tensor>& saved) {
                       return std::make_unique<Walker>(Walker{saved[0].item<int64_t>()});
                     }});
  kernels.add("new_walker", [] { return Walker(); });
  const auto walk = [](const Out& out, Walker& walker, int64_t& left, int64_t factor) {
    for (; left > 0; --left, walker.position *= factor) out.send(walker.position);
    out.close();
  };
  const auto collect = [](const In& in, std::vector<int64_t>& seen) {
    for (const int64_t value : in) seen.push_back(value);
    return seen;
  };
  kernels.add_block("walk", walk, {.restartable = true})
      .add_block("collect", collect, {.restartable = true});
  const Program walking =
      program(result("seen", "list { dtype: INT64 }") + create("c") + let("w", "new_walker", {}) +
              let("seen", "sequence_empty", {}) + go("walk", {"c", "w", "6", "3"}) +
              call("collect", {"c", "seen"}, {"seen"}))
          .with_kernels(kernels);
  EXPECT_EQ(to_string(Executor().run(walking)["seen"]), "[1, 3, 9, 27, 81, 243]");
  EXPECT_GT(expect_same_when_resumed_from_every_step(walking), 15);
}

TEST(CppBlockViewsTest, ShowAndGraphKnowItsSignature) {
  const Program relaying =
      program(create("a") + create("b") + go("relay", {"a", "b"})).with_kernels(relays());
  EXPECT_TRUE(says(to_pseudocode(relaying),
                   "func relay(in channel<INT64>, out channel<INT64>) {\n  <C++ at "));
  EXPECT_THAT(to_dot(relaying),
              testing::AllOf(testing::HasSubstr("c0 -> b1;"), testing::HasSubstr("b1 -> c1 ")));
}

TEST(CppBlockSignatureTest, WhatDoesNotFitIsRefused) {
  const auto adding = [](auto function, const BlockOptions& options) {
    return outcome_of<InvalidInput>([&] { Kernels().add_block("f", function, options); });
  };
  EXPECT_TRUE(says(adding([](const Sender<Tensor>&) {}, {}),
                   "`tensors` lists 0 types, but there is 1 Tensor"));
  EXPECT_TRUE(says(adding([](Walker&) {}, {}), "nor a type given to add_resource()"));
  EXPECT_TRUE(says(adding([](float) {}, {.params = {"a", "b"}}), "`params` lists 2 names"));
  EXPECT_TRUE(says(adding([] {}, {.stack_bytes = 1}), "stack_bytes must be from"));
  EXPECT_TRUE(throws<InvalidProgram>(
      [] {
        program(create("c", 0, "dtype: BOOL") + go("relay", {"c", "c"}))
            .with_kernels(relays())
            .check();
      },
      {"param \"in\" of block \"relay\" must be channel<INT64>"}));
}

}  // namespace
}  // namespace sluice::text
