#include <functional>

#include "passes/after.h"
#include "sluice/ops.h"

namespace sluice::passes {
namespace {

// Of the norm's result, and of another tensor of that shape.
using AfterNorm = std::function<Var(const Var& z, const Var& other)>;

// Gives a loss of a batch norm in training, its gradients and the running variance.
Program trained_norm(const Shape& shape, const AfterNorm& follow, const Shape& other_shape) {
  Builder b;
  const Shape each{shape[shape.rank() - 1]};
  const Var x = floats(b, "x", shape), other = floats(b, "other", other_shape);
  const Var scale = floats(b, "scale", each), bias = floats(b, "bias", each);
  const Var running = floats(b, "running", each), weights = floats(b, "weights", shape);
  const std::vector<Var> norm = apply_all("batch_normalization", {x, scale, bias, running, running},
                                          {{"training_mode", 1}, {"layout", "NHWC"}});
  const Var y = follow(norm[0], other);
  // A softmax keeps the rest out of the chain of elementwise ops.
  const Var loss = reduce_sum(apply("softmax", {y}) * weights);
  const std::vector<Var> slopes = gradients(loss, {x, scale, bias, other});
  b.result("loss", loss);
  b.result("variance", norm[2]);
  for (size_t i = 0; i < slopes.size(); ++i) b.result("d" + std::to_string(i), slopes[i]);
  return b.build();
}

Program trained_norm(const Shape& shape, const AfterNorm& follow) {
  return trained_norm(shape, follow, shape);
}

bool holds(const std::string& text, const char* part) {
  return text.find(part) != std::string::npos;
}

Var relu_of_sum(const Var& z, const Var& other) { return relu(z + other); }

TEST(FuseNormsTest, TheGradientTakesInThoseOfTheOpsAfterTheNorm) {
  const Program program = trained_norm({2, 3, 3, 5}, relu_of_sum);
  EXPECT_PRED2(holds, optimized_calls(program), "batch_normalization+add+relu");
  EXPECT_PRED2(holds, optimized_calls(program), "relu_grad+batch_normalization_grad");
  EXPECT_TRUE(runs_alike(program));
}

TEST(FuseNormsTest, TheArgumentOfAnActivationIsNotStored) {
  const Program program =
      trained_norm({2, 3, 3, 5}, [](const Var& z, const Var&) { return z * sigmoid(z); });
  // The activation, two running statistics and the coefficients.
  const std::regex four_results(R"((^|; )([%\w]+, ){3}[%\w]+ = batch_norm_with_coefficients_elem)");
  EXPECT_TRUE(std::regex_search(optimized(program), four_results)) << optimized(program);
}

TEST(FuseNormsTest, AnyActivationGivesTheGradientsThatItWouldAlone) {
  const std::vector<AfterNorm> activations{
      relu_of_sum,
      [](const Var& z, const Var&) { return z; },
      [](const Var& z, const Var&) { return clip(z, -0.3, 1.1); },
      [](const Var& z, const Var&) { return hard_swish(z * 3); },
      [](const Var& z, const Var&) { return silu(z); },
      [](const Var& z, const Var&) { return apply("gelu", {z}); },
      [](const Var& z, const Var&) { return cast<float>(tanh(cast<double>(z))); },
      [](const Var& z, const Var&) { return sin(cos(sin(cos(sin(cos(sin(cos(z)))))))); },
      [](const Var& z, const Var& other) { return tanh(z * other) + z; },
  };
  // Rows of several pixels, sizes that are not known, and rows of one pixel.
  for (const Shape& shape : {Shape{2, 3, 3, 5}, {-1, -1, 4, 16}, {4, 530}}) {
    for (size_t i = 0; i < activations.size(); ++i) {
      const Program program = trained_norm(shape, activations[i]);
      EXPECT_PRED2(holds, optimized(program), "batch_norm_grad_fused") << i;
      EXPECT_TRUE(runs_alike(program)) << i << " on " << to_string(shape);
    }
  }
  EXPECT_TRUE(runs_alike(trained_norm({7, 20, 21, 24}, relu_of_sum)));
}

TEST(FuseNormsTest, SizesThatBroadcastOrClashEndAsWritten) {
  const auto product = [](const Var& z, const Var& other) { return tanh(z) * other; };
  const Program program = trained_norm({-1, 4}, product);
  std::mt19937 random(1);
  for (const int64_t rows : {1, 2}) {
    Feeds feeds = random_feeds(program);
    feeds["other"] = random_eighths(random, {rows, 4});
    EXPECT_TRUE(runs_alike(program, feeds));
  }
  EXPECT_TRUE(runs_alike(program, random_feeds(program, 0, 0)));
  EXPECT_TRUE(runs_alike(trained_norm({3, 4}, product, {4})));
}

TEST(FuseNormsTest, XMayBeItsOwnIncomingGradient) {
  EXPECT_TRUE(runs_alike(computing([](Builder& b) {
    const Var x = tanh(floats(b, "x", {5, 3})), each = floats(b, "each", {3});
    const Var z =
        apply_all("batch_normalization", {x, each, each, each, each}, {{"training_mode", 1}})[0];
    return apply("batch_normalization_grad", {x, x, each, each, each},
                 {{"training_mode", 1}, {"of", 0}}) +
           z;
  })));
}

TEST(FuseNormsTest, ResidualBlocksTrainAsWrittenAndAlikeOnAnyNumberOfWorkers) {
  Builder b;
  const Var x = floats(b, "x", {6, 8, 14, 14}), w = floats(b, "w", {8, 8, 3, 3}) / 8;
  const Var point = floats(b, "point", {8, 8, 1, 1}), scale = floats(b, "scale", {8});
  const auto layer = [&](const Var& in, const Var& weights) {
    const Var y = apply("conv", {in, weights}, {{"auto_pad", "SAME_UPPER"}});
    return apply_all("batch_normalization", {y, scale, scale, scale, scale},
                     {{"training_mode", 1}})[0];
  };
  const Var first = tanh(layer(x, w)), main = layer(first, w);
  const Var second = tanh(main + layer(first, point));
  const Var third = tanh(layer(second, w) + second);
  const std::vector<Var> slopes = gradients(reduce_mean(third * third), {w, point});
  b.result("dw", slopes[0]);
  b.result("dpoint", slopes[1]);
  const Program program = b.build();
  EXPECT_FALSE(holds(optimized(program), "batch_normalization_grad"));
  const Feeds feeds = random_feeds(program);
  EXPECT_TRUE(runs_alike(program, feeds));
  EXPECT_TRUE(are_near(Executor({.workers = 1}).run(program, feeds),
                       Executor({.workers = 3}).run(program, feeds), 0));
}

}  // namespace
}  // namespace sluice::passes
