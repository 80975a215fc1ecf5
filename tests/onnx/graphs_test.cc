// Ports, free sizes, control flow and functions, which ONNX's tests of single nodes leave out.
#include "onnx/support.h"
#include "sluice/builder.h"

namespace sluice::onnx_file {
namespace {

using testing::ElementsAre;
using testing::Field;
using testing::HasSubstr;
using OnnxGraphsTest = OnnxTest;

TEST_F(OnnxGraphsTest, InputsAndOutputsKeepTheirOrderAndNames) {
  const Program program = imported(Graph()
                                       .input("z/in:0", floats({-1, 2}))
                                       .input("w", floats({}))
                                       .input("7", floats({}))
                                       .weight("w", Tensor(2.F))
                                       .op("Mul", {"a", "w"}, {"b"})
                                       .op("Sub", {"z/in:0", "7"}, {"a"})
                                       .output("b")
                                       .output("a")
                                       .model());
  const auto named = [](const char* name) { return Field(&Program::Variable::name, name); };
  EXPECT_THAT(program.params(), ElementsAre(named("z/in:0"), named("_7")));
  EXPECT_THAT(program.results(), ElementsAre(named("b"), named("a")));
  const Feeds feeds{{"z/in:0", Tensor({1, 2}, {3.F, 4.F})}, {"_7", Tensor(1.F)}};
  for (const auto format : {Program::Format::kBinary, Program::Format::kSource}) {
    const Results results = executor_.run(Program::parse(program.serialize(format), format), feeds);
    EXPECT_EQ(typed_text(results["b"].tensor()), "FLOAT32[1, 2] [[4, 6]]");
  }
}

TEST_F(OnnxGraphsTest, ShapesThatAreComputedFromFreeSizesWorkForEachFeed) {
  const Program program = imported(Graph()
                                       .input("x", floats({-1, -1, 4}))
                                       .integers("first", {0})
                                       .integers("rest", {-1, 2})
                                       .op("Shape", {"x"}, {"sizes"})
                                       .op("Gather", {"sizes", "first"}, {"rows"})
                                       .op("Concat", {"rows", "rest"}, {"wanted"}, {{"axis", 0}})
                                       .op("Reshape", {"x", "wanted"}, {"y"})
                                       .output("y")
                                       .model());
  EXPECT_EQ(to_string(program.results()[0].type), "FLOAT32[-1, -1, 2]");
  for (const int64_t n : {1, 3}) {
    const Tensor x = Tensor::zeros(DType::kFloat32, {n, n + 1, 4});
    EXPECT_EQ(y(program, {{"x", x}}).shape(), (Shape{n, 2 * n + 2, 2}));
  }
}

TEST_F(OnnxGraphsTest, AShapeMayBeCollectedInAList) {
  const Program program =
      imported(Graph()
                   .input("x", floats({-1}))
                   .integers("one", {1})
                   .op("Shape", {"x"}, {"size"})
                   .op("SequenceConstruct", {"one"}, {"first"})
                   .op("SequenceInsert", {"first", "size"}, {"both"})
                   .op("ConcatFromSequence", {"both"}, {"wanted"}, {{"axis", 0}})
                   .op("Reshape", {"x", "wanted"}, {"y"})
                   .output("y")
                   .model());
  EXPECT_EQ(y_text(program, {{"x", Tensor({2}, {1.F, 2.F})}}), "FLOAT32[1, 2] [[1, 2]]");
}

TEST_F(OnnxGraphsTest, AGivenShapeReplacesTheDeclaredOne) {
  const std::string model =
      Graph().input_without_shape("x", 1).op("Neg", {"x"}, {"y"}).output("y").model();
  EXPECT_EQ(imported(model, {.shapes = {{"x", {-1, 3}}}}).results()[0].type, floats({-1, 3}));
  EXPECT_THAT(refusal(model, {.shapes = {{"X", {1}}}}), HasSubstr("it has no input \"X\""));
}

TEST_F(OnnxGraphsTest, AnOpMeansWhatItsOpsetSays) {
  const Graph graph =
      Graph().input("x", floats({1, 2, 2})).op("Softmax", {"x"}, {"y"}, {{"axis", 1}}).output("y");
  const Feeds feeds{{"x", Tensor::zeros(DType::kFloat32, {1, 2, 2})}};
  EXPECT_FLOAT_EQ(y(imported(graph.model(7)), feeds).values<float>()[0], 0.25F);
  EXPECT_FLOAT_EQ(y(imported(graph.model(13)), feeds).values<float>()[0], 0.5F);
}

Graph choosing(const Graph& then, const Graph& otherwise) {
  return Graph()
      .input("c", DType::kBool)
      .input("x", floats({-1}))
      .op("If", {"c"}, {"y"}, {{"then_branch", then}, {"else_branch", otherwise}})
      .output("y");
}

TEST_F(OnnxGraphsTest, BranchesReadOuterValuesAndMayGiveOtherSizes) {
  const Graph twice = Graph().op("Concat", {"x", "x"}, {"t"}, {{"axis", 0}}).output("t");
  const Graph fixed = Graph().weight("t", Tensor({1}, {9.F})).output("t");
  const Program program = imported(choosing(twice, fixed).model());
  const Tensor x({1}, {1.F});
  EXPECT_EQ(y_text(program, {{"c", Tensor(true)}, {"x", x}}), "FLOAT32[2] [1, 1]");
  EXPECT_EQ(y_text(program, {{"c", Tensor(false)}, {"x", x}}), "FLOAT32[1] [9]");
}

TEST_F(OnnxGraphsTest, OfTwoBranchesOfOtherRanksOneRunsAndTheOtherSaysWhyNot) {
  const Graph same = Graph().op("Identity", {"x"}, {"t"}).output("t");
  const Graph scalar = Graph().op("ReduceMax", {"x"}, {"t"}, {{"keepdims", 0}}).output("t");
  const Program program = imported(choosing(same, scalar).model());
  const Tensor x({1}, {1.F});
  EXPECT_EQ(y_text(program, {{"c", Tensor(true)}, {"x", x}}), "FLOAT32[1] [1]");
  EXPECT_THAT(y_text(program, {{"c", Tensor(false)}, {"x", x}}), HasSubstr("rank"));
}

TEST_F(OnnxGraphsTest, ALoopEndsOnItsCountOrItsConditionAndStacksEachTurn) {
  const Graph body = Graph()
                         .input("turn", DType::kInt64)
                         .input("going", DType::kBool)
                         .input("v", floats({}))
                         .op("Add", {"v", "v"}, {"next"})
                         .op("Less", {"next", "limit"}, {"more"})
                         .output("more")
                         .output("next")
                         .output("v");
  const Program program =
      imported(Graph()
                   .input("count", DType::kInt64)
                   .input("limit", floats({}))
                   .weight("yes", Tensor(true))
                   .weight("one", Tensor(1.F))
                   .op("Loop", {"count", "yes", "one"}, {"last", "y"}, {{"body", body}})
                   .output("y")
                   .model());
  const auto turns = [&](int64_t count, float limit) {
    return y_text(program, {{"count", Tensor(count)}, {"limit", Tensor(limit)}});
  };
  EXPECT_EQ(turns(3, 100), "FLOAT32[3] [1, 2, 4]");
  EXPECT_EQ(turns(100, 10), "FLOAT32[4] [1, 2, 4, 8]");
  EXPECT_EQ(turns(0, 10), "FLOAT32[0] []");
}

TEST_F(OnnxGraphsTest, AShortLoopMayChangeRanksOrStopEarly) {
  const auto looping = [&](Graph body) {
    body.input("turn", DType::kInt64).input("going", DType::kBool).input_without_shape("v", 1);
    return imported(Graph()
                        .input("x", floats({}))
                        .weight("three", Tensor(int64_t{3}))
                        .weight("yes", Tensor(true))
                        .weight("ten", Tensor(10.F))
                        .integers("first", {0})
                        .op("Loop", {"three", "yes", "x"}, {"y"},
                            {{"body", body.output("more").output("next")}})
                        .output("y")
                        .model());
  };
  const Program growing = looping(
      Graph().op("Unsqueeze", {"v", "first"}, {"next"}).op("Identity", {"going"}, {"more"}));
  EXPECT_EQ(y_text(growing, {{"x", Tensor(1.F)}}), "FLOAT32[1, 1, 1] [[[1]]]");
  const Program adding = looping(Graph()
                                     .op("CastLike", {"turn", "v"}, {"t"})
                                     .op("Sum", {"v", "v", "t"}, {"next"})
                                     .op("Less", {"next", "ten"}, {"more"}));
  EXPECT_EQ(y(adding, {{"x", Tensor(1.F)}}), Tensor(12.F));
  EXPECT_EQ(y(adding, {{"x", Tensor(3.F)}}), Tensor(13.F));
  EXPECT_EQ(y(adding, {{"x", Tensor(5.F)}}), Tensor(10.F));
}

TEST_F(OnnxGraphsTest, FunctionsNestAndPassAttributesOn) {
  const std::string model =
      Graph()
          .input("a", floats({2}))
          .op("own.Twice", {"a"}, {"y"}, {{"factor", 0.5}})
          .output("y")
          .model() +
      function("Twice", {node("own.Leak", {"x"}, {"t"}, {{"slope", Setting::callers("factor")}}),
                         node("own.Leak", {"t"}, {"y"}, {{"slope", 3.0}})}) +
      function("Leak", {node("LeakyRelu", {"x"}, {"y"}, {{"alpha", Setting::callers("slope")}})});
  EXPECT_EQ(y_text(imported(model), {{"a", Tensor({2}, {-2.F, 2.F})}}), "FLOAT32[2] [-3, 2]");
}

TEST_F(OnnxGraphsTest, ADynamicallyQuantizedProductIsCloseToTheFloatOne) {
  const Program program =
      imported(Graph()
                   .input("x", floats({-1, 2}))
                   .weight("w", Tensor({2, 2}, std::vector<int8_t>{100, -50, 20, 127}))
                   .weight("w_scale", Tensor(0.01F))
                   .op("DynamicQuantizeLinear", {"x"}, {"bytes", "x_scale", "x_zero"})
                   .op("MatMulInteger", {"bytes", "w", "x_zero"}, {"sums"})
                   .op("Cast", {"sums"}, {"wide"}, {{"to", 1}})
                   .op("Mul", {"x_scale", "w_scale"}, {"scale"})
                   .op("Mul", {"wide", "scale"}, {"y"})
                   .output("y")
                   .model());
  EXPECT_TRUE(is_near(y(program, {{"x", Tensor({1, 2}, {1.F, -2.F})}}),
                      Tensor({1, 2}, {0.6F, -3.04F}), 0.01));
}

TEST_F(OnnxGraphsTest, AFailureInARunNamesTheNode) {
  const Program program = imported(Graph()
                                       .input("x", floats({-1}))
                                       .input("i", DType::kInt64)
                                       .op("Neg", {"x"}, {"a"})
                                       .op("Gather", {"a", "i"}, {"y"})
                                       .output("y")
                                       .model());
  EXPECT_THAT(y_text(program, {{"x", Tensor({1}, {1.F})}, {"i", Tensor(int64_t{5})}}),
              HasSubstr("Gather:2"));
}

}  // namespace
}  // namespace sluice::onnx_file
