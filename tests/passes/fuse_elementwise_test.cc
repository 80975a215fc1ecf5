#include <gmock/gmock.h>

#include <algorithm>

#include "kernels/math/element_run.h"
#include "passes/after.h"
#include "sluice/autodiff.h"
#include "sluice/nn.h"
#include "sluice/ops.h"
#include "support/kernel_call.h"

namespace sluice::passes {
namespace {

TEST(FuseElementwiseTest, AChainBecomesOneCall) {
  const Program program = computing([](Builder& b) {
    const Var x = floats(b, "x", {-1, 4}), bias = floats(b, "bias", {4});
    return cast<int32_t>(where(x > 0, gelu(x * 2 + bias), clip(x, -1, 1)) * 8);
  });
  EXPECT_THAT(optimized_calls(program), testing::Not(testing::HasSubstr(" ")));
  EXPECT_TRUE(runs_alike(program));
}

TEST(FuseElementwiseTest, BranchesThatMeetLaterAreFusedThoughEachMayFail) {
  const Program program = computing([](Builder& b) {
    const Var p = floats(b, "p", {-1}), q = floats(b, "q", {-1});
    const Var r = floats(b, "r", {-1}), s = floats(b, "s", {-1});
    const Var left = p * q, right = r / (s + 3);
    return left - right;
  });
  EXPECT_EQ(optimized_calls(program), "mul+add+div+sub");
  EXPECT_TRUE(runs_alike(program));
}

TEST(FuseElementwiseTest, UnknownSizesThatNeverMeetStayApart) {
  Builder b;
  const Var p = floats(b, "p", {-1}), q = floats(b, "q", {-1});
  const Var p2 = p * 2, q2 = q * 2;
  b.result("y", exp(p2));
  b.result("z", sin(q2));
  EXPECT_EQ(optimized_calls(b.build()), "mul+exp mul+sin");
}

TEST(FuseElementwiseTest, ASmallOperandsWorkIsNotRepeated) {
  const Program program = computing([](Builder& b) {
    const Var x = floats(b, "x", {-1, 4, 5}), scale = floats(b, "scale", {4, 1});
    const Var shifted = x + 1;
    return relu(shifted * exp(scale * 2));
  });
  EXPECT_EQ(optimized_calls(program), "mul+exp add+mul+relu");
  EXPECT_TRUE(runs_alike(program));
}

TEST(FuseElementwiseTest, AReaderInBetweenEndsAChain) {
  const Program program = computing([](Builder& b) {
    const Var e = exp(floats(b, "x", {3, 4}) * 2);
    return sqrt(e / reduce_sum(e));
  });
  EXPECT_EQ(optimized_calls(program), "mul+exp reduce_sum div+sqrt");
  EXPECT_TRUE(runs_alike(program));
}

TEST(FuseElementwiseTest, IntegerDivisionIsLeftToFailByItself) {
  const Program program = computing([](Builder& b) {
    const Var n = cast<int32_t>(floats(b, "x", {40}) * 2);
    return (7 / n + 1) * 3;
  });
  EXPECT_EQ(optimized_calls(program), "mul+cast div add+mul");
  EXPECT_NE(ending_of(program, random_feeds(program), true).failure, "");
  EXPECT_TRUE(runs_alike(program));
}

TEST(FuseElementwiseTest, FailuresKeepTheirOrderAndTheirLines) {
  Builder b;
  const Var p = floats(b, "p", {-1}), q = floats(b, "q", {-1}), r = floats(b, "r", {-1});
  const Var sum = p * 2 + q;
  b.result("z", reshape(r, {2, 2}));
  b.result("y", relu(sum) * r);
  const Program program = b.build();
  std::mt19937 random(1);
  for (const auto [q_size, r_size] : {std::array<int64_t, 2>{3, 5}, {4, 5}, {3, 4}, {1, 4}}) {
    EXPECT_TRUE(runs_alike(program, {{"p", random_eighths(random, {4})},
                                     {"q", random_eighths(random, {q_size})},
                                     {"r", random_eighths(random, {r_size})}}));
  }
}

TEST(FuseElementwiseTest, GradientsAreFusedThroughSumsThatSumNothing) {
  Builder b;
  const Var p = floats(b, "p", {-1, 4}), q = floats(b, "q", {-1, 4});
  const std::vector<Var> slopes = gradients({tanh(p * q) * p}, {floats(b, "g", {-1, 4})}, {p, q});
  b.result("dp", slopes[0]);
  b.result("dq", slopes[1]);
  const Program program = b.build();
  EXPECT_THAT(optimized_calls(program), testing::Not(testing::HasSubstr(" ")));
  EXPECT_TRUE(runs_alike(program));
  Feeds feeds = random_feeds(program);
  feeds["q"] = Tensor({1, 4}, {1.F, 2.F, -1.F, 0.5F});
  EXPECT_TRUE(runs_alike(program, feeds));
}

TEST(FuseElementwiseTest, ALongChainIsCutIntoSeveralCalls) {
  const Program program = computing([](Builder& b) {
    Var x = floats(b, "x", {-1});
    for (int i = 0; i < 100; ++i) x = sin(x) * 0.5 + floats(b, "p" + std::to_string(i), {-1});
    return x;
  });
  EXPECT_LT(std::ranges::count(optimized_calls(program), ' '), 10);
  EXPECT_TRUE(runs_alike(program));
}

TEST(FuseElementwiseTest, ManyValuesCanBeAliveAtOnce) {
  const Program program = computing([](Builder& b) {
    const Var x = cast<double>(floats(b, "x", {50, 7}));
    std::vector<Var> terms;
    terms.reserve(22);
    for (int i = 0; i < 22; ++i)
      terms.push_back(x + b.param("p" + std::to_string(i), {DType::kFloat64, {7}}));
    Var product = x;
    for (const Var& term : terms) product = product * term;
    return product;
  });
  EXPECT_TRUE(runs_alike(program));
}

TEST(FuseElementwiseTest, ConvolutionsAndBatchNormTakeAnEpilogue) {
  for (const char* layout : {"NCHW", "NHWC"}) {
    for (const int64_t groups : {1, 8}) {
      const Program program = computing([&](Builder& b) {
        const bool last = layout[1] == 'H';
        const Var x = floats(b, "x", last ? Shape{-1, 96, 96, 8} : Shape{-1, 8, 96, 96});
        const Var w = floats(b, "w", {8, 8 / groups, 3, 3}), each = floats(b, "each", {8});
        const Var y = apply("conv", {x, w},
                            {{"layout", layout}, {"group", groups}, {"auto_pad", "SAME_UPPER"}});
        const std::vector<Var> normal =
            apply_all("batch_normalization", {y * sigmoid(y), each, each, each, each},
                      {{"layout", layout}, {"training_mode", 1}});
        const Var z = relu(normal[0] + x);
        b.result("mean", normal[1]);
        return z;
      });
      EXPECT_THAT(optimized_calls(program), testing::HasSubstr("conv+sigmoid+mul"));
      EXPECT_THAT(optimized_calls(program), testing::HasSubstr("batch_normalization+add+relu"));
      for (const int64_t images : {1, 2}) {
        EXPECT_TRUE(runs_alike(program, random_feeds(program, 0, images)));
      }
    }
  }
}

TEST(FuseElementwiseTest, RunningStatisticsDoNotComeBetweenBatchNormAndItsRelu) {
  Builder b;
  const nn::BatchNorm norm(b, 4);
  const Var x = b.var(floats(b, "x", {-1, 4}));
  b.repeat(3, [&](Var) { x.assign(relu(norm(x)) + norm.running_mean); });
  b.result("y", x);
  b.result("variance", norm.running_var);
  const Program program = b.build();
  EXPECT_THAT(optimized_calls(program), testing::HasSubstr("batch_normalization+relu"));
  EXPECT_TRUE(runs_alike(program));
  EXPECT_TRUE(runs_alike(program, random_feeds(program, 0, 1)));
}

class FusedKernelTest : public testing::Test {
 protected:
  // Of (a, b): a * b and a * b + b, for a `b` that has the whole shape.
  static std::vector<Value> run(std::vector<Value> args) {
    const auto term = [](ElementProgramBuilder& builder, const char* name, auto a, auto b) {
      return builder.call(Registry::builtin()->kernel(name), {}, std::array{a, b}, DType::kFloat32);
    };
    const Type type(DType::kFloat32, {-1, -1});
    ElementProgramBuilder builder;
    const auto a = builder.argument(type), b = builder.argument(type);
    const auto product = term(builder, "mul", a, builder.sum_like(b, b));
    builder.add_result(product, type);
    builder.add_result(term(builder, "add", product, b), type);
    InlineHost host;
    const CheckedAttributes none;
    std::vector<Value> out(2);
    KernelContext context(host, none, args, out);
    fused_elementwise_kernel(std::move(builder).build())->compute(context);
    return out;
  }

  Tensor any(const Shape& shape) { return random_eighths(random_, shape); }

  std::mt19937 random_{1};
};

TEST_F(FusedKernelTest, ResultsTakeTheBuffersOfDyingArgumentsOnly) {
  std::vector<Value> args{any({9, 100}), any({9, 100})};
  const Tensor kept = args[1].tensor();
  const std::vector<double> before = as_doubles(kept);
  const std::byte* dying = elements(args[0].tensor());
  const std::vector<Value> out = run(std::move(args));
  EXPECT_EQ(elements(out[0].tensor()), dying);
  EXPECT_EQ(as_doubles(kept), before);
}

TEST_F(FusedKernelTest, ItBroadcastsButDeclinesToSum) {
  EXPECT_TRUE(run({any({1, 5}), any({3, 5})})[0].has_value());
  EXPECT_FALSE(run({any({3, 5}), any({1, 5})})[0].has_value());
}

// Ops that give the same bits wherever in a row an element lies, over operands that broadcast in
// every way. Some feeds do not fit.
class RandomChains {
 public:
  explicit RandomChains(uint64_t seed) : random_(seed) {
    for (int64_t axes = pick({1, 2, 3, 4}); axes > 0; --axes)
      whole_.push_back(pick({1, 2, 3, 5, 17}));
    whole_[random_() % whole_.rank()] = pick({0, 4, 16, 70, 700, 1300});
    if (whole_.count() > 400'000) whole_ = {400, 3, 331};
    values_.push_back(operand(true));
    for (int64_t ops = pick({3, 8, 20, 60}); ops > 0; --ops) values_.push_back(next());
    b_.result("y", values_.back());
    for (int i = 0; i < 3; ++i) b_.result("z" + std::to_string(i), earlier());
  }

  Program program() { return b_.build(); }
  const Feeds& feeds() const { return feeds_; }

 private:
  template <class T = int64_t>
  T pick(std::initializer_list<std::type_identity_t<T>> options) {
    return options.begin()[random_() % options.size()];
  }
  bool one_in(int times) { return random_() % times == 0; }

  Var operand(bool is_whole) {
    Shape declared, fed;
    for (int axis = is_whole ? 0 : static_cast<int>(random_() % (whole_.rank() + 1));
         axis < whole_.rank(); ++axis) {
      const int64_t size = !is_whole && one_in(2) ? 1 : whole_[axis];
      const bool is_open = one_in(size == 1 ? 20 : 3);
      declared.push_back(is_open ? -1 : size);
      fed.push_back(is_open && one_in(40) ? size + 1 : size);
    }
    const std::string name = "p" + std::to_string(params_++);
    feeds_[name] = random_eighths(random_, fed);
    return floats(b_, name, declared);
  }

  Var earlier() {
    const size_t back =
        random_() % (one_in(3) ? values_.size() : std::min<size_t>(values_.size(), 2));
    return values_[values_.size() - 1 - back];
  }

  static Var as(const Var& x, DType dtype) {
    return x.type().dtype() == dtype ? x : cast(x, dtype);
  }

  Var next() {
    using enum DType;
    const Var x = earlier();
    const DType dtype = x.type().dtype();
    if (dtype == kBool) return one_in(2) ? cast<float>(!x) : where(x, cast<float>(earlier()), 2);
    const Var other = as(one_in(3) ? operand(one_in(2)) : earlier(), dtype);
    switch (random_() % 12) {
      case 0:
        return cast(x, pick<DType>({kFloat32, kFloat32, kFloat64, kFloat16, kBFloat16, kInt8,
                                    kUint8, kInt32, kInt64, kBool}));
      case 1:
        return apply(pick<const char*>({"less", "equal", "greater_equal"}), {x, other});
      case 2:
        return apply(pick<const char*>({"neg", "abs", "relu", "sign"}), {x});
      case 3:
        return apply(pick<const char*>({"add", "sub", "mul", "div"}), {x, 3});
      case 4:
        return one_in(2) ? clip(x, 0, 2) : leaky_relu(cast<float>(x), 0.25);
      case 5:
        return apply("sum_like", {x + other, one_in(2) ? x : other});
      case 6:
        return apply("expand_like", {one_in(2) ? Operand(other) : Operand(1), x * other});
      case 7:
        return one_in(3) ? x - as(reduce_max(cast<float>(other)), dtype)
                         : where(x > other, x, other);
      default:
        return apply(pick<const char*>({"add", "sub", "mul", "max", "min"}), {x, other});
    }
  }

  std::mt19937 random_;
  Builder b_;
  Shape whole_;
  std::vector<Var> values_;
  Feeds feeds_;
  int params_ = 0;
};

bool are_identical(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() &&
         std::ranges::equal(as_doubles(a), as_doubles(b), [](double x, double y) {
           return x == y || (std::isnan(x) && std::isnan(y));
         });
}

void expect_random_chains_alike(uint64_t first_seed, uint64_t end_seed) {
  for (uint64_t seed = first_seed; seed < end_seed; ++seed) {
    SCOPED_TRACE(seed);
    RandomChains chains(seed);
    const Program program = chains.program();
    const Ending plain = ending_of(program, chains.feeds(), false);
    const Ending fast = ending_of(program, chains.feeds(), true);
    ASSERT_EQ(fast.failure, plain.failure);
    for (const auto& [name, value] : plain.results) {
      ASSERT_TRUE(are_identical(fast.results[name].tensor(), value.tensor()))
          << name << " in " << optimized_calls(program);
    }
  }
}

TEST(FuseElementwiseTest, RandomChainsGiveTheSameValues) { expect_random_chains_alike(0, 60); }
TEST(FuseElementwiseTest, SlowRandomChainsGiveTheSameValues) {
  expect_random_chains_alike(60, 600);
}

}  // namespace
}  // namespace sluice::passes
