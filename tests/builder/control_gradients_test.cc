// Gradients through loops and branches, of gradients, and by recompute(). random_control_test.cc
// has the nestings.
#include "sluice/kernels.h"
#include "sluice/lists.h"
#include "sluice/nn/recurrent.h"
#include "support/resume.h"
#include "support/training.h"

namespace sluice::built {
namespace {

using testing::HasSubstr;

Var empty_list_of(const Var& item) { return empty_list(item.builder(), item.type()); }

Var power_by_loop(const Var& x, const Operand& exponent) {
  Var y = x.builder().var(1.0);
  x.builder().repeat(exponent, [&] { y *= x; });
  return y;
}

TEST(SliceGradients, DoNotCallAUsersKernelThatHasANewerName) {
  Kernels kernels;
  kernels.add("slice_add", [](float x) { return x; });
  Builder b(kernels);
  const Var x = b.var(b.constant(Tensor({3}, {1.F, 2.F, 3.F})));
  const Var first = slice(x, 0, 0, 2);
  b.result("slope", gradients(reduce_sum(first * slice(x, 0, 1, 3)), {x})[0]);
  EXPECT_EQ(Executor().run(b.build())["slope"].tensor(), Tensor({3}, {2.F, 4.F, 2.F}));
}

TEST(LoopGradients, TellAnEarlierTransposeFromTheWeightThatItWasTakenOf) {
  Builder b;
  const Var w = b.var(2.0), m = b.var(fill(b, 1.0, {2, 2}));
  const Var earlier = transpose(m);
  m.assign(m * w);
  Var h = b.var(fill(b, 1.0, {1, 2}));
  b.repeat(1, [&] { h = matmul(matmul(h, m), earlier); });
  EXPECT_TRUE(end_near({gradients(reduce_sum(h), {w})[0]}, {8}));
}

TEST(LoopGradients, AreNotReachedByTheNansThatPadASequence) {
  Builder b;
  const nn::Gru gru(b, 1, 2);
  const Var x = b.constant(Tensor({2, 2, 1}, {1.F, 2.F, 3.F, NAN}));
  const Var loss = reduce_sum(gru.run(x, {.lengths = b.constant(Tensor({2}, {2, 1}))}).output);
  const Var slopes = gradients(loss, gru.parameters())[0];
  EXPECT_TRUE(end_near({reduce_sum(cast<float>(is_nan(slopes)))}, {0}));
}

TEST(LoopGradients, FollowTheNumberOfTurnsInEachStepOfAnOpenLoop) {
  Builder b;
  const Var w = b.var(2.0);
  b.repeat(4, [&](Var n) { b.print("", {gradients(power_by_loop(w, n), {w})[0]}); });
  EXPECT_EQ(outcome(b.build()), "0; 1; 4; 12");
}

TEST(LoopGradients, CanBeTakenAgainAndAgainFromOneForwardPass) {
  Builder b;
  const Var w = b.var(2.0);
  const Var y = power_by_loop(w, 3);
  b.repeat(2, [&] { b.scope([&] { b.go([&] { b.print("", {gradients(y, {w})[0]}); }); }); });
  b.result("second", gradients(gradients(y, {w})[0] * w, {w})[0]);
  EXPECT_EQ(outcome(b.build()), "12; 12; second = 36");
}

TEST(LoopGradients, PassALoopOverAChannelOfData) {
  Builder b;
  const Var w = b.var(2.0), data = b.channel({DType::kFloat32}, 2);
  for (const int x : {3, 5}) b.send(data, {x});
  b.close(data);
  Var h = b.var(0.0);
  b.for_each(data, [&](Var x) { h = (h + x) * w; });
  b.result("dw", gradients(h, {w})[0]);
  EXPECT_EQ(outcome(b.build()), "dw = 17");
}

TEST(LoopGradients, FollowSizesThatChangeFromTurnToTurn) {
  Builder b;
  const Var w = b.var(2.0);
  Var grown = b.var(0, {DType::kFloat32, {-1}});
  b.repeat(3, [&](Var turn) {
    b.if_else(turn != 1, [&] { grown = concat({grown * w, reshape(w, {1})}); });
  });
  b.result("dw", gradients(reduce_sum(grown), {w})[0]);
  EXPECT_EQ(outcome(b.build()), "dw = 5");
}

TEST(LoopGradients, DropWhatDropoutDroppedInEachTurn) {
  Builder b;
  const Var x = b.var(fill(b, 1.0, {64}));
  Var y = b.var(x);
  b.repeat(3, [&] { y = dropout(y, 0.25); });
  const Var slope = gradients(reduce_sum(y), {x})[0];
  b.result("error", reduce_max(abs(slope - y)) < 1e-5);
  b.result("dropped", reduce_min(y) == 0 && reduce_max(y) > 2);
  EXPECT_EQ(outcome(b.build()), "error = true; dropped = true");
}

TEST(LoopGradients, LeaveNothingBehindIfUnused) {
  Builder b;
  const Var w = b.var(2.0);
  const Var y = power_by_loop(w, 3);
  b.result("y", y);
  const Var one = b.constant(1.0);
  const std::string before = b.build().serialize();
  gradients({y}, {one}, {w});
  EXPECT_EQ(b.build().serialize(), before);
}

TEST(LoopGradients, PassAnIncludedProgram) {
  Builder inner;
  const Var x = inner.param("x", DType::kFloat32);
  inner.result("y", x * 3);
  inner.if_else(x < 0, [&] { inner.return_now(); });
  inner.result("y", power_by_loop(x, 3));
  Builder b;
  b.include("model", Program::parse(inner.build().serialize()));
  for (const double at : {-1.0, 2.0}) {
    const Var w = b.var(at);
    b.print("", {gradients(b.call("model", {w})[0], {w})[0]});
  }
  EXPECT_EQ(outcome(b.build()), "3; 12");
}

TEST(LoopGradients, RunLaterFromABackwardPassWhoseListsWereSent) {
  Builder b;
  const Var w = b.var(2.0);
  const optim::Sgd sgd({w}, {.rate = 0.125, .weight_decay = 1});
  b.repeat(2, [&](Var step) {
    const BackwardPass backward({power_by_loop(w, step * 2)}, {w});
    const Var queue = b.channel(b.result_types([&] { return backward.saved(); }, {}), 1);
    b.send(queue, {backward.saved().begin(), backward.saved().end()});
    sgd.apply(backward(b.recv_all(queue), {b.constant(1.0)}));
    b.print("", {w});
  });
  EXPECT_EQ(outcome(b.build()), "2; 1.25");
}

TEST(BranchGradients, AnOptimizerLeavesAloneTheWeightOfTheBranchNotTaken) {
  Builder b;
  const Var first = b.var(1.0), second = b.var(1.0);
  const optim::Sgd sgd({first, second}, {.rate = 0.25, .weight_decay = 1});
  b.repeat(2, [&](Var step) {
    Var y = b.var(0.0);
    b.if_else(step == 0, [&] { y = first; }, [&] { y = second; });
    sgd.minimize(y);
    b.print("", {first, second});
  });
  EXPECT_EQ(outcome(b.build()), "0.5 1; 0.5 0.5");
}

// A recurrent net that writes its states to a list and to a tensor, and reads both.
Program recurrent_training(int turns, int width, bool unrolled = false) {
  Builder b;
  const auto pattern = [&](int rows) {
    return b.var(sin(reshape(cast<float>(range(b, 0, rows * width)), {rows, width})) / 4);
  };
  const Var w = pattern(width), x = pattern(turns);
  const optim::Sgd sgd({w, x}, {.rate = 0.1});
  b.repeat(2, [&] {
    const Var h = b.var(gather(x, 0)), table = b.var(x);
    const Var states = empty_list_of(h);
    const auto turn = [&](const Var& t) {
      states.assign(apply("sequence_insert", {states, h}));
      const Var mixed = apply("linear", {h, w}, {{"activation", "relu"}}) + gather(table, t / 2);
      h.assign(tanh(mixed + apply("sequence_at", {states, t / 2}) *
                                reshape(slice(x, 0, t, t + 1), {width})));
      table.assign(apply("scatter_slices", {table, t, h}));
    };
    if (!unrolled) b.repeat(turns, turn);
    for (int t = 0; unrolled && t < turns; ++t) turn(b.constant(t));
    sgd.minimize(reduce_mean(apply("concat_from_sequence", {states})) + reduce_mean(table));
  });
  b.result("w", w);
  b.result("x", x);
  return b.build();
}

TEST(LoopGradients, TrainAsTheUnrolledLoopDoes) {
  Executor executor({.workers = 1});
  const Results looped = executor.run(recurrent_training(5, 3));
  for (const auto& [name, value] : executor.run(recurrent_training(5, 3, true))) {
    EXPECT_TRUE(is_near(looped[name].tensor(), value.tensor())) << name;
  }
}

TEST(LoopGradients, KeepNoWholeTensorOrListForEachTurn) {
  // Each of x and the table takes 128 KB, which is 128 MB over all turns.
  Executor executor({.workers = 1, .memory_limit = 16 << 20});
  EXPECT_NO_THROW(executor.run(recurrent_training(1000, 32)));
}

TEST(SlowLoopGradients, ResumeFromEveryTurnOfBothPasses) {
  Builder b;
  const Var w = b.var(b.constant(floats({0.5, -1})));
  b.repeat(2, [&] {
    Var h = b.var(w);
    b.repeat(3, [&] { b.sleep(1), h = tanh(dropout(h, 0.25) + w); });
    // The backward loop has no safe point but its turns, so they must outlast a slice.
    b.repeat(4000, [&] { h = sin(h + w); });
    w.assign(w - gradients(reduce_sum(h), {w})[0]);
  });
  b.result("w", w);
  EXPECT_GT(expect_same_when_resumed_from_every_step(b.build()), 10);
}

TEST(GradientPenalty, TrainsACriticAsPyTorchDoes) {
  Builder b;
  const auto wave = [&](const Var& like, const Operand& phase) {
    return apply("reshape_like",
                 {sin(cast<float>(range(b, 0, size(like))) * 0.7 + phase) / 2, like});
  };
  const nn::Conv2d first(b, 2, 3, 3, {.padding = 1}), second(b, 3, 2, 3, {.stride = 2});
  const nn::Linear hidden(b, 8, 4), last(b, 4, 1);
  const nn::Sequential critic{first,  [](Var x) { return leaky_relu(x, 0.2); },
                              second, [](Var x) { return flatten(gelu(x)); },
                              hidden, [](Var x) { return tanh(x); },
                              last};
  int phase = 0;
  for (const auto& [name, weight] : critic.state()) weight.assign(wave(weight, phase++));
  const optim::Sgd sgd(critic, {.rate = 0.01});
  const Var losses = empty_list_of(b.constant(0.0));
  b.repeat(3, [&](Var step) {
    const Var x = wave(fill(b, 0.0, {3, 2, 5, 5}), cast<float>(step + 20));
    const Var score = critic(x);
    const Var slope = flatten(gradients(reduce_sum(score), {x})[0]);
    const Var excess = sqrt(reduce_sum(slope * slope, {.axes = {1}})) - 1;
    const Var loss = sgd.minimize(reduce_mean(score) + 10 * reduce_mean(excess * excess));
    losses.assign(apply("sequence_insert", {losses, loss}));
  });
  EXPECT_TRUE(end_near({apply("concat_from_sequence", {losses}, {{"new_axis", 1}})},
                       {0.4252452F, 2.76701F, 2.065915F}));
}

struct RecomputedNet : nn::Module {
  RecomputedNet(Builder& b, bool recomputes)
      : recomputes(recomputes),
        layer(add("layer", nn::Linear(b, 4, 4))),
        norm(add("norm", nn::BatchNorm(b, 4))) {}
  Var forward(const Var& x) const override {
    const Function part = [&](const Var& in) {
      in.builder().print("ran");
      Var h = in.builder().var(dropout(tanh(norm(layer(in))), 0.25));
      in.builder().repeat(2, [&] { h = sigmoid(layer(h)) * h; });
      return h;
    };
    return (recomputes ? recompute(part, {x}) : part({x}))[0];
  }

  bool recomputes;
  nn::Linear layer;
  nn::BatchNorm norm;
};

TEST(Recompute, ChangesNoResultDrawStatisticOrEffect) {
  const auto run = [](bool recomputes, int& lines) {
    Builder b;
    const RecomputedNet net(b, recomputes);
    const optim::Sgd sgd(net, {.rate = 0.1});
    b.repeat(2, [&] { sgd.minimize(reduce_sum(net(net(random_normal(b, {5, 4}))))); });
    for (const auto& [name, value] : net.state()) b.result(name, cast<float>(value));
    return Executor({.workers = 1}).run(b.build(), {}, {.on_print = [&](std::string_view) {
                                          ++lines;
                                        }});
  };
  int plain_lines = 0, lines = 0;
  const Results recomputed = run(true, lines);
  for (const auto& [name, value] : run(false, plain_lines)) {
    EXPECT_TRUE(is_near(recomputed[name].tensor(), value.tensor())) << name;
  }
  EXPECT_EQ(lines, plain_lines);
}

TEST(Recompute, FitsWhereKeepingEveryActivationDoesNot) {
  // Sixty-four activations of 64 KB, in eight parts.
  const auto run = [](bool recomputes, bool in_loop) {
    Builder b;
    const Var x = b.var(random_normal(b, {16384}));
    const Function part = [](Var h) {
      for (int i = 0; i < 8; ++i) h = tanh(h);
      return h;
    };
    Var h = b.var(x);
    const auto add_part = [&] { h = (recomputes ? recompute(part, {h}) : part({h}))[0]; };
    if (in_loop) b.repeat(8, add_part);
    for (int i = 0; !in_loop && i < 8; ++i) add_part();
    b.print("", {reduce_sum(h)});
    b.result("dx", gradients(reduce_sum(h), {x})[0]);
    Executor({.workers = 1, .memory_limit = 2 << 20})
        .run(b.build(), {}, {.on_print = [](std::string_view) {}});
  };
  for (const bool in_loop : {false, true}) {
    EXPECT_NO_THROW(run(true, in_loop));
    EXPECT_THAT([&] { run(false, in_loop); }, testing::ThrowsMessage<Error>(HasSubstr("memory")));
  }
}

}  // namespace
}  // namespace sluice::built
