// What assignments and captures mean.

#include "support/built.h"

namespace sluice::built {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

TEST(BuilderAssignment, TakesEffectWhenTheProgramGetsThere) {
  Builder b;
  Var x = b.constant(0);
  std::vector<Var> sums{b.var(0), b.var(0)};
  b.repeat(4, [&](Var i) {
    x = x + 1;
    b.if_else(i % 2 == 0, [&] { sums[0] += i; }, [&] { sums[1] += i; });
  });
  b.if_else(x > 100, [&] { x = 0; });
  b.result("x", x);
  b.results("sums", sums);
  EXPECT_EQ(outcome(b.build()), "x = 4; sums.0 = 2; sums.1 = 4");
}

TEST(BuilderAssignment, LeavesCopiesAlone) {
  Builder b;
  Var x = b.var(1);
  const Var copy = x;
  x *= 10;
  b.repeat(2, [&] {
    const Var before = x;
    x += 1;
    b.print("", {before, x});
  });
  b.result("copy", copy);
  EXPECT_THAT(outcome(b.build()),
              AllOf(HasSubstr("10 11"), HasSubstr("11 12"), HasSubstr("copy = 1")));
}

TEST(BuilderAssignment, MayChangeTheArgumentOfABodyInABranch) {
  Builder b;
  b.repeat(2, [&](Var i) {
    b.if_else(i == 0, [&] { i = i + 10; });
    b.print("i", {i});
  });
  EXPECT_EQ(outcome(b.build()), "i 10; i 1");
}

TEST(BuilderAssignment, AnEmptyVarTakesItsValueFromTheBranchThatRuns) {
  Builder b;
  const Var first = b.param("first", true);
  const Var one = b.constant(floats({1}));
  const Var two = b.constant(floats({2, 2}));
  Var chosen;
  b.if_else(first, [&] { chosen = one; }, [&] { chosen = two; });
  b.result("chosen", chosen);
  b.result("one", one);
  EXPECT_EQ(outcome(b.build()), "chosen = [1]; one = [1]");
  EXPECT_EQ(outcome(b.build(), {{"first", false}}), "chosen = [2, 2]; one = [1]");
  Var maybe;
  b.if_else(first, [&] { maybe = one; });
  b.result("maybe", maybe);
  EXPECT_THROW(b.build(), InvalidProgram);
}

TEST(BuilderAssignment, AssignIsSeenThroughEveryCopy) {
  Builder b;
  const Var weight = b.var(1);
  const std::vector<Var> parameters{weight};
  b.repeat(3, [&] { parameters[0].assign(weight * 2); });
  b.result("weight", weight);
  EXPECT_EQ(outcome(b.build()), "weight = 8");
  EXPECT_THAT([&] { (weight + 1).assign(0); },
              testing::ThrowsMessage<InvalidProgram>(HasSubstr("b.var(...)")));
}

TEST(BuilderAssignment, IsRefusedInALoopIfAnotherVarWouldChange) {
  const std::string line = line_below(4);
  const auto shared = [](Builder& b) {
    const Var x = b.var(1);
    Var y = x;
    b.repeat(2, [&] { y = y + 1; });
  };
  EXPECT_THAT(refusal(shared), AllOf(StartsWith(line), HasSubstr("another Var")));
  const auto swapped = [](Builder& b) {
    Var x = b.var(1);
    Var y = b.var(2);
    b.repeat(2, [&] { std::swap(x, y); });
  };
  EXPECT_THAT(refusal(swapped), HasSubstr("another Var"));
}

TEST(BuilderAssignment, ReplacingAWholeVectorInALoopIsRefusedButGrowingItIsNot) {
  const auto replace = [](Builder& b) {
    std::vector<Var> state{b.var(1)};
    b.repeat(2, [&] { state = std::vector{state[0] + 1}; });
  };
  EXPECT_THAT(refusal(replace), HasSubstr("one by one"));
  EXPECT_EQ(outcome([](Builder& b) {
              std::vector<Var> state{b.var(1)};
              b.repeat(2, [&] {
                for (int i = 0; i < 9; ++i) state.push_back(state[0] + 1);
                state[0] = state[9];
              });
              b.result("x", state[0]);
            }),
            "x = 3");
}

TEST(BuilderSizes, OpenOnesMayGrowThroughLoopsCapturesAndResults) {
  Builder b;
  const Var one = b.constant(floats({1}));
  const Var grown = b.var(one, {DType::kFloat32, {-1}});
  b.repeat(2, [&] {
    b.scope([&] { b.go([&] { b.print("seen", {grown}); }); });
    grown.assign(apply("concat", {grown, one}));
  });
  b.result("grown", grown);
  EXPECT_EQ(outcome(b.build()), "seen [1]; seen [1, 1]; grown = [1, 1, 1]");
}

TEST(BuilderSizes, FixedOnesAreKeptWhenBuildingOrElseWhenRunning) {
  const auto grow = [](Builder& b) {
    Var x = b.constant(floats({1}));
    b.repeat(2, [&] { x = apply("concat", {x, x}); });
  };
  EXPECT_THAT(refusal(grow), HasSubstr("cannot become FLOAT32[2]"));
  Builder b;
  const Var pair = b.var(0, {DType::kFloat32, {2}});
  const std::string line = line_below(1);
  pair.assign(b.param("fed", {DType::kFloat32, {-1}}));
  b.result("pair", pair);
  EXPECT_EQ(outcome(b.build(), {{"fed", floats({1, 2})}}), "pair = [1, 2]");
  EXPECT_THAT([&] { outcome(b.build(), {{"fed", floats({1})}}); },
              testing::ThrowsMessage<RunError>(HasSubstr(line)));
}

TEST(BuilderCaptures, ReachThroughNestingAndAreCopies) {
  Builder b;
  const Var x = b.var(1);
  const Var out = b.channel({DType::kInt64});
  b.go([&] {
    const Var local = b.constant(10);
    b.go([&] { b.send(out, {x + local + b.param("late", 100)}); });
  });
  x.assign(2);
  b.result("sum", b.recv(out));
  EXPECT_EQ(outcome(b.build()), "sum = 111");
}

TEST(BuilderCaptures, AWriteThatIsReadOutsideAfterwardsIsRefusedWithBothLines) {
  const std::string write_line = line_below(4);
  const std::string read_line = line_below(4);
  const auto train = [](Builder& b) {
    const Var w = b.var(1).named("w");
    b.go([&] { b.go([&] { b.repeat(3, [&] { w.assign(w + 1); }); }); });
    b.result("w", w);
  };
  EXPECT_THAT(refusal(train), AllOf(StartsWith(write_line), HasSubstr("\"w\" would be lost"),
                                    HasSubstr(read_line)));
}

TEST(BuilderCaptures, LostWritesAreFollowedAlongEveryPath) {
  using Step = std::function<void()>;
  struct Path {
    bool is_lost;
    std::function<void(Builder&, const Var&, const Step& write_in_go, const Step& read)> write;
  };
  const std::vector<Path> paths{
      {false, [](Builder&, const Var&, const auto& go, const auto& read) { read(), go(); }},
      {false,
       [](Builder&, const Var& x, const auto& go, const auto& read) { go(), x.assign(0), read(); }},
      {false, [](Builder& b, const Var& x, const auto& go,
                 const auto& read) { b.if_else(x > 0, go, read); }},
      {false, [](Builder& b, const Var&, const auto& go,
                 const auto& read) { b.loop([&] { read(), go(), b.break_loop(); }); }},
      {false, [](Builder& b, const Var& x, const auto& go,
                 const auto&) { b.repeat(2, [&] { x.assign(0), go(); }); }},
      {true, [](Builder& b, const Var&, const auto& go, const auto&) { b.repeat(2, go); }},
      {true, [](Builder& b, const Var&, const auto& go, const auto& read) { go(), b.go(read); }},
      {true, [](Builder& b, const Var&, const auto& go,
                const auto& read) { b.go([&] { go(), read(); }); }},
      {true, [](Builder& b, const Var&, const auto& go,
                const auto& read) { b.loop([&] { go(), b.break_loop(); }), read(); }},
      {true, [](Builder& b, const Var& x, const auto& go,
                const auto& read) { go(), b.repeat(2, [&] { x.assign(0); }), read(); }},
  };
  for (size_t i = 0; i < paths.size(); ++i) {
    const std::string message = refusal([&](Builder& b) {
      const Var x = b.var(1);
      paths[i].write(b, x, [&] { b.go([&] { x.assign(x + 1); }); }, [&] { b.print("", {x}); });
    });
    EXPECT_THAT(message, HasSubstr(paths[i].is_lost ? "would be lost" : "nothing was refused"))
        << i;
  }
}

TEST(BuilderCaptures, APrivateWriteIsAllowed) {
  Builder b;
  const Var x = b.var(1);
  const auto body = [&] {
    b.keep_private({x});
    x.assign(x + 1);
    b.print("inside", {x});
  };
  b.scope([&] { b.go([&] { b.go(body); }); });
  b.result("outside", x);
  EXPECT_EQ(outcome(b.build()), "inside 2; outside = 1");
}

TEST(BuilderCaptures, VariablesStayInTheirBlocks) {
  const auto out_of_go = [](Builder& b) {
    Var leaked;
    b.go([&] { leaked = b.constant(1); });
    b.print("", {leaked});
  };
  EXPECT_THAT(refusal(out_of_go), HasSubstr("over a channel"));
  const auto into_block = [](Builder& b) {
    const Var x = b.constant(1);
    b.block("f", [&] { b.print("", {x}); });
  };
  EXPECT_THAT(refusal(into_block), HasSubstr("belongs to the block \"main\""));
}

}  // namespace
}  // namespace sluice::built
