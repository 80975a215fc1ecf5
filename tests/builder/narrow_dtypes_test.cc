// INT8, FLOAT16 and BFLOAT16 in whole programs.
#include <gmock/gmock.h>

#include <random>

#include "sluice/kernels.h"
#include "sluice/nn.h"
#include "sluice/ops.h"
#include "sluice/optim.h"
#include "sluice/parallel.h"
#include "support/outcome.h"
#include "support/resume.h"
#include "tensor/body.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

constexpr std::array kNarrowDTypes{DType::kInt8, DType::kFloat16, DType::kBFloat16};
constexpr std::array kNarrowFloats{DType::kFloat16, DType::kBFloat16};

Results run_once(const Builder& b) { return Executor({.workers = 2}).run(b.build()); }

// Scalars have instructions of their own.
TEST(NarrowProgramTest, ScalarsGiveWhatTensorsDo) {
  std::mt19937 random(1);
  for (const DType dtype : kNarrowDTypes) {
    Builder b;
    const auto any_numbers = [&] {
      Tensor numbers = Tensor::zeros(dtype, {300});
      // Odd bytes make no zero to divide by.
      std::generate_n(writable_elements<uint8_t>(numbers), byte_count(numbers),
                      [&] { return random() | 1; });
      return b.constant(numbers);
    };
    const Var x = any_numbers(), y = any_numbers();
    for (const char* kernel : {"add", "sub", "mul", "div", "mod", "less", "equal"}) {
      const Var whole = apply(kernel, {x, y});
      Var wrong = b.var(0);
      b.repeat(300, [&](Var i) {
        const Var one = apply(kernel, {apply("gather", {x, i}), apply("gather", {y, i})});
        const Var expected = apply("gather", {whole, i});
        // NOLINTNEXTLINE(misc-redundant-expression): only NaN differs from itself.
        wrong += cast<int64_t>(one != expected && (one == one || expected == expected));
      });
      b.result(kernel, wrong);
    }
    for (const auto& [kernel, wrong] : run_once(b)) {
      EXPECT_EQ(wrong.item<int64_t>(), 0) << kernel << " of " << to_string(dtype);
    }
  }
}

TEST(NarrowProgramTest, ValuesCrossChannelsAndSnapshotsAndAreSavedWithTheProgram) {
  Builder b;
  for (const DType dtype : kNarrowDTypes) {
    const Var channel = b.channel({dtype, Type(dtype, {3})}, 1);
    const Var start = b.constant(visit_if<is_narrow>(dtype, []<class T>() {
      return Tensor({3}, {static_cast<T>(-100), static_cast<T>(0.1), static_cast<T>(77)});
    }));
    b.go([&] {
      b.repeat(2, [&](Var i) { b.send(channel, {cast(i, dtype) - 3, start + cast(i, dtype)}); });
      b.close(channel);
    });
    b.for_each(channel, [&](Var scalar, Var row) { b.print("", {row * scalar}); });
  }
  const Scratch files;
  b.build().save(files / "program.pbtxt");
  const Program program = Program::load(files / "program.pbtxt");
  Executor executor;
  Resumed whole(program);
  whole.finish(executor);
  EXPECT_EQ(whole.output,
            "[44, 0, 25]\n[-58, -2, 100]\n[300, -0.2998, -231]\n[198, -2.2, -156]\n"
            "[300, -0.3, -231]\n[198, -2.2, -156]\n");
  EXPECT_GT(expect_same_when_resumed_from_every_step(program), 6);
}

TEST(NarrowProgramTest, ALiteralMustFit) {
  const auto adding = [](DType dtype, double number) {
    Builder b;
    return outcome_of([&] { b.result("y", b.param("x", dtype) + number); });
  };
  EXPECT_EQ(adding(DType::kFloat16, 65519), "ok");
  EXPECT_TRUE(says(adding(DType::kFloat16, 65520), "out of range for FLOAT16"));
  EXPECT_TRUE(says(adding(DType::kInt8, 128), "out of range for INT8"));
}

TEST(NarrowProgramTest, AUsersKernelGetsThemAsTheyAre) {
  Kernels kernels;
  kernels.add("first_times", [](const Tensor& x, int8_t factor) {
    return BFloat16(x.values<Float16>()[0] * static_cast<float>(factor));
  });
  Builder b(kernels);
  b.result("y", apply("first_times", {b.constant(Tensor({1}, {Float16(1.5)})), -2}));
  EXPECT_EQ(run_once(b)["y"].tensor(), Tensor(BFloat16(-3)));
}

TEST(NarrowProgramTest, SumsAndCountsGoPastWhatTheDTypeCouldAddUp) {
  constexpr int64_t kCount = 1 << 17;
  for (const DType dtype : kNarrowFloats) {
    Builder b;
    const Var x = cast(fill(b, 0.25, {kCount}), dtype);
    const Var table = cast(fill(b, 1.0, {1}), dtype);
    const auto slope = [&](const Var& loss, const Var& by) {
      return reduce_sum(cast<float>(gradients(loss, {by})[0]));
    };
    b.result("sum", cast<float>(reduce_sum(x)) / (kCount / 4));
    b.result("mean", slope(reduce_mean(x), x));
    b.result("max", slope(reduce_max(x), x));
    b.result("error", 2 * slope(apply("mean_squared_error", {x, zeros_like(x)}), x));
    b.result("gather", slope(reduce_mean(apply("gather", {table, fill(b, 0, {kCount})})), table));
    const Var padded = apply("pad", {table, 0, 0, kCount - 1}, {{"mode", "edge"}});
    b.result("pad", slope(reduce_mean(padded), table));
    const Var large = table * 300;
    b.result("gelu", slope(reduce_sum(apply("gelu", {large}, {{"approximate", "tanh"}})), large));
    const optim::Accumulator accumulator(std::vector{table});
    b.repeat(1000, [&] { accumulator.add({table}, 4096); });
    b.result("accumulator", reduce_sum(cast<float>(accumulator.take()[0])));
    for (const auto& [name, one] : run_once(b)) {
      EXPECT_EQ(one.item<float>(), 1) << name << " of " << to_string(dtype);
    }
  }
}

TEST(NarrowProgramTest, ParallelStepsShareOutMoreRowsThanFloat16CanCount) {
  for (const bool in_stages : {false, true}) {
    Builder b;
    const nn::Sequential model{nn::Linear(b, 1, 1)};
    const std::vector<Type> batch{Type(DType::kFloat32, {-1, 1})};
    const auto mean = [](const Var& y) { return reduce_mean(cast<Float16>(y)); };
    const Var x = fill(b, 0.5, {1 << 17, 1});
    const TrainingStep step = in_stages
                                  ? PipelineParallel(model, mean, batch, {}).step({x})
                                  : DataParallel(model, [&](Var rows) { return mean(model(rows)); },
                                                 batch, {.replicas = 2})
                                        .step({x});
    b.result("bias", step.gradients[1]);
    b.result("error", step.loss - reduce_mean(model(x)));
    const Results results = run_once(b);
    EXPECT_NEAR(results["bias"].item<float>(), 1, 0.01);
    EXPECT_NEAR(results["error"].item<float>(), 0, 0.01);
  }
}

TEST(NarrowProgramTest, UniformNumbersStayBelowTheirBound) {
  for (const DType dtype : kNarrowFloats) {
    for (const double high : {1.0, 0.0, -1.0}) {
      Builder b;
      const Var x = random_uniform(b, {20'000}, {.low = high - 1, .high = high, .dtype = dtype});
      b.result("most", cast<double>(reduce_max(x)));
      const auto most = run_once(b)["most"].item<double>();
      EXPECT_LT(most, high);
      EXPECT_GT(most, high - 0.01);
    }
  }
}

TEST(NarrowProgramTest, WeightsInFloat32LearnThroughNarrowArithmetic) {
  for (const DType dtype : kNarrowFloats) {
    Builder b;
    const Var x = cast(random_uniform(b, {32, 4}, {.low = -1}), dtype);
    const Var y =
        apply("matmul", {x, cast(b.constant(Tensor({4}, {1.0F, -2.0F, 0.5F, 3.0F})), dtype)});
    const Var w = b.var(0, Type(DType::kFloat32, {4}));
    const optim::Adam adam(std::vector{w}, {.rate = 0.1});
    b.repeat(200, [&] {
      adam.minimize(apply("mean_squared_error", {apply("matmul", {x, cast(w, dtype)}), y}));
    });
    b.result("w", w);
    const Results results = run_once(b);
    const auto learnt = results["w"].tensor().values<float>();
    EXPECT_THAT(std::vector(learnt.begin(), learnt.end()),
                testing::Pointwise(testing::FloatNear(0.05), {1.0F, -2.0F, 0.5F, 3.0F}));
  }
}

TEST(NarrowProgramTest, AdamRefusesFloat16Weights) {
  Builder b;
  const Var w = b.var(0, Type(DType::kFloat16, {4}));
  const optim::Adam adam(std::vector{w});
  EXPECT_THAT(outcome_of([&] { adam.minimize(reduce_sum(w)); }),
              testing::HasSubstr("keep the weights in FLOAT32"));
}

}  // namespace
}  // namespace sluice
