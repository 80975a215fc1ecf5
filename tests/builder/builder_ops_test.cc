// Each op of the format, as the builder writes it.

#include <limits>

#include "sluice/channel.h"
#include "sluice/kernels.h"
#include "support/built.h"

namespace sluice::built {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

TEST(BuilderOps, OperatorsComputeWhatTheyLookLike) {
  Builder b;
  const Var x = b.param("x", 7);
  b.print("", {x + 2, 2 - x, x * x, x / 2, x % 4, -x});
  b.print("",
          {x == 7, x != 7, x < 7, x <= 7, x > 7, x >= 7, x > 0 && x < 5, x > 0 || false, !(x > 0)});
  EXPECT_THAT(outcome(b.build()),
              AllOf(HasSubstr("9 -5 49 3 3 -7"),
                    HasSubstr("true false false true false true false true false")));
}

TEST(BuilderOps, NumbersTakeTheDtypeOfTheirPlace) {
  Builder b;
  const Var wide = b.var(0.1, DType::kFloat64);
  b.result("exact", wide == b.constant(Tensor(0.1)));
  b.result("infinite", wide * std::numeric_limits<double>::infinity());
  b.result("whole", b.var(2.0) / 4);
  b.result("filled", b.var(3, {DType::kInt32, {2}}));
  EXPECT_EQ(outcome(b.build()), "exact = true; infinite = inf; whole = 0.5; filled = [3, 3]");
}

TEST(BuilderOps, ParamsHaveDefaultsAndResultsHaveGroups) {
  Builder b;
  const Var n = b.param("n", 5);
  const Var text = b.param("text", "hello");
  const Var row = b.param("row", {DType::kFloat32, {-1}}, Tensor({2}, {1.0, 2.0}));
  b.results("all", {{"n", n}, {"text", text}});
  b.results("rows", std::vector{row});
  const Program program = b.build();
  const Results results = Executor().run(program, {{"row", floats({1, 2, 3})}});
  EXPECT_EQ(results["all.n"].item<int64_t>(), 5);
  EXPECT_EQ(results["all.text"].item<std::string>(), "hello");
  EXPECT_EQ(results["rows.0"].tensor(), floats({1, 2, 3}));
  EXPECT_THAT(outcome(program), HasSubstr("rows.0 = [1, 2]"));
}

TEST(BuilderOps, AResultLeavesTheParamOfItsNameAlone) {
  EXPECT_EQ(outcome([](Builder& b) {
              const Var w = b.param("w", 1);
              b.result("w", w + 1);
              b.result("before", w);
            }),
            "w = 2; before = 1");
}

TEST(BuilderOps, AChannelMayBeAParam) {
  Builder b;
  b.result("got", b.recv(b.param("in", Type::channel({DType::kInt64}))));
  const Channel in({DType::kInt64}, 1);
  in.send({int64_t{4}});
  EXPECT_EQ(outcome(b.build(), {{"in", in}}), "got = 4");
}

TEST(BuilderOps, TheTryFormsReportAClosedChannel) {
  EXPECT_EQ(outcome([](Builder& b) {
              const Var c = b.channel({DType::kInt64, DType::kBool}, b.param("room", 1));
              b.result("sent", b.try_send(c, {3, true}));
              b.close(c);
              b.result("closed", b.try_close(c));
              b.result("late", b.try_send(c, {4, true}));
              b.results("got", b.recv_all(c));
              b.result("more", b.try_recv(c).ok);
            }),
            "sent = true; closed = false; late = false; got.0 = 3; got.1 = true; more = false");
}

TEST(BuilderOps, ASendMovesUnlessItCopies) {
  const auto write = [](bool is_copy) {
    return [is_copy](Builder& b) {
      const Var batch = b.constant(1).named("batch");
      b.send(b.channel({DType::kInt64}, 1), {batch}, {.is_copy = is_copy});
      b.result("kept", batch);
    };
  };
  EXPECT_EQ(outcome(write(true)), "kept = 1");
  const std::string place = line_below(-4);
  EXPECT_THAT(refusal(write(false)),
              AllOf(StartsWith(place), HasSubstr("\"batch\""), HasSubstr("moved")));
}

TEST(BuilderOps, SelectCopiesFibonacciNumbersUntilToldToQuit) {
  Builder b;
  const Var numbers = b.channel({DType::kInt64});
  const Var quit = b.channel({});
  b.go([&] {
    b.repeat(7, [&] { b.print("n", {b.recv(numbers)}); });
    b.send(quit);
  });
  Var x = b.var(0);
  Var y = b.var(1);
  const auto advance = [&] {
    const Var previous = x;
    x = y;
    y = previous + y;
  };
  b.loop([&] {
    b.select({Case::send(numbers, {x}, advance, {.is_copy = true}).when(x >= 0),
              Case::recv(quit, [&] { b.break_loop(); })});
  });
  EXPECT_EQ(outcome(b.build()), "n 0; n 1; n 1; n 2; n 3; n 5; n 8");
}

TEST(BuilderOps, SelectHasGuardsPriorityTimeoutsDefaultsAndOk) {
  Builder b;
  const Var full = b.channel({DType::kInt64}, 50);
  const Var closed = b.channel({DType::kInt64});
  b.close(closed);
  b.repeat(50, [&](Var i) { b.send(full, {i}); });
  const auto say = [&](const char* label) { return [&b, label] { b.print(label); }; };
  b.select(
      {Case::recv(full, say("guarded")).when(false).when(true), Case::otherwise(say("default"))});
  b.select({Case::recv(b.channel({}), say("never")), Case::timeout(0.5, say("timeout"))});
  b.select({Case::try_recv(closed, [&](Var ok, Var value) { b.print("recv", {ok, value}); })});
  b.select({Case::try_send(closed, {1}, [&](Var ok) { b.print("send", {ok}); })});
  b.repeat(50, [&] {
    b.select({Case::recv(full), Case::try_recv(closed, [&](Var) { b.print("second"); })},
             {.prioritized = true});
  });
  EXPECT_EQ(outcome(b.build()), "default; timeout; recv false 0; send false");
}

TEST(BuilderOps, LoopsBranchAndJump) {
  Builder b;
  Var i = b.var(0);
  b.while_loop([&] { return i < 4; },
               [&] {
                 i += 1;
                 b.if_else(i == 2, [&] { b.continue_loop(); }, [&] { b.print("i", {i}); });
               });
  Var again = b.var(true);
  b.while_loop([&] { return again; }, [&] { again.assign(false); });
  const Var c = b.channel({DType::kInt64}, 1);
  b.send(c, {9});
  b.close(c);
  b.for_each_indexed(c, [&](Var turn, Var value) { b.print("item", {turn, value}); });
  b.result("where", 1);
  b.if_else(i == 4, [&] { b.return_now(); });
  b.result("where", 2);
  const Program program = b.build();
  EXPECT_EQ(outcome(program), "i 1; i 3; i 4; item 0 9; where = 1");
  EXPECT_THAT(program.serialize(), testing::ContainsRegex("while_loop \\{\\s*cond:"));
}

TEST(BuilderOps, AScopeWaitsOrCancels) {
  Builder b;
  b.scope([&] {
    b.go([&] {
      b.sleep(2);
      b.print("inside");
    });
  });
  b.scope([&] { b.go([&] { b.recv(b.channel({})); }); }, {.cancel = true});
  b.print("after");
  EXPECT_EQ(outcome(b.build()), "inside; after");
}

TEST(BuilderOps, AFailureNamesTheLineAndTheGoBody) {
  Builder b;
  b.scope([&] { b.go("loader", [&] { b.fail("no data"); }); });
  const std::string place = line_below(-1);
  EXPECT_THAT([&] { outcome(b.build()); },
              testing::ThrowsMessage<RunError>(
                  AllOf(StartsWith(place), HasSubstr("loader"), HasSubstr("no data"))));
}

TEST(BuilderOps, AKernelMayFailWithoutFailingTheRun) {
  EXPECT_EQ(
      outcome([](Builder& b) { b.result("ok", b.try_apply("div", {1, b.param("d", 0)}).ok); }),
      "ok = false");
}

TEST(BuilderOps, BlocksAreCalledStartedAndEntered) {
  Builder b;
  b.block("scale", [&] {
    const Var x = b.param("x", DType::kInt64);
    b.result("y", x * b.param("by", 10));
  });
  b.block("count_down", [&] {
    const Var n = b.param("n", DType::kInt64);
    b.print("n", {n});
    b.if_else(n > 1, [&] { b.start("count_down", {n - 1}); });
  });
  b.scope([&] { b.start("count_down", {2}); });
  b.result("by_default", b.call("scale", {2})[0]);
  b.result("by_name", b.call_named("scale", {{"by", b.constant(3)}, {"x", b.constant(4)}})[0]);
  const Program program = b.build();
  EXPECT_EQ(outcome(program), "n 2; n 1; by_default = 20; by_name = 12");
  EXPECT_EQ(outcome(program, {{"x", int64_t{5}}}, "scale"), "y = 50");
}

TEST(BuilderOps, ALoadedProgramIsCalledWithItsOwnBlocksAndDefaults) {
  Builder inner;
  inner.block("twice", [&] { inner.result("y", inner.param("x", DType::kInt64) * 2); });
  const Var x = inner.param("x", DType::kInt64);
  inner.if_else(
      x > 0, [&] { inner.result("y", inner.call("twice", {x})[0] + inner.param("bias", 1)); },
      [&] { inner.result("y", 0); });
  const Program loaded = Program::parse(inner.build().serialize());
  EXPECT_EQ(outcome([&](Builder& b) {
              b.block("twice", [&] { b.fail("the wrong block"); });
              b.include("model", loaded);
              b.result("y", b.call("model", {20})[0]);
            }),
            "y = 41");
}

TEST(BuilderOps, TheProgramCarriesTheUsersKernelsAndMovesResourcesIntoGo) {
  struct Counter {
    int64_t count = 0;
  };
  Kernels kernels;
  kernels.add_resource<Counter>("counter");
  kernels.add("make_counter", [] { return Counter(); });
  kernels.add("tick", [](Counter& counter) { return ++counter.count; });
  Builder b(kernels);
  const Var counter = b.apply("make_counter");
  b.apply("tick", {counter});
  b.scope([&] { b.go([&] { b.print("ticks", {b.apply("tick", {counter})}); }); });
  const Program program = b.build();
  EXPECT_EQ(outcome(program), "ticks 2");
  EXPECT_EQ(outcome([&](Builder& outer) {
              outer.include("inner", program);
              outer.call("inner");
            }),
            "ticks 2");
  b.apply("tick", {counter});
  EXPECT_THAT([&] { b.build(); }, testing::ThrowsMessage<InvalidProgram>(HasSubstr("moved")));
}

TEST(BuilderOps, RandomKeysDifferPerOpAndPerTurnOfEveryLoop) {
  Builder b;
  const Var turns = b.var(0);
  b.while_loop([&] { return turns < 2; },
               [&] {
                 turns.assign(turns + 1);
                 b.repeat(1,
                          [&] { b.scope([&] { b.go([&] { b.print("a", b.random_keys()); }); }); });
                 b.print("b", b.random_keys());
               });
  EXPECT_EQ(outcome(b.build()), "a 0 0 0; b 1 0; a 0 1 0; b 1 1");
}

TEST(BuilderOps, AskingForResultTypesLeavesNoTrace) {
  Builder b;
  const std::string before = b.build().serialize();
  const auto function = [&](Var x) { return std::tuple{x * b.param("gain", 2.0), x > 0}; };
  const std::vector<Type> expected{{DType::kFloat32, {-1}}, {DType::kBool, {-1}}};
  EXPECT_EQ(b.result_types(function, {expected[0]}), expected);
  EXPECT_EQ(b.build().serialize(), before);
}

TEST(BuilderOps, OriginsAreRelativeAndHelpersReportTheirCaller) {
  Builder b;
  const Var x = b.param("x", 1);
  {
    const OriginScope helper(b, {"user.cc", 12}, {"helper.cc", 1});
    b.print("helper", {}, {"helper.cc", 2});
    b.result("callback", x + 1);
  }
  EXPECT_THAT(b.build().serialize(),
              AllOf(HasSubstr("\"user.cc:12\""), testing::Not(HasSubstr("helper.cc")),
                    HasSubstr("\"tests/builder/builder_ops_test.cc:")));
}

TEST(BuilderOps, ATypeErrorIsThrownAtItsOwnLine) {
  Builder b;
  const Var count = b.param("count", 1);
  const Var rate = b.param("rate", 0.5);
  const std::string line = line_below(1);
  const auto add = [&] { return count + rate; };
  EXPECT_THAT(add, testing::ThrowsMessage<InvalidProgram>(AllOf(
                       StartsWith(line), HasSubstr("\"count\" is INT64"), HasSubstr("\"rate\""))));
}

TEST(BuilderOps, MisuseIsRefusedWithTheCallersFileAndACause) {
  const auto ints = [](Builder& b) { return b.channel({DType::kInt64}); };
  const std::vector<std::pair<std::string, std::function<void(Builder&)>>> cases{
      {"did you mean \"add\"", [](Builder& b) { b.apply("adds", {1, 2}); }},
      {"not a channel", [](Builder& b) { b.recv(b.constant(1)); }},
      {"has 1 value, not 2", [&](Builder& b) { b.send(ints(b), {1, 2}); }},
      {"has a fraction", [&](Builder& b) { b.send(ints(b), {1.5}); }},
      {"takes 2 Vars", [&](Builder& b) { b.for_each(ints(b), [](Var, Var) {}); }},
      {"capacity must be from 0", [](Builder& b) { b.channel({}, -1); }},
      {"must be BOOL", [](Builder& b) { b.if_else(b.constant(1), {}); }},
      {"only one default", [](Builder& b) { b.select({Case::otherwise(), Case::otherwise()}); }},
      {"no loop here", [](Builder& b) { b.loop([&] { b.go([&] { b.break_loop(); }); }); }},
      {"has no results", [](Builder& b) { b.go([&] { b.result("x", 1); }); }},
      {"cannot be a name", [](Builder& b) { b.param("1st", 1); }},
      {"a param \"n\" already", [](Builder& b) { b.param("n", 1), b.param("n", 1); }},
      {"no block \"f\"", [](Builder& b) { b.call("f"); }},
      {"cycle", [](Builder& b) { b.block("f", [&] { b.call("f"); }); }},
      {"has no default",
       [](Builder& b) { b.block("f", [&] { b.param("x", DType::kBool); }), b.call("f"); }},
      {"names nothing", [](Builder& b) { b.print("", {Var()}); }},
      {"another Builder", [](Builder& b) { b.print("", {Builder().constant(1)}); }},
      {"inside a body", [](Builder& b) { b.go([&] { b.build(); }); }},
      {"at most 16 deep",
       [](Builder& b) {
         const std::function<void()> nest = [&] { b.scope(nest); };
         nest();
       }},
  };
  for (const auto& [cause, write] : cases) {
    EXPECT_THAT(refusal(write), AllOf(StartsWith(__FILE__), HasSubstr(cause)));
  }
}

TEST(BuilderOps, AVarThatOutlivesItsBuilderIsRefused) {
  const Var orphan = Builder().constant(1);
  EXPECT_THROW(orphan + 1, InvalidProgram);
  EXPECT_THROW(orphan.builder(), InvalidProgram);
}

}  // namespace
}  // namespace sluice::built
