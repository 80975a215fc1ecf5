#include "onnx/support.h"
#include "sluice/ops.h"
#include "sluice/optim.h"

namespace sluice::onnx_file {
namespace {

using testing::HasSubstr;

// A convolution, a batch norm and a head, with the shape arithmetic that exporters write.
class OnnxTrainingTest : public OnnxTest {
 protected:
  OnnxTrainingTest() {
    const Tensor ones({4}, std::vector<float>(4, 1));
    graph_.input("x", floats({-1, 2, 3, 3}))
        .weight("conv.weight", random_eighths(random_, {4, 2, 3, 3}))
        .weight("bn.weight", ones)
        .weight("bn.bias", random_eighths(random_, {4}))
        .weight("bn.mean", random_eighths(random_, {4}))
        .weight("bn.var", Tensor({4}, std::vector<float>(4, 16)))
        .weight("half", Tensor(0.5F))
        .weight("12", random_eighths(random_, {3, 4}))
        .integers("rows", {0, -1})
        .op("Conv", {"x", "conv.weight"}, {"a"})
        .op("BatchNormalization", {"a", "bn.weight", "bn.bias", "bn.mean", "bn.var"}, {"b"})
        .op("Tanh", {"b"}, {"c"})
        .op("Mul", {"c", "half"}, {"d"})
        .op("Reshape", {"d", "rows"}, {"features"})
        .op("Gemm", {"features", "12"}, {"y"}, {{"transB", 1}})
        .output("y");
  }

  static Names names_of(const nn::Weights& weights) {
    Names names;
    for (const auto& [name, weight] : weights) names.push_back(name);
    return names;
  }

  std::mt19937 random_{5};
  Graph graph_;
  const Tensor x_ = random_eighths(random_, {6, 2, 3, 3});
};

TEST_F(OnnxTrainingTest, WeightsAreParametersAndStatisticsAreBuffers) {
  Builder b;
  const nn::OnnxModel model(b, file(graph_.model()));
  EXPECT_EQ(names_of(model.parameters()), (Names{"conv.weight", "bn.weight", "bn.bias", "_12"}));
  EXPECT_EQ(model.state().size(), 6);
  b.result("y", model(b.constant(x_)));
  EXPECT_TRUE(is_near(y(b.build(), {}), y(imported(graph_.model()), {{"x", x_}})));
}

TEST_F(OnnxTrainingTest, MasksAndNormalizersAreNotTrainedAndAnExportersMarksCount) {
  const Tensor pair({2}, {1.F, 2.F});
  Graph graph;
  graph.input("x", floats({2}))
      .weight("mean", pair)
      .weight("table", pair)
      .weight("gain", pair)
      .weight("mask", Tensor({2}, {0.F, -INFINITY}))
      .op("Sub", {"x", "mean"}, {"a"})
      .op("Mul", {"a", "gain"}, {"b"})
      .op("Sum", {"b", "table", "mask"}, {"y"})
      .output("y");
  Builder b;
  EXPECT_EQ(names_of(nn::OnnxModel(b, file(graph.model())).parameters()), (Names{"table", "gain"}));
  const std::string mark = bytes_field(1, "pkg.torch.export.graph_signature.InputSpec.kind") +
                           bytes_field(2, "PARAMETER");
  graph.add(13, bytes_field(1, "gain") + bytes_field(4, mark));
  EXPECT_EQ(names_of(nn::OnnxModel(b, file(graph.model())).parameters()), Names{"gain"});
}

TEST_F(OnnxTrainingTest, ItLearnsAndItsSavedStateGoesBackIntoTheModel) {
  Builder b;
  const nn::OnnxModel model(b, file(graph_.model()));
  const Var x = b.constant(x_), labels = b.constant(Tensor({6}, Ints{0, 1, 2, 2, 1, 0}));
  b.result("before", cross_entropy(model(x), labels));
  const optim::Adam adam(model, {.rate = 0.05});
  b.repeat(100, [&] { adam.minimize(cross_entropy(model(x), labels)); });
  b.result("after", cross_entropy(model(x), labels));
  b.result("y", model(x));
  model.state().save(b.constant(folder_ / "tuned.safetensors"));
  const Results results = executor_.run(b.build());
  EXPECT_GT(results["before"].tensor().item<float>(), 0.8);
  EXPECT_LT(results["after"].tensor().item<float>(), 0.1);

  const OnnxOptions tuned{.state = folder_ / "tuned.safetensors"};
  EXPECT_TRUE(
      is_near(y(imported(graph_.model(), tuned), {{"x", x_}}), results["y"].tensor(), 1e-4));
  const std::string other = Graph().weight("y", Tensor(1.F)).output("y").model();
  EXPECT_THAT(refusal(other, tuned), HasSubstr("it has no weight"));
}

TEST_F(OnnxTrainingTest, InnerValuesCanBeAskedForEvenIfTheHeadIsNotSupported) {
  graph_.op("Det", {"features"}, {"determinant"}).output("determinant");
  Builder b;
  const nn::OnnxModel model(b, file(graph_.model()));
  const Var x = b.constant(x_);
  EXPECT_EQ(model.run({x}, {"features"})[0].type(), floats({6, 4}));
  EXPECT_THAT(outcome_of<InvalidProgram>([&] { model.run({x}); }), HasSubstr("the op \"Det\""));
  EXPECT_THAT(outcome_of<InvalidProgram>([&] { model.run({x}, {"feature"}); }),
              HasSubstr("nothing defines the value \"feature\""));
  EXPECT_THAT(outcome_of<InvalidProgram>([&] { model.run({x, x}, {"y"}); }),
              HasSubstr("it takes 1 input, not 2"));
}

}  // namespace
}  // namespace sluice::onnx_file
