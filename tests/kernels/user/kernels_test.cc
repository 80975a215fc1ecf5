#include "sluice/kernels.h"

#include <atomic>
#include <latch>
#include <thread>

#include "kernels/user/body.h"
#include "support/streams.h"
#include "tensor/resource.h"

namespace sluice::streams {
namespace {

Tensor squared(Tensor x) {
  for (float& value : x.mutable_values<float>()) value *= value;
  return x;
}

// The results of the kernel "f" on constants.
Results call_f(const Kernels& kernels, const std::vector<Tensor>& args = {}) {
  Builder b(kernels);
  std::vector<Operand> operands;
  operands.reserve(args.size());
  for (const Tensor& arg : args) operands.emplace_back(b.constant(arg));
  b.results("out", b.apply_all("f", operands));
  return run(b.build());
}

TEST(UserKernelTest, TypesComeFromTheSignature) {
  const auto mixed = [](const std::string& text, int32_t times, const Tensor& x, bool flag) {
    return std::tuple{text + std::to_string(times), squared(x), !flag, 0.5};
  };
  const Results results =
      call_f(Kernels().add("f", mixed), {"x", 3, Tensor({2}, {2.0F, 3.0F}), true});
  EXPECT_EQ(results["out.0"].tensor(), Tensor("x3"));
  EXPECT_EQ(results["out.1"].tensor(), Tensor({2}, {4.0F, 9.0F}));
  EXPECT_EQ(results["out.2"].tensor(), Tensor(false));
  EXPECT_EQ(results["out.3"].tensor(), Tensor(0.5));
}

TEST(UserKernelTest, AResultMayBeOfAStatedTypeOrLikeAnyArgument) {
  const auto make = [](int64_t size, const Tensor& x) {
    return std::pair{Tensor::zeros(DType::kUint8, {size, 3}),
                     Tensor::zeros(DType::kBool, x.shape())};
  };
  const Kernels kernels =
      Kernels().add("f", make, {.results = {Type(DType::kUint8, {-1, 3}), Like{1, DType::kBool}}});
  const Results results = call_f(kernels, {int64_t{2}, Tensor::zeros(DType::kFloat32, {4})});
  EXPECT_EQ(results["out.0"].tensor(), Tensor::zeros(DType::kUint8, {2, 3}));
  EXPECT_EQ(results["out.1"].tensor(), Tensor::zeros(DType::kBool, {4}));
}

TEST(UserKernelTest, AScalarThatAKernelKeepsIsNotChangedByLaterCalls) {
  std::vector<Tensor> kept;
  Builder b(Kernels().add("keep", [&](const Tensor& x) { kept.push_back(x); }));
  b.repeat(3, [](Var turn) { apply_all("keep", {turn}); });
  Executor().run(b.build());
  EXPECT_EQ(kept, (std::vector<Tensor>{int64_t{0}, int64_t{1}, int64_t{2}}));
}

TEST(UserKernelTest, WritingToAnArgumentNeverChangesAVariableOrABorrowedBuffer) {
  Builder b(Kernels().add("square", squared));
  const Var x = b.param("x", Type(DType::kFloat32, {-1}));
  b.result("y", apply("square", {x}) + apply("square", {x}));
  const std::vector<float> buffer{2, 3};
  const Results results =
      run(b.build(), {{"x", Tensor::borrow(DType::kFloat32, {2}, buffer.data())}});
  EXPECT_EQ(results["y"].tensor(), Tensor({2}, {8.0F, 18.0F}));
  EXPECT_EQ(buffer, (std::vector<float>{2, 3}));
}

TEST(UserKernelTest, ArgumentsOfTheWrongTypeAreRefusedBeforeOrWhenItRuns) {
  const Kernels scalar = Kernels().add("f", [](float x) { return x; });
  EXPECT_THROWS_WITH(InvalidProgram, call_f(scalar, {1.0}), "must be FLOAT32");
  EXPECT_THROWS_WITH(InvalidProgram, call_f(scalar, {Tensor({1}, {1.0F})}), "must be FLOAT32");

  Builder b(Kernels().add("f", squared, {.args = {Type(DType::kFloat32, {3})}}));
  apply("f", {b.param("x", Type(DType::kFloat32, {-1}))});
  EXPECT_THROWS_WITH(RunError, run(b.build(), {{"x", Tensor({1}, {1.0F})}}),
                     "argument 0 is FLOAT32[1], but must be FLOAT32[3]");
}

TEST(UserKernelTest, AWrongResultFailsTheRun) {
  const std::vector<std::pair<Tensor, std::string>> cases{
      {Tensor(), "without a value"},
      {Tensor("text"), "is STRING, but must be FLOAT32[2]"},
      {Tensor(1.0F), "is FLOAT32, but must be FLOAT32[2]"},
      {Tensor::zeros(DType::kFloat64, {2}), "is FLOAT64[2], but must be FLOAT32[2]"},
      {Tensor::zeros(DType::kFloat32, {3}), "is FLOAT32[3], but must be FLOAT32[2]"},
  };
  const Tensor arg = Tensor::zeros(DType::kFloat32, {2});
  for (const auto& entry : cases) {
    const auto wrong = [&](const Tensor&) { return entry.first; };
    EXPECT_THROWS_WITH(RunError, call_f(Kernels().add("f", wrong), {arg}), entry.second);
    const KernelOptions stated{.results = {Type(DType::kFloat32, {2})}};
    EXPECT_THROWS_WITH(RunError, call_f(Kernels().add("f", wrong, stated), {arg}), entry.second);
  }
}

struct OddException {};

TEST(UserKernelTest, WhateverItThrowsFailsTheRunWithItsMessage) {
  const std::vector<std::pair<std::function<void()>, std::string>> cases{
      {[] { throw std::out_of_range("no such sensor"); }, "no such sensor"},
      {[] { throw Cancelled("not the run's own"); }, "not the run's own"},
      {[] { throw "plain text"; }, "plain text"},
      {[] { throw std::string("a string"); }, "a string"},
      {[] { throw OddException(); }, "OddException"},
  };
  for (const auto& entry : cases) {
    for (const bool blocking : {false, true}) {
      const Kernels kernels = Kernels().add("f", entry.first, {.blocking = blocking});
      EXPECT_THROWS_WITH(RunError, call_f(kernels), entry.second);
    }
  }
}

TEST(UserKernelTest, AGradientJoinsThoseOfBuiltInKernels) {
  const auto gradient_with = [](const std::function<void(Gradient&)>& gradient) {
    Builder b(Kernels().add("square", squared, {.gradient = gradient}));
    const Var x = b.constant(Tensor({2}, {2.0F, 3.0F}));
    b.result("dx", gradients(apply("reduce_sum", {apply("square", {x}) * 10}), {x})[0]);
    return run(b.build())["dx"].tensor();
  };
  EXPECT_EQ(gradient_with([](Gradient& g) { g.set(0, 2 * g.arg() * g.grad()); }),
            Tensor({2}, {40.0F, 60.0F}));
  EXPECT_THROWS_WITH(InvalidProgram, gradient_with(nullptr), "square");
  EXPECT_THROWS_WITH(InvalidProgram, gradient_with([](Gradient& g) { g.arg(1); }), "argument 1");
  EXPECT_THROWS_WITH(InvalidProgram, gradient_with([](Gradient& g) { g.set(0, g.arg() > 0); }),
                     "must be FLOAT32[2], but is BOOL[2]");
}

TEST(UserKernelTest, BlockingCallsWaitForEachOtherOnOneWorker) {
  std::latch meeting(3);
  Builder b(Kernels().add("meet", [&] { meeting.arrive_and_wait(); }, {.blocking = true}));
  b.scope([&] { b.repeat(3, [&] { b.go([&] { b.apply_all("meet"); }); }); });
  run(b.build(), {}, 1);
  EXPECT_TRUE(meeting.try_wait());
}

TEST(UserKernelTest, ThreadLocalStateIsItsOwnForTheWholeCall) {
  const auto through_thread_local = [](int64_t x) {
    thread_local std::atomic<int64_t> state;
    state = x;
    for (int i = 0; i < 3; ++i) std::this_thread::yield();
    return state.load();
  };
  for (const bool blocking : {false, true}) {
    Builder b(Kernels().add("f", through_thread_local, {.blocking = blocking}));
    const Stream stream =
        rows({ids(b, 50)}).map([](Var x) { return apply("f", {x}); }, {.workers = 7});
    EXPECT_EQ(collected(b, stream), ints_from(0, 50));
  }
}

TEST(UserKernelTest, AProgramSeesOnlyTheSetThatItWasGiven) {
  Kernels one = Kernels().add("f", [] { return 1; });
  const Kernels two = Kernels().add("f", [] { return 2; });
  Builder b(one);
  b.result("x", b.apply("f"));
  const Program bare = Program::parse(b.build().serialize());
  const Program first = bare.with_kernels(one);
  EXPECT_THROWS_WITH(InvalidProgram, bare.check(), "unknown kernel \"f\"");

  Executor executor;
  EXPECT_EQ(executor.run(first)["x"].item<int32_t>(), 1);
  EXPECT_EQ(executor.run(bare.with_kernels(two))["x"].item<int32_t>(), 2);
  EXPECT_EQ(executor.run(bare.with_kernels(Kernels(one)))["x"].item<int32_t>(), 1);
  EXPECT_EQ(executor.compilations(), 2);

  const Kernels before = one;
  one.add("g", [] {});
  EXPECT_FALSE(KernelsBody::registry_of(before)->kernels().contains("g"));
}

struct Total {
  int64_t sum = 0;
  std::shared_ptr<int> token;
};

TEST(UserKernelTest, WhatCannotBeAKernelIsRefusedWhenItIsAdded) {
  Kernels k;
  EXPECT_THROWS_WITH(InvalidInput, k.add("add", squared), "already");
  EXPECT_THROWS_WITH(InvalidInput, k.add("", squared), "needs a name");
  EXPECT_THROWS_WITH(InvalidInput, k.add("f", [](Total&) {}), "add_resource()");
  EXPECT_THROWS_WITH(InvalidInput, k.add("f", [] { return Tensor(1); }), "results must state");
  EXPECT_THROWS_WITH(InvalidInput, k.add("f", squared, {.results = {Like{1}}}), "argument 1");
  EXPECT_THROWS_WITH(InvalidInput, k.add("f", squared, {.results = {Like{}, Like{}}}), "2 types");
  EXPECT_THROWS_WITH(InvalidInput, k.add("f", squared, {.args = {Type::channel({})}}), "cannot be");
  EXPECT_EQ(KernelsBody::registry_of(k), Registry::builtin());
}

TEST(UserResourceTest, ItKeepsItsStateAsItMovesBetweenBlocksAndIsFreedWithTheRun) {
  const auto token = std::make_shared<int>();
  Builder b(Kernels()
                .add_resource<Total>("total")
                .add("open", [&] { return Total{.token = token}; })
                .add("plus", [](Total& total, int64_t x) { return total.sum += x; }));
  const Var total = b.apply("open");
  const Var back = b.channel({total.type()});
  b.go([&] {
    b.repeat(5, [&](Var turn) { apply("plus", {total, turn}); });
    b.send(back, {total});
  });
  b.result("sum", apply("plus", {b.recv(back), 100}));
  EXPECT_EQ(run(b.build())["sum"].item<int64_t>(), 110);
  EXPECT_EQ(token.use_count(), 1);
}

TEST(UserResourceTest, ANullOneFailsTheRun) {
  Builder b(
      Kernels().add_resource<Total>("total").add("f", [] { return std::unique_ptr<Total>(); }));
  b.apply("f");
  EXPECT_THROWS_WITH(RunError, run(b.build()), "cannot be null");
}

TEST(UserResourceTest, OnlyAKindWithSaveAndRestoreCanBeSaved) {
  const auto save = [](const Total& total) { return std::vector<Tensor>{total.sum}; };
  const auto restore = [](const std::vector<Tensor>& saved) {
    return std::make_unique<Total>(Total{saved.at(0).item<int64_t>()});
  };
  const Kernels kernels =
      Kernels().add_resource<Total>("total", {save, restore}).add_resource<OddException>("odd");
  const Registry& registry = *KernelsBody::registry_of(kernels);
  const Value restored = registry.resource("total")({int64_t{7}});
  EXPECT_EQ(static_cast<Resource*>(Access::object(restored))->save(),
            std::vector<Tensor>{int64_t{7}});
  EXPECT_THROW(registry.resource("total")({}), Error);
  EXPECT_FALSE(registry.resource("odd"));
  EXPECT_THROWS_WITH(InvalidInput, Kernels().add_resource<Total>("total", {save}), "or neither");
}

}  // namespace
}  // namespace sluice::streams
