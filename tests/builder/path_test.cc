// The builder's ops are in SSA form as it goes, and gradients and type rules make use of that.

#include "builder/autodiff/forward_pass.h"
#include "sluice/kernels.h"
#include "sluice/kernels/descriptor.h"
#include "sluice/ops.h"
#include "sluice/optim.h"
#include "support/built.h"
#include "support/numbered.h"

namespace sluice::built {
namespace {

std::string emitted_ops(Builder& b) {
  const auto hint_of = [](const ir::Value* value) { return building::variable_of(value)->hint; };
  return ir::NumberedText(hint_of).of(Draft::of(b).find_block("main")->ops);
}

TEST(BuilderValues, AnOpenLoopTakesWhatItUsesAndAFinishedOneWhatItWrites) {
  Builder b;
  const Var x = b.var(1).named("x"), n = b.var(2).named("n");
  b.loop([&] {
    b.print("", {x, n});
    EXPECT_EQ(emitted_ops(b), "x0 = constant; n0 = constant; while_loop (x1 n1) { print x1 n1 }");
    x.assign(n);
  });
  b.print("", {x, n});
  EXPECT_EQ(emitted_ops(b),
            "x0 = constant; n0 = constant; "
            "while_loop (x1) { print x1 n0; x2 = assign n0 } -> x3; print x3 n0");
}

TEST(BuilderValues, BranchesMergeAndGoBodiesWriteToCopies) {
  Builder b;
  const Var x = b.var(1).named("x");
  b.if_else(true, [&] { x.assign(2); }, [&] { b.print("", {x}); });
  b.go([&] { x.assign(3); });
  b.print("", {x});
  EXPECT_EQ(emitted_ops(b),
            "x0 = constant; if_else true { x1 = constant } { print x0 } -> x2; "
            "go { x3 = constant }; print x2");
}

TEST(BuilderValues, ABodyThatThrowsLeavesNoneBehind) {
  Builder b;
  const Var x = b.var(1).named("x");
  const auto write_and_throw = [&] {
    x.assign(2);
    b.break_loop();
  };
  EXPECT_THROW(b.scope(write_and_throw), InvalidProgram);
  b.print("", {x});
  EXPECT_EQ(emitted_ops(b), "x0 = constant; print x0");
}

// How many ops a gradient looks at after `steps` steps of training on received data.
size_t ops_looked_at(int steps, bool by_optimizer) {
  Builder b;
  const Var w = b.var(1.0), unused = b.var(1.0);
  const optim::Sgd sgd({w, unused}, {.rate = 0.1});
  const Var data = b.channel({DType::kFloat32});
  b.go([&] { b.loop([&] { b.send(data, {2}); }); });
  const auto loss = [&] { return tanh(w * b.recv(data)); };
  for (int i = 0; i < steps; ++i) {
    if (by_optimizer) sgd.minimize(loss());
    if (!by_optimizer) w.assign(w - gradients(loss(), {w, unused})[0]);
  }
  using building::variable_of;
  return building::ForwardPass(Draft::of(b), {variable_of(loss())},
                               {variable_of(w), variable_of(unused)}, "here")
      .nodes.size();
}

TEST(ForwardPass, DoesNotGrowWithTheStepsBeforeIt) {
  for (const bool by_optimizer : {true, false}) {
    EXPECT_EQ(ops_looked_at(50, by_optimizer), ops_looked_at(1, by_optimizer));
  }
}

TEST(ForwardPass, WhatWasReceivedBeforeAnInputDoesNotDependOnIt) {
  Builder b;
  const Var channel = b.channel({DType::kFloat32}, 1);
  b.send(channel, {5});
  const Var x = b.recv(channel);
  const Var w = b.var(3.0);
  b.send(channel, {w * w});
  b.result("dw", gradients(w * x, {w})[0]);
  EXPECT_EQ(outcome(b.build()), "dw = 5");
}

TEST(ForwardPass, TheLatestValueOfAnInputCountsEvenInTheHistoryOfAnother) {
  Builder b;
  const Var u = b.var(1.0), w = b.var(1.0);
  const Var early = w * 2;
  w.assign(4);
  u.assign(u + w);
  b.results("d", gradients(early + u, {u, w}));
  EXPECT_EQ(outcome(b.build()), "d.0 = 1; d.1 = 0");
}

class KnownConstants : public testing::Test {
 protected:
  static Kernels with_zeros() {
    const auto infer = [](const InferContext& call) {
      const Tensor& size = call.constants[0];
      return std::vector<Type>{{DType::kBool, {size.has_value() ? size.item<int64_t>() : -1}}};
    };
    return Kernels().add({.name = "zeros_of",
                          .args = {{"size", Role::kInteger}},
                          .infer = infer,
                          .compute = [](KernelContext&) {}});
  }
  // What a type rule knows of it here, or -1.
  int64_t seen(const Var& size) { return b.apply("zeros_of", {size}).type().shape()[0]; }

  Builder b{with_zeros()};
};

TEST_F(KnownConstants, FollowCopiesAndAssignments) {
  const Var n = b.var(b.constant(3));
  EXPECT_EQ(seen(n), 3);
  n.assign(4);
  EXPECT_EQ(seen(n), 4);
  n.assign(b.param("fed", 5));
  EXPECT_EQ(seen(n), -1);
}

TEST_F(KnownConstants, EndWherePathsMeet) {
  const Var n = b.var(3), kept = b.var(7);
  b.if_else(true, [&] { n.assign(4); }, [&] { EXPECT_EQ(seen(n), 3); });
  EXPECT_EQ(seen(n), -1);
  EXPECT_EQ(seen(kept), 7);
}

TEST_F(KnownConstants, AreNotThoseThatAnOpenLoopMayYetWrite) {
  const Var n = b.var(3);
  b.repeat(2, [&] {
    EXPECT_EQ(seen(n), -1);
    EXPECT_EQ(seen(b.var(n)), -1);
    EXPECT_EQ(seen(b.constant(4)), 4);
  });
  EXPECT_EQ(seen(n), 3);
}

}  // namespace
}  // namespace sluice::built
