// Whole models: folding, feeds and fetches, refusals, files, and use from a builder.
#include <gmock/gmock.h>

#include "compiler/plan.h"
#include "fluid/import.h"
#include "sluice/executor.h"
#include "sluice/fluid.h"
#include "sluice/ops.h"
#include "sluice/stream.h"
#include "support/fluid_writer.h"
#include "support/near.h"
#include "support/outcome.h"
#include "support/scratch.h"

namespace sluice {
namespace {

using fluid_file::Writer;

Program imported(const Writer& model) {
  return fluid::import_bytes(model.program(), model.combined());
}

std::string refusal_of(const Writer& model) {
  return outcome_of<InvalidInput>([&] { imported(model); });
}

// Of its plan.
std::vector<std::string> kernels_of(const Program& program) {
  std::vector<std::string> names;
  const Compiled compiled = compile(program, /*optimize=*/true);
  for (const KernelCall& call : compiled.plan->kernel_calls)
    names.push_back(call.bound.kernel().name);
  return names;
}

class FluidModelTest : public testing::Test {
 protected:
  Tensor any(const Shape& shape) { return random_eighths(random_, shape); }
  Tensor first_result(const Program& program, const Tensor& x) {
    return executor_.run(program, {{"x", x}})["fetch0"].tensor();
  }

  // A convolution, then a bias, a batch norm, a factor, a scale and an activation.
  Writer network(const std::string& conv, const char* activation, const char* layout = "NCHW") {
    const int channels = std::string_view(layout) == "NHWC" ? 3 : 1;
    Writer model;
    model.parameter("w", any({4, 2, 2, 3}))
        .parameter("variance", Tensor({4}, {1.F, 2.F, 3.F, 4.F}));
    for (const char* name : {"own", "bias", "gamma", "beta", "mean", "factor"}) {
      model.parameter(name, any({4}));
    }
    return model.feed("x", Type(DType::kFloat32, {1, 4, 4, 4}))
        .op(conv, {{"Input", "x"}, {"Filter", "w"}, {"Bias", "own"}, {"ResidualData", ""}},
            {{"Output", "c"}},
            {{"groups", 2}, {"data_format", layout}, {"use_cudnn", true}, {"fuse_relu", false}})
        .op("elementwise_add", {{"X", "c"}, {"Y", "bias"}}, {{"Out", "a"}}, {{"axis", channels}})
        .op("batch_norm",
            {{"X", "a"},
             {"Scale", "gamma"},
             {"Bias", "beta"},
             {"Mean", "mean"},
             {"Variance", "variance"}},
            {{"Y", "y"}, {"MeanOut", "mean"}, {"VarianceOut", "variance"}, {"SavedMean", "saved"}},
            {{"epsilon", 0.5}, {"data_layout", layout}, {"is_test", true}})
        .op("elementwise_mul", {{"X", "factor"}, {"Y", "y"}}, {{"Out", "y"}}, {{"axis", channels}})
        .op("scale", {{"X", "y"}}, {{"Out", "y"}},
            {{"scale", 0.5}, {"bias", 1.0}, {"bias_after_scale", false}})
        .op(activation, {{"X", "y"}}, {{"Out", "y"}})
        .fetch("y");
  }

  // x * w + b, where the names sort in another order than they are declared or read.
  static Writer line(const std::string& w = "w_2", const std::string& b = "w_10") {
    return Writer()
        .feed("x", Type(DType::kFloat32, {1, 2}))
        .parameter(w, Tensor({2, 1}, {2.0F, 3.0F}))
        .parameter(b, Tensor({1}, {10.0F}))
        .op("mul", {{"X", "x"}, {"Y", w}}, {{"Out", "y"}})
        .op("elementwise_add", {{"X", "y"}, {"Y", b}}, {{"Out", "y"}})
        .fetch("y");
  }

  void write_separately(const std::string& folder, const Writer& model) const {
    scratch_.write(folder + "/__model__", model.program());
    for (const auto& [name, bytes] : model.records) scratch_.write(folder + "/" + name, bytes);
  }
  // What the model at `path` makes of [[1, 1]], or why it is refused.
  std::string outcome_at(const std::string& path) {
    return outcome_of<InvalidInput>(
        [&] { return first_result(import_fluid(scratch_ / path), Tensor({1, 2}, {1.0F, 1.0F})); });
  }

  static constexpr const char* kFifteen = "FLOAT32[1, 1] [[15]]";
  std::mt19937 random_{1};
  Executor executor_{{.workers = 2}};
  Scratch scratch_;
};

TEST_F(FluidModelTest, WhatFollowsAConvolutionIsFoldedIntoItUnlessItsValuesAreShared) {
  const Tensor x = any({2, 4, 5, 4});
  for (const auto& [conv, activation] :
       {std::pair{"conv2d", "hard_swish"}, {"conv2d", "relu"}, {"conv2d_transpose", "relu"}}) {
    for (const char* layout : {"NCHW", "NHWC"}) {
      SCOPED_TRACE(std::string(conv) + " " + activation + " " + layout);
      const Writer model = network(conv, activation, layout);
      const Program folded = imported(model);
      EXPECT_THAT(kernels_of(folded), testing::Each(testing::AnyOf("conv", "conv_transpose")));
      for (const char* shared : {"c", "a"}) {
        const Program apart = imported(Writer(model).fetch(shared, 1));
        EXPECT_THAT(kernels_of(apart),
                    testing::Contains(testing::StartsWith("batch_normalization")))
            << shared;
        EXPECT_TRUE(is_near(first_result(folded, x), first_result(apart, x))) << shared;
      }
    }
  }
}

TEST_F(FluidModelTest, AnAddendThatVariesAcrossTheImageIsNotTakenForABias) {
  const Writer model = Writer()
                           .feed("x", Type(DType::kFloat32, {1, 1, 1, 2}))
                           .parameter("w", Tensor({2, 1, 1, 1}, {1.0F, 2.0F}))
                           .parameter("b", Tensor({2}, {10.0F, 20.0F}))
                           .op("conv2d", {{"Input", "x"}, {"Filter", "w"}}, {{"Output", "c"}})
                           .op("elementwise_add", {{"X", "c"}, {"Y", "b"}}, {{"Out", "y"}})
                           .fetch("y");
  EXPECT_EQ(to_string(first_result(imported(model), Tensor({1, 1, 1, 2}, {1.0F, 2.0F}))),
            "[[[[11, 22]], [[12, 24]]]]");
}

TEST_F(FluidModelTest, ABiasThatIsReshapedFirstIsFoldedToo) {
  const Program program =
      imported(Writer()
                   .feed("x", Type(DType::kFloat32, {1, 1, 1, 2}))
                   .parameter("w", Tensor({2, 1, 1, 1}, {1.0F, 2.0F}))
                   .parameter("b", Tensor({2}, {10.0F, 20.0F}))
                   .op("conv2d", {{"Input", "x"}, {"Filter", "w"}}, {{"Output", "c"}})
                   .op("reshape2", {{"X", "b"}}, {{"Out", "r"}},
                       {{"shape", std::vector<int64_t>{1, -1, 1, 1}}})
                   .op("elementwise_add", {{"X", "c"}, {"Y", "r"}}, {{"Out", "y"}})
                   .fetch("y"));
  EXPECT_THAT(kernels_of(program), testing::Not(testing::Contains("add")));
  EXPECT_EQ(to_string(first_result(program, Tensor({1, 1, 1, 2}, {1.0F, 2.0F}))),
            "[[[[11, 12]], [[22, 24]]]]");
}

TEST_F(FluidModelTest, ASequenceOfIdsMayHaveAnotherLengthThanDeclared) {
  const Program program =
      imported(Writer()
                   .feed("x", Type(DType::kInt64, {1, 8}))
                   .parameter("w", Tensor({2, 1}, {1.0F, 2.0F}))
                   .op("lookup_table_v2", {{"Ids", "x"}, {"W", "w"}}, {{"Out", "y"}})
                   .fetch("y"));
  EXPECT_EQ(to_string(first_result(program, Tensor({1, 2}, std::vector<int64_t>{1, 0}))),
            "[[[2], [1]]]");
}

TEST_F(FluidModelTest, TheProgramTakesOtherSizesAndSurvivesEveryFormat) {
  const Program program = imported(network("conv2d", "relu"));
  EXPECT_EQ(to_string(program.params()[0].type), "FLOAT32[-1, 4, -1, -1]");
  const Tensor x = any({3, 4, 6, 9}), y = first_result(program, x);
  EXPECT_EQ(y.shape(), (Shape{3, 4, 5, 7}));
  for (const auto format :
       {Program::Format::kText, Program::Format::kJson, Program::Format::kBinary}) {
    EXPECT_EQ(first_result(Program::parse(program.serialize(format), format), x), y);
  }
}

TEST_F(FluidModelTest, FeedsAndFetchesGoByColumnAndAFetchTakesTheValueOfItsMoment) {
  const Type vector(DType::kFloat32, {1});
  const Program program =
      imported(Writer()
                   .feed("0", vector, 1)
                   .feed("a b/\"é\"@GRAD", vector, 0)
                   .op("elementwise_sub", {{"X", "0"}, {"Y", "a b/\"é\"@GRAD"}}, {{"Out", "-1"}})
                   .fetch("-1", 2)
                   .op("scale", {{"X", "-1"}}, {{"Out", "-1"}}, {{"scale", 10.0}})
                   .fetch("-1", 0)
                   .fetch("0", 1));
  EXPECT_EQ(program.params()[0].name, "a b/\"é\"@GRAD");
  std::string results;
  for (const auto& [name, value] : executor_.run(
           program, {{"_0", Tensor({1}, {5.0F})}, {"a b/\"é\"@GRAD", Tensor({1}, {2.0F})}})) {
    results += name + to_string(value);
  }
  EXPECT_EQ(results, "fetch0[30]fetch1[5]fetch2[3]");
}

TEST_F(FluidModelTest, AnIndexGivesAScalarOnlyWhereAModernModelDeclaresOne) {
  const fluid_file::Ints zero{0}, one{1};
  Writer model;
  model.feed("x", Type(DType::kFloat32, {2}))
      .declare("y", 5, {})
      .op("slice", {{"Input", "x"}}, {{"Out", "y"}},
          {{"axes", zero}, {"starts", zero}, {"ends", one}, {"decrease_axis", zero}})
      .fetch("y");
  EXPECT_EQ(imported(model).results()[0].type.shape().rank(), 1);
  model.version = 2'005'000;
  EXPECT_EQ(imported(model).results()[0].type.shape().rank(), 0);
}

TEST_F(FluidModelTest, ABuilderCallsItInAParallelMapThatSkipsFailures) {
  const Program model = imported(network("conv2d", "hard_swish"));
  const Tensor images = any({6, 4, 4, 4});
  Builder b;
  b.include("model", model);
  const Var skipped = b.var(0), all = b.var(0, Type(DType::kFloat32, {-1, 4, 3, 2}));
  const auto infer = [&](Var batch) { return b.call("model", {batch})[0]; };
  batches({b.constant(images)}, {.size = 2})
      .map(infer, {.workers = 3, .skipped = skipped})
      .for_each([&](Var y) { all.assign(concat({all, y})); });
  b.result("all", all);
  EXPECT_EQ(executor_.run(b.build())["all"].tensor(), first_result(model, images));
}

TEST_F(FluidModelTest, EverythingThatIsMissingIsListedAtOnce) {
  Writer model = line();
  model.declare("half", 4, {1}, true)
      .op("channel_create", {}, {{"Out", "ch"}})
      .op("channel_send", {{"Channel", "ch"}, {"X", "y"}}, {})
      .op("channel_send", {{"Channel", "ch"}, {"X", "y"}}, {})
      .op("conv2d", {{"Input", "x"}, {"Filter", "half"}, {"ResidualData", "y"}}, {{"Output", "c"}},
          {{"fuse_activation", "gelu"}, {"fuse_relu", true}, {"padding_algorithm", "FULL"}})
      .op("batch_norm", {{"X", "c"}}, {{"Y", "n"}, {"SavedMean", "m"}}, {{"is_test", false}})
      .op("relu", {{"X", "m"}}, {{"Out", "w_2"}}, {{"novelty", 3}})
      .op("go", {}, {})
      .next_block()
      .op("select", {}, {});
  EXPECT_EQ(refusal_of(model), R"(<model>: the model needs what sluice does not support:
  an update of the parameter "w_2"
  tensors of FLOAT16
  the attribute "fuse_activation" of conv2d, as "gelu"
  the attribute "fuse_relu" of conv2d, as true
  the attribute "is_test" of batch_norm, as false
  the attribute "novelty" of relu, as 3
  the attribute "padding_algorithm" of conv2d, as "FULL"
  the input "ResidualData" of conv2d
  the op "channel_create"
  the op "channel_send"
  the op "go"
  the op "select"
  the output "SavedMean" of batch_norm)");
}

TEST_F(FluidModelTest, AMalformedModelIsRefusedWithTheOpAndTheCause) {
  const std::vector<std::pair<Writer, const char*>> cases{
      {line().op("relu", {{"X", "z"}}, {{"Out", "r"}}), "op 5 (relu): it reads \"z\", which"},
      {line().op("relu", {}, {{"Out", "r"}}), "op 5 (relu): the input \"X\" is missing"},
      {line().op("relu", {{"X", "y"}}, {}), "op 5 (relu): its output \"Out\" must be one"},
      {line().op("softmax", {{"X", "y"}}, {{"Out", "r"}}, {{"axis", "1"}}), "\"axis\" must be"},
      {line().op("mul", {{"X", "x"}, {"Y", "x"}}, {{"Out", "r"}}, {{"x_num_col_dims", 2}}),
       "op 5 (mul): x_num_col_dims is 2"},
      {line().op("matmul", {{"X", "w_2"}, {"Y", "w_2"}}, {{"Out", "r"}}), "op 5 (matmul): kernel"},
      {line().fetch("x"), "op 5 (fetch): it needs a \"col\" of its own"},
      {line().declare("x", 5, {}), "\"x\" is declared twice"},
      {Writer(), "it has no fetch op"},
  };
  for (const auto& [model, cause] : cases) EXPECT_TRUE(says(refusal_of(model), cause));
}

TEST_F(FluidModelTest, EachLayoutOfFilesIsFoundFromTheFolderOrTheProgramFile) {
  const Writer model = line("dense/w_2");
  write_separately("separate", model);
  scratch_.write("separate/params", "an unused extra");
  scratch_.write("modern/._net.pdmodel", "what an archiver left");
  for (const auto& [program, parameters] : {std::pair{"modern/net.pdmodel", "modern/net.pdiparams"},
                                            {"old/__model__", "old/__params__"},
                                            {"plain/model", "plain/params"},
                                            {"mixed/__model__", "mixed/net.pdiparams"}}) {
    scratch_.write(program, line().program());
    scratch_.write(parameters, line().combined());
    EXPECT_EQ(outcome_at(program), kFifteen);
  }
  for (const char* path : {"separate", "separate/__model__", "modern", "old", "plain", "mixed"}) {
    EXPECT_EQ(outcome_at(path), kFifteen) << path;
  }
  scratch_.write("modern/other.pdmodel", model.program());
  EXPECT_TRUE(says(outcome_at("modern"), "to read: net.pdmodel, other.pdmodel"));
  EXPECT_TRUE(says(outcome_at("modern/other.pdmodel"), "other.pdiparams: cannot read"));
  EXPECT_TRUE(says(outcome_at("separate/dense"), "has no __model__ or .pdmodel file"));
  EXPECT_TRUE(says(outcome_at("old/__params__"), "__params__: it is not a Fluid program"));
}

TEST_F(FluidModelTest, AModelOfPaddle3IsNamedForWhatItIsWithTheCure) {
  const std::string json = R"({"base_code":{"magic":"pir","version":1},"program":{}})";
  scratch_.write("usual/inference.json", json);
  scratch_.write("named/net.json", json);
  scratch_.write("named/net.pdiparams", "");
  scratch_.write("named/config.json", "{}");
  for (const char* path : {"usual", "usual/inference.json", "named"}) {
    EXPECT_TRUE(says(outcome_at(path), ".json: it is a model in the JSON format of Paddle 3"));
    EXPECT_TRUE(says(outcome_at(path), "FLAGS_enable_pir_api=0"));
  }
  EXPECT_TRUE(says(outcome_at("named/config.json"), "it is not a Fluid program"));
  scratch_.write("usual/inference.pdmodel", line().program());
  scratch_.write("usual/inference.pdiparams", line().combined());
  EXPECT_EQ(outcome_at("usual"), kFifteen);
}

TEST_F(FluidModelTest, ABadParameterFileIsRefusedByName) {
  using fluid_file::raw, fluid_file::record;
  const std::string good = line().records["w_2"];
  const std::string with_offsets = raw(0) + raw(int64_t{1}) + raw(int64_t{8}) + raw(int64_t{0});
  const std::vector<std::pair<std::string, std::string>> cases{
      {with_offsets + good.substr(12), kFifteen},
      {good.substr(0, good.size() - 1), "m/w_2: parameter \"w_2\": the file is cut short"},
      {"", "m/w_2: parameter \"w_2\": the file is cut short"},
      {raw(0) + raw(int64_t{-1}) + raw(int64_t{-1}), "the file is cut short"},
      {good + "x", "m/w_2: the file goes on for 1 byte after the parameter \"w_2\""},
      {"version https://git-lfs", "m/w_2: parameter \"w_2\": it is not a saved tensor"},
      {record(any({1, 2})), "holds FLOAT32[1, 2], but the model declares FLOAT32[2, 1]"},
      {record(Tensor({2, 1}, {1, 2})), "holds INT32[2, 1], but"},
  };
  write_separately("m", line());
  for (const auto& [bytes, outcome] : cases) {
    scratch_.write("m/w_2", bytes);
    EXPECT_TRUE(says(outcome_at("m"), outcome));
  }
  std::filesystem::remove(scratch_ / "m/w_2");
  EXPECT_TRUE(says(outcome_at("m"), "the parameter \"w_2\" has no file"));

  const std::string program = line().program(), all = line().combined();
  for (size_t size = 0; size < all.size(); ++size) {
    EXPECT_TRUE(
        says(outcome_of<InvalidInput>([&] { fluid::import_bytes(program, all.substr(0, size)); }),
             size < all.size() - good.size() ? "\"w_10\": the file is cut"
                                             : "\"w_2\": the file is cut"));
  }
}

TEST_F(FluidModelTest, ANameNeverLeadsOutOfTheFolder) {
  const std::string outside = scratch_.write("secret", line().records["w_2"]);
  write_separately("m", line());
  std::filesystem::create_directory_symlink(scratch_.folder(), scratch_ / "m/link");
  for (const std::string& name :
       {outside, std::string("../secret"), std::string("link/secret"), std::string("w_2\0x", 5)}) {
    scratch_.write("m/__model__", line(name).program());
    EXPECT_TRUE(says(outcome_at("m"), "has no file in the model's folder")) << name;
  }
}

TEST_F(FluidModelTest, DamagedBytesAreImportedOrRefusedButNothingElse) {
  const Writer model = network("conv2d_transpose", "relu");
  int refused = 0;
  for (int turn = 0; turn < 300; ++turn) {
    std::string program = model.program();
    program[random_() % program.size()] ^= static_cast<char>(1 << random_() % 8);
    refused +=
        outcome_of<InvalidInput>([&] { fluid::import_bytes(program, model.combined()); }) != "ok";
  }
  EXPECT_GT(refused, 100);
  EXPECT_LT(refused, 300);
}

}  // namespace
}  // namespace sluice
