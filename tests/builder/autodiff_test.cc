#include "sluice/ops.h"
#include "support/built.h"

namespace sluice::built {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

// The gradient of what `loss` returns, at w = 3.
std::string slope(const std::function<Var(Builder&, const Var&)>& loss) {
  return outcome([&](Builder& b) {
    const Var w = b.var(3.0);
    b.result("dw", gradients(loss(b, w), {w})[0]);
  });
}

TEST(Autodiff, AddsUpEveryUseAndGivesZerosForNone) {
  Builder b;
  const Var x = b.param("x", {DType::kFloat32, {-1}}, floats({1, 2}));
  const Var unused = b.param("unused", {DType::kFloat32, {-1}}, floats({5, 5, 5}));
  const Var square = x * x;
  b.results("d", gradients(reduce_sum(square * 3 + x), {x, square, unused}));
  EXPECT_EQ(outcome(b.build()), "d.0 = [7, 13]; d.1 = [3, 3]; d.2 = [0, 0, 0]");
}

TEST(Autodiff, StartsFromGivenGradientsOfSeveralOutputs) {
  Builder b;
  const Var x = b.constant(floats({1, 2}));
  b.result("dx", gradients({x * x, x * 10}, {b.constant(floats({1, 0})), x}, {x})[0]);
  EXPECT_EQ(outcome(b.build()), "dx = [12, 20]");
}

TEST(Autodiff, StopsWhereToldAndAtIntegers) {
  EXPECT_EQ(slope([](Builder&, const Var& w) { return w * stop_gradient(w); }), "dw = 3");
  EXPECT_EQ(slope([](Builder&, const Var& w) { return w * cast<float>(cast<int64_t>(w)); }),
            "dw = 3");
}

TEST(Autodiff, TakesSecondDerivatives) {
  EXPECT_EQ(slope([](Builder&, const Var& w) { return gradients(w * w * w, {w})[0]; }), "dw = 18");
}

TEST(Autodiff, UsesValuesAsTheyWereInTheForwardPass) {
  EXPECT_EQ(slope([](Builder& b, const Var& w) {
              const Var h = b.var(w * w);
              b.scope([&] { h.assign(h * h); });
              const Var x = b.var(2.0);
              const Var moved = b.constant(5.0);
              const Var loss = h * x * moved;
              b.repeat(2, [&] { x.assign(x + 100); });
              b.send(b.channel({DType::kFloat32}, 1), {moved});
              w.assign(0);
              return loss;
            }),
            "dw = 1080");
}

TEST(Autodiff, AForwardPassMayStandOutsideTheLoopOrGoBodyOfItsBackwardPass) {
  Builder b;
  const Var w = b.var(3.0);
  const Var x = b.var(2.0);
  const Var h = w * x;
  b.repeat(2, [&] {
    b.scope([&] { b.go([&] { b.print("dw", {gradients(h * h, {w})[0]}); }); });
    x.assign(x + 1);
  });
  EXPECT_EQ(outcome(b.build()), "dw 24; dw 24");
}

TEST(Autodiff, EachStepOfATrainingLoopSeesItsOwnWeights) {
  Builder b;
  const Var w = b.var(8.0);
  const auto step = [&] { w.assign(w - 0.25 * gradients(w * w, {w})[0]); };
  b.repeat(2, step);
  step();
  b.result("w", w);
  EXPECT_EQ(outcome(b.build()), "w = 1");
}

TEST(Autodiff, EmitsOnlyWhatIsNeededAndKeepsNoCopies) {
  Builder b;
  const Var w = b.param("w", 3.0);
  const Var frozen = b.param("frozen", 2.0);
  b.repeat(2, [&] { w.assign(w - gradients(w * sin(frozen), {w})[0]); });
  b.result("trained", w);
  EXPECT_THAT(b.build().serialize(), AllOf(Not(HasSubstr("\"cos\"")), Not(HasSubstr("saved_"))));
}

void define_power_blocks(Builder& b) {
  b.block("times", [&] {
    const Var x = b.param("x", DType::kFloat32);
    x.assign(x * b.param("by", 2.0));
    b.result("y", x);
  });
  b.block("twice_squared", [&] {
    const Var x = b.param("x", DType::kFloat32);
    b.result("y", b.call("times", {b.call("times", {x, x})[0]})[0]);
  });
}

TEST(Autodiff, FlowsThroughNestedAndRepeatedCalls) {
  EXPECT_EQ(slope([](Builder& b, const Var& w) {
              define_power_blocks(b);
              return b.call("twice_squared", {w})[0] + b.call("times", {w, 100})[0];
            }),
            "dw = 112");
}

TEST(Autodiff, FlowsThroughALoadedProgram) {
  Builder inner;
  define_power_blocks(inner);
  const Program loaded = Program::parse(inner.build().serialize());
  EXPECT_EQ(slope([&](Builder& b, const Var& w) {
              b.include("model", loaded);
              return b.call("model.twice_squared", {w})[0];
            }),
            "dw = 12");
}

TEST(Autodiff, LoopsAndChannelsBesideThePathDoNotMatter) {
  EXPECT_EQ(slope([](Builder& b, const Var& w) {
              const Var data = b.channel({DType::kFloat32}, 1);
              Var scale = b.var(1.0);
              b.repeat(2, [&] { scale *= 2, b.send(data, {5}), scale += b.recv(data) * 0; });
              b.send(b.channel({DType::kFloat32}, 1), {w * w});
              b.send(data, {5});
              return w * scale * b.recv(data);
            }),
            "dw = 20");
}

TEST(Autodiff, NamesTheLineOfWhatItCannotPass) {
  using Forward = std::function<Var(Builder&, const Var&)>;
  const auto expect_refused = [](const std::string& what, const std::string& line,
                                 const Forward& forward) {
    EXPECT_THAT(
        refusal([&](Builder& b) {
          const Var w = b.var(3.0);
          gradients(forward(b, w), {w});
        }),
        AllOf(StartsWith(__FILE__), HasSubstr("cannot pass " + what), HasSubstr(line + " note")));
  };
  expect_refused("a loop or branch that assigns the input", line_below(3),
                 [](Builder& b, const Var& w) {
                   Var y = b.var(1.0);
                   b.repeat(2, [&] { y *= w, w.assign(y); });
                   return y;
                 });
  expect_refused("a channel", line_below(5), [](Builder& b, const Var& w) {
    const Var queue = b.channel({DType::kFloat32}, 1);
    Var y = b.var(1.0);
    b.repeat(2, [&] {
      b.send(queue, {y * w});
      y = b.recv(queue);
    });
    return y;
  });
  expect_refused("a select", line_below(2), [](Builder& b, const Var& w) {
    Var y = b.var(1.0);
    b.repeat(2, [&] { b.select({Case::otherwise([&] { y *= w; })}); });
    return y;
  });
  expect_refused("a channel", line_below(5), [](Builder& b, const Var& w) {
    const Var there = b.channel({DType::kFloat32});
    const Var back = b.channel({DType::kFloat32});
    b.go([&] { b.send(back, {b.recv(there) * 2}); });
    b.send(there, {w * w});
    return b.recv(back);
  });
  expect_refused("the kernel \"clip_by_norm\"", line_below(1),
                 [](Builder&, const Var& w) { return apply("clip_by_norm", {1, w}); });
  expect_refused("from one iteration", line_below(5), [](Builder& b, const Var& w) {
    Var h = w * 2;
    b.repeat(2, [&] {
      const Var next = h * w;
      gradients(next, {w});
      h = next * 1;
    });
    return w;
  });
}

TEST(Autodiff, RefusesWhatHasNoGradient) {
  EXPECT_THAT(refusal([](Builder& b) { gradients(b.constant(floats({1})), {}); }),
              HasSubstr("must be a float scalar"));
  EXPECT_THAT(refusal([](Builder& b) { gradients(b.constant(1.0), {b.constant(1)}); }),
              HasSubstr("tensors of floats"));
}

TEST(Autodiff, ABackwardPassRunsLaterAndElsewhereFromQueuedValues) {
  Builder b;
  const Var w = b.var(3.0);
  const Var x = b.var(1.0);
  const auto forward = [&] { return BackwardPass({w * w * x}, {w, x}); };
  const Var queue = b.channel(b.result_types([&] { return forward().saved(); }, {}), 2);
  std::optional<BackwardPass> backward;
  b.repeat(2, [&] {
    const std::vector<Var> saved = backward.emplace(forward()).saved();
    w.assign(w + 1);
    x.assign(x + 1);
    b.send(queue, {saved.begin(), saved.end()});
  });
  b.close(queue);
  const auto run = [&](const std::vector<Var>& saved) {
    const std::vector<Var> found = (*backward)(saved, {b.constant(10.0)});
    b.print("d", {found[0], found[1]});
  };
  b.scope([&] { b.go([&] { b.for_each(queue, run); }); });
  EXPECT_EQ(outcome(b.build()), "d 60 90; d 160 160");
  EXPECT_THROW((*backward)({}, {w}), InvalidProgram);
}

}  // namespace
}  // namespace sluice::built
