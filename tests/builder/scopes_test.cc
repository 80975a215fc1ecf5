// The builder's contained failures, deadlines and supervisors, its selects over lists, and C++
// blocks.
#include <thread>

#include "sluice/kernels.h"
#include "sluice/ops.h"
#include "support/built.h"
#include "support/outcome.h"
#include "support/resume.h"

namespace sluice::built {
namespace {

// What it prints, in virtual time.
std::string simulated(const std::function<void(Builder&)>& write) {
  Builder b;
  write(b);
  std::string text;
  try {
    Executor({.log_level = LogLevel::kOff})
        .run(b.build(), {},
             {.on_print = [&](std::string_view line) { text += std::string(line) + "; "; },
              .replay = "s0"});
  } catch (const RunError& error) {
    text += error.what();
  }
  return text;
}

Var whole_seconds(Builder& b) { return apply("floor", {b.apply("now") / 1000}); }

TEST(TryScopeTest, GivesTheBodysValuesOrZerosAndTheCause) {
  EXPECT_EQ(outcome([](Builder& b) {
              const Var progress = b.var(0);
              b.repeat(2, [&](Var n) {
                const ScopeOutcome tried = b.try_scope([&] {
                  progress.assign(progress + 1);
                  b.if_else(n == 0, [&] { b.fail("cannot divide by", {n}); });
                  progress.assign(progress + 10);
                  return std::pair(6 / n, b.constant(floats({1, 2})));
                });
                b.print("", {tried.ok, tried.error, tried.values[0], tried.values[1], progress});
              });
            }),
            "false cannot divide by 0 0 [0, 0] 1; true  6 [1, 2] 12");
}

TEST(TryScopeTest, TheValuesAreZerosIfABlockFailsAfterTheBodyHasGivenThem) {
  EXPECT_EQ(outcome([](Builder& b) {
              const ScopeOutcome tried = b.try_scope([&] {
                b.go([&] {
                  b.sleep(1);
                  b.fail("late");
                });
                return b.constant(5);
              });
              b.print("", {tried.error, tried.values[0]});
            }),
            "late 0");
}

TEST(TryScopeTest, GradientsWorkInsideButDoNotPassIt) {
  const auto squared = [](Builder& b, bool inside) {
    const Var x = b.var(3.0);
    const ScopeOutcome tried =
        b.try_scope([&] { return inside ? gradients(x * x, {x})[0] : x * x; });
    b.result("dx", inside ? tried.values[0] : gradients(tried.values[0], {x})[0]);
  };
  EXPECT_EQ(outcome([&](Builder& b) { squared(b, true); }), "dx = 6");
  EXPECT_TRUE(says(refusal([&](Builder& b) { squared(b, false); }), "gradient cannot pass"));
}

TEST(DeadlineTest, EndsAScopeThatLastsAndCostsOneThatDoesNotNoTime) {
  EXPECT_EQ(simulated([](Builder& b) {
              for (const int ms : {1000, 9000}) {
                const ScopeOutcome tried =
                    b.try_scope([&] { b.go([&] { b.sleep(ms); }); }, {.deadline_ms = 3000});
                b.print("", {whole_seconds(b), tried.ok, tried.error});
              }
            }),
            "1 true ; 4 false timed out after 3000 ms; ");
  EXPECT_TRUE(
      says(simulated([](Builder& b) { b.scope([&] { b.sleep(9000); }, {.deadline_ms = 2500}); }),
           line_below(0) + " error: in block \"deadline\": timed out after 2500 ms"));
}

TEST(DeadlineTest, IsMissedEvenIfAKernelKeepsTheOnlyWorkerUntilTheScopeEnds) {
  Kernels kernels;
  kernels.add("slow", [] {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    return int64_t{0};
  });
  Builder b(kernels);
  b.result("ok", b.try_scope([&] { b.apply("slow"); }, {.deadline_ms = 1}).ok);
  EXPECT_FALSE(
      Executor({.workers = 1, .log_level = LogLevel::kOff}).run(b.build())["ok"].item<bool>());
}

TEST(SupervisorTest, RestartsAfterGrowingPausesUntilTheBodyEndsWell) {
  EXPECT_EQ(simulated([](Builder& b) {
              b.supervise(
                  [&](Var restarts) {
                    b.print("", {restarts, whole_seconds(b)});
                    b.go([&] { b.if_else(restarts < 4, [&] { b.fail("again"); }); });
                  },
                  {.pause_ms = 1000, .growth = 3, .max_pause_ms = 10'000});
              b.print("done");
            }),
            "0 0; 1 1; 2 4; 3 13; 4 23; done; ");
}

TEST(SupervisorTest, GivesUpAtItsLimitWithTheLastCause) {
  const std::string text = simulated([](Builder& b) {
    b.supervise([&](Var restarts) { b.fail("try", {restarts}); }, {.restarts = 2});
  });
  EXPECT_TRUE(says(text, "gave up after 2 restarts: try 2"));
}

TEST(SupervisorTest, ABodyThatHasLastedStartsTheCountAfresh) {
  EXPECT_EQ(simulated([](Builder& b) {
              const Var runs = b.var(0);
              b.supervise(
                  [&] {
                    runs.assign(runs + 1);
                    b.sleep(2000);
                    b.if_else(runs < 6, [&] { b.fail("again"); });
                  },
                  {.restarts = 1, .reset_after_ms = 1000});
              b.print("", {runs});
            }),
            "6; ");
}

TEST(SupervisorTest, AJumpThatWouldMeetItsLoopIsRefused) {
  EXPECT_TRUE(
      says(refusal([](Builder& b) { b.loop([&] { b.supervise([&] { b.break_loop(); }); }); }),
           "a supervised body cannot jump"));
}

TEST(SupervisorTest, ResumesFromEveryStep) {
  Builder b;
  const Var done = b.var(0);
  b.supervise(
      [&](Var restarts) {
        const Var work = b.channel({DType::kInt64});
        b.go([&] {
          b.send(work, {restarts}, {.is_copy = true});
          b.recv(work);
          b.send(work, {10 / (restarts / 2)});
        });
        done.assign(done + b.recv(work));
        b.send(work, {0});
        done.assign(done + b.recv(work));
      },
      {.pause_ms = 0.1});
  b.result("done", done);
  EXPECT_EQ(outcome(b.build()), "done = 13");
  EXPECT_GT(expect_same_when_resumed_from_every_step(b.build()), 25);
}

TEST(BuilderListSelectTest, SendsAndReceivesOverAListAndComparesChannels) {
  EXPECT_EQ(
      outcome([](Builder& b) {
        const Var full = b.channel({DType::kInt64}), roomy = b.channel({DType::kInt64}, 2);
        const Var all = apply("sequence_construct", {full, roomy});
        b.select({Case::send_any(all, {7}, [&](Var at) { b.print("sent", {at}); })});
        b.print("",
                {b.channel_length(roomy), b.channel_capacity(roomy), full == roomy, full != roomy});
        b.select({Case::recv_any(all, [&](Var at, Var value) { b.print("got", {at, value}); })});
        b.close(full);
        const auto closed = [&](Var at, Var open) { b.print("", {at, open}); };
        b.select({Case::try_recv_any(all, closed)});
        b.select({Case::try_send_any(all, {1}, closed)}, {.prioritized = true});
        b.print("tick", {b.recv(b.ticker(1)) > 0});
      }),
      "sent 1; 1 2 false true; got 1 7; 0 false; 0 false; tick true");
  EXPECT_TRUE(says(refusal([](Builder& b) { b.select({Case::recv_any(b.channel({}), {})}); }),
                   "not a list of channels"));
}

TEST(BuilderCppBlockTest, IsStartedCalledAndIncludedByName) {
  Kernels kernels;
  kernels.add_block("give", [](const Sender<float>& out, float x) { out.send(x); });
  kernels.add_block("take", [](const Receiver<float>& in) { return 2 * in.recv().value(); },
                    {.params = {"in"}});
  Builder inner(kernels);
  const Var line = inner.channel({DType::kFloat32});
  inner.start("give", {line, 4});
  inner.go("take", [] {});
  inner.result("x", inner.call_named("take", {{"in", line}})[0]);
  Builder outer;
  outer.include("inner", inner.build());
  outer.result("x", outer.call("inner")[0]);
  EXPECT_EQ(outcome(outer.build()), "x = 8");
}

}  // namespace
}  // namespace sluice::built
