// The examples of docs/onnx.md.
#include "manual/example.h"
#include "manual/toy_problem.h"
#include "support/onnx_writer.h"

namespace sluice {
namespace {

// "model.onnx" returns the first two of its four input columns.
class OnnxExample : public Example {
 protected:
  OnnxExample() {
    scratch.write("model.onnx",
                  onnx_file::Graph()
                      .input("input", {DType::kFloat32, {-1, 4}})
                      .weight("w", Tensor({4, 2}, std::vector<float>{1, 0, 0, 1, 0, 0, 0, 0}))
                      .op("MatMul", {"input", "w"}, {"logits"})
                      .output("logits")
                      .model());
  }

  Builder b;
};

TEST_F(OnnxExample, AModelIsAStageOfAPipeline) {
  const Var inputs = fill(b, 1.0, {20, 4});
#include "onnx/stage.inc"
  Var total = b.var(0.0);
  b.for_each(scores, [&](Var batch) { total += reduce_sum(batch); });
  EXPECT_EQ(final_scalar(total), 40);
}

TEST_F(OnnxExample, AModelAnswersRequests) {
  b.include("model", import_onnx("model.onnx"));
  const auto classify = [&](Var batch) { return b.call("model", {batch})[0]; };
  const Var requests =
      b.channel(request_elements({{DType::kFloat32, {4}}}, {{DType::kFloat32, {2}}}));
  b.go([&] {
#include "onnx/serve.inc"
  });
  const Var answer = ask(requests, {fill(b, 3.0, {4})})[0];
  b.close(requests);
  EXPECT_EQ(final_scalar(reduce_sum(answer)), 6);
}

TEST_F(OnnxExample, TunedWeightsAreImportedAgain) {
  const ToyProblem toy(b);
  const Stream& train = toy.train;
#include "onnx/fine_tune.inc"
  const double trained = final_scalar(reduce_max(model(fill(b, 1.0, {1, 4}))));
  EXPECT_NE(trained, 1);
  const Results results = Executor().run(import_onnx("model.onnx", {.state = "tuned.safetensors"}),
                                         {{"input", Tensor({1, 4}, std::vector<float>(4, 1))}});
  EXPECT_NEAR(std::ranges::max(results["logits"].tensor().values<float>()), trained, 1e-6);
}

}  // namespace
}  // namespace sluice
