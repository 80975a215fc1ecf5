// One op at a time, against values that were worked out from Paddle's definitions.
#include <cfloat>

#include "fluid/import.h"
#include "sluice/executor.h"
#include "support/fluid_writer.h"
#include "support/near.h"
#include "support/outcome.h"

namespace sluice {
namespace {

using fluid_file::Ints;
using Floats = std::vector<float>;
using Reals = std::vector<double>;

Tensor floats(const Shape& shape, const Floats& values) { return {shape, values}; }
Tensor ids(const Shape& shape, const Ints& values) { return {shape, values}; }
Tensor sizes(const std::vector<int32_t>& values) { return {{std::ssize(values)}, values}; }

// 1, 2, 3 and so on.
Tensor counting(const Shape& shape) {
  Floats values(shape.count());
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i + 1);
  return {shape, values};
}

struct OpCase {
  std::string type;
  std::vector<std::pair<std::string, Tensor>> inputs;
  fluid_file::Settings settings;
  Tensor expected;
};

enum class Source { kFeeds, kParameters, kConvolutions };

// After an identity convolution, the plan may hold a tensor of four axes with its channels last.
Tensor run_op(const OpCase& test, Source source) {
  fluid_file::Writer model;
  fluid_file::Slots slots;
  Feeds feeds;
  for (const auto& [slot, value] : test.inputs) {
    const std::string name = "in" + std::to_string(slots.size());
    slots.emplace_back(slot, name);
    if (source == Source::kParameters) {
      model.parameter(name, value);
      continue;
    }
    model.feed(name, {value.dtype(), value.shape()}, static_cast<int>(feeds.size()));
    feeds[name] = value;
    if (source != Source::kConvolutions || value.shape().rank() != 4) continue;
    const int64_t channels = value.shape()[1];
    model.parameter(name + ".w", floats({channels, 1, 1, 1}, Floats(channels, 1)))
        .op("depthwise_conv2d", {{"Input", name}, {"Filter", name + ".w"}}, {{"Output", name}},
            {{"groups", static_cast<int>(channels)}});
  }
  const bool is_conv = test.type.find("conv2d") != std::string::npos;
  const char* output = is_conv ? "Output" : test.type.ends_with("_norm") ? "Y" : "Out";
  model.op(test.type, slots, {{output, "y"}}, test.settings).fetch("y");
  const Program program = fluid::import_bytes(model.program(), model.combined());
  return Executor({.workers = 1}).run(program, feeds)["fetch0"].tensor();
}

void expect_cases(const std::vector<OpCase>& cases) {
  for (size_t i = 0; i < cases.size(); ++i) {
    for (const Source source : {Source::kFeeds, Source::kParameters, Source::kConvolutions}) {
      SCOPED_TRACE(cases[i].type + ", case " + std::to_string(i) + ", source " +
                   std::to_string(static_cast<int>(source)));
      Tensor actual;
      ASSERT_EQ(outcome_of([&] { actual = run_op(cases[i], source); }), "ok");
      EXPECT_EQ(actual.dtype(), cases[i].expected.dtype());
      EXPECT_TRUE(is_near(actual, cases[i].expected));
    }
  }
}

TEST(FluidOpsTest, ActivationsAndScalingObeyTheirConstants) {
  const Tensor x = floats({1, 2, 1, 2}, {-4, -1, 1, 8});
  const auto on_x = [&](const char* type, fluid_file::Settings settings, const Floats& values) {
    return OpCase{type, {{"X", x}}, std::move(settings), floats(x.shape(), values)};
  };
  expect_cases({
      on_x("relu", {}, {0, 0, 1, 8}),
      on_x("relu6", {}, {0, 0, 1, 6}),
      on_x("abs", {}, {4, 1, 1, 8}),
      on_x("assign", {}, {-4, -1, 1, 8}),
      on_x("leaky_relu", {{"alpha", 0.5}}, {-2, -0.5, 1, 8}),
      on_x("sigmoid", {}, {0.0179862, 0.268941, 0.731059, 0.999665}),
      on_x("tanh", {}, {-0.999329, -0.761594, 0.761594, 1}),
      on_x("exp", {}, {0.0183156, 0.367879, 2.718282, 2980.958}),
      {"sqrt", {{"X", floats({2}, {4, 9})}}, {}, floats({2}, {2, 3})},
      on_x("hard_sigmoid", {}, {0, 0.3, 0.7, 1}),
      on_x("hard_sigmoid", {{"slope", 0.1}, {"offset", 0.25}}, {0, 0.15, 0.35, 1}),
      on_x("hard_swish", {}, {0, -1 / 3.0, 2 / 3.0, 8}),
      on_x("hard_swish", {{"threshold", 5.0}, {"scale", 4.0}, {"offset", 2.0}},
           {0, -0.25, 0.75, 10}),
      on_x("swish", {}, {-0.0719448, -0.268941, 0.731059, 7.997317}),
      on_x("swish", {{"beta", 2.0}}, {-0.0013414, -0.119203, 0.880797, 7.999999}),
      on_x("scale", {{"scale", 2.0}, {"bias", 1.0}}, {-7, -1, 3, 17}),
      on_x("scale", {{"scale", 2.0}, {"bias", 1.0}, {"bias_after_scale", false}}, {-6, 0, 4, 18}),
      {"scale",
       {{"X", x}, {"ScaleTensor", floats({1}, {3})}},
       {{"scale", 9.0}},
       floats(x.shape(), {-12, -3, 3, 24})},
      {"scale", {{"X", sizes({3})}}, {{"scale", 2.0}, {"bias", -1.0}}, sizes({5})},
      on_x("dropout", {{"dropout_prob", 0.25}, {"is_test", true}}, {-3, -0.75, 0.75, 6}),
      on_x("dropout", {{"dropout_implementation", "upscale_in_train"}}, {-4, -1, 1, 8}),
      on_x("softmax", {}, {0.0474259, 0.952574, 0.000911051, 0.999089}),
      on_x("softmax", {{"axis", 1}}, {0.00669285, 0.000123395, 0.993307, 0.999877}),
      {"cast", {{"X", floats({2}, {-1.5, 2.5})}}, {{"out_dtype", 3}}, ids({2}, {-1, 2})},
  });
}

TEST(FluidOpsTest, LayerNormTakesFlatWeightsOverAllTheAxesFromTheFirst) {
  // The variance of a row is 1, and that of all four is 5.
  const Tensor x = floats({1, 2, 1, 2}, {1, 3, 5, 7});
  const fluid_file::Settings rows{{"begin_norm_axis", 3}, {"epsilon", 3.0}}, all{{"epsilon", 11.0}};
  const Tensor four = counting({4}), two = counting({2});
  expect_cases({
      {"layer_norm", {{"X", x}}, rows, floats(x.shape(), {-0.5, 0.5, -0.5, 0.5})},
      {"layer_norm",
       {{"X", x}, {"Scale", two}, {"Bias", two}},
       rows,
       floats(x.shape(), {0.5, 3, 0.5, 3})},
      {"layer_norm", {{"X", x}, {"Scale", four}}, all, floats(x.shape(), {-0.75, -0.5, 0.75, 3})},
      {"layer_norm", {{"X", x}, {"Bias", four}}, all, floats(x.shape(), {0.25, 1.75, 3.25, 4.75})},
  });
}

TEST(FluidOpsTest, SqueezeDropsOnlyAxesOfOneElement) {
  const auto to = [](const Ints& axes, const Shape& shape) {
    return OpCase{"squeeze2", {{"X", counting({1, 2, 1, 3})}}, {{"axes", axes}}, counting(shape)};
  };
  expect_cases({to({2}, {1, 2, 3}),
                to({-2, 0, 2}, {2, 3}),
                to({}, {2, 3}),
                to({1, 2}, {1, 2, 3}),
                to({3}, {1, 2, 1, 3}),
                {"squeeze", {{"X", counting({1, 1})}}, {}, counting({1})}});
}

TEST(FluidOpsTest, ElementwiseOperandsLineUpAtTheAxis) {
  const Tensor x = counting({1, 2, 1, 2}), matrix = counting({2, 2});
  const auto tens = [](const Shape& shape) { return floats(shape, {10, 20}); };
  const Tensor by_channel = floats(x.shape(), {11, 12, 23, 24});
  expect_cases({
      {"elementwise_add", {{"X", x}, {"Y", tens({2})}}, {}, floats(x.shape(), {11, 22, 13, 24})},
      {"elementwise_add", {{"X", x}, {"Y", tens({2})}}, {{"axis", 1}}, by_channel},
      {"elementwise_add", {{"X", x}, {"Y", tens({2, 1, 1})}}, {{"axis", -1}}, by_channel},
      {"elementwise_add", {{"X", x}, {"Y", tens({1, 2, 1, 1})}}, {}, by_channel},
      {"elementwise_add", {{"X", x}, {"Y", tens({2, 1, 1, 1})}}, {{"axis", 1}}, by_channel},
      {"elementwise_sub",
       {{"X", tens({2})}, {"Y", matrix}},
       {{"axis", 0}},
       floats({2, 2}, {9, 8, 17, 16})},
      {"elementwise_mul",
       {{"X", matrix}, {"Y", tens({2, 1})}},
       {{"axis", 1}},
       floats({2, 2}, {10, 40, 30, 80})},
      {"elementwise_div",
       {{"X", matrix}, {"Y", matrix}},
       {{"axis", 1}},
       floats({2, 2}, {1, 1, 1, 1})},
      {"elementwise_max",
       {{"X", matrix}, {"Y", floats({1}, {3})}},
       {},
       floats({2, 2}, {3, 3, 3, 4})},
      {"elementwise_min",
       {{"X", matrix}, {"Y", floats({1}, {3})}},
       {},
       floats({2, 2}, {1, 2, 3, 3})},
      {"elementwise_add",
       {{"X", tens({2, 1})}, {"Y", tens({2, 1})}},
       {{"axis", 1}},
       floats({2, 1}, {20, 40})},
      {"sum", {{"X", x}, {"X", x}, {"X", by_channel}}, {}, floats(x.shape(), {13, 16, 29, 32})},
  });
}

TEST(FluidOpsTest, ProductsFlattenTransposeAndBatch) {
  const Tensor m = counting({2, 2}), v = counting({2}), stack = counting({2, 1, 2});
  expect_cases({
      {"mul", {{"X", stack}, {"Y", m}}, {}, floats({2, 2}, {7, 10, 15, 22})},
      {"mul",
       {{"X", stack}, {"Y", stack}},
       {{"x_num_col_dims", 2}},
       floats({2, 1, 1, 2}, {7, 10, 15, 22})},
      {"mul",
       {{"X", counting({1, 2, 1, 2})}, {"Y", counting({2, 2, 1})}},
       {{"y_num_col_dims", 2}},
       floats({1, 1}, {30})},
      {"matmul",
       {{"X", m}, {"Y", m}},
       {{"transpose_X", true}, {"alpha", 0.5}},
       floats({2, 2}, {5, 7, 7, 10})},
      {"matmul",
       {{"X", stack}, {"Y", m}},
       {{"transpose_Y", true}},
       floats({2, 1, 2}, {5, 11, 11, 25})},
      {"matmul", {{"X", stack}, {"Y", stack}}, {{"transpose_Y", true}}, floats({2, 1, 1}, {5, 25})},
      {"matmul", {{"X", v}, {"Y", v}}, {}, floats({1}, {5})},
      {"matmul", {{"X", m}, {"Y", v}}, {}, floats({2}, {5, 11})},
      {"matmul", {{"X", v}, {"Y", m}}, {}, floats({2}, {7, 10})},
      {"matmul",
       {{"X", v}, {"Y", v}},
       {{"transpose_X", true}, {"transpose_Y", true}},
       floats({2, 2}, {1, 2, 2, 4})},
      {"matmul_v2",
       {{"X", m}, {"Y", v}},
       {{"trans_x", true}, {"trans_y", true}},
       floats({2}, {7, 10})},
  });
}

TEST(FluidOpsTest, ShapesComeFromAttributesOrTensors) {
  const Tensor x = counting({1, 2, 1, 3}), m = counting({2, 3}), table = counting({3, 2});
  expect_cases({
      {"shape", {{"Input", x}}, {}, sizes({1, 2, 1, 3})},
      {"reshape2", {{"X", x}}, {{"shape", Ints{-1, 0}}}, counting({3, 2})},
      {"reshape2",
       {{"X", x}, {"Shape", sizes({0, -1, 2})}},
       {{"shape", Ints{6}}},
       counting({1, 3, 2})},
      {"reshape2",
       {{"X", x}, {"Shape", sizes({6})}, {"ShapeTensor", sizes({3})}, {"ShapeTensor", sizes({-1})}},
       {{"shape", Ints{-1, -1}}},
       counting({3, 2})},
      {"flatten2", {{"X", x}}, {{"axis", 2}}, m},
      {"flatten_contiguous_range",
       {{"X", x}},
       {{"start_axis", 1}, {"stop_axis", -2}},
       counting({1, 2, 3})},
      {"flatten_contiguous_range",
       {{"X", counting({0, 2, 3})}},
       {{"start_axis", 1}, {"stop_axis", -1}},
       counting({0, 6})},
      {"transpose2", {{"X", m}}, {{"axis", Ints{1, 0}}}, floats({3, 2}, {1, 4, 2, 5, 3, 6})},
      {"concat",
       {{"X", x}, {"X", counting({1, 2, 1, 1})}},
       {{"axis", -1}},
       floats({1, 2, 1, 4}, {1, 2, 3, 1, 4, 5, 6, 2})},
      {"concat",
       {{"X", x}, {"X", counting({1, 1, 1, 3})}},
       {{"axis", 1}},
       floats({1, 3, 1, 3}, {1, 2, 3, 4, 5, 6, 1, 2, 3})},
      {"slice",
       {{"Input", m}},
       {{"axes", Ints{1, 0}}, {"starts", Ints{-2, -9}}, {"ends", Ints{INT32_MAX, -1}}},
       floats({1, 2}, {2, 3})},
      {"slice",
       {{"Input", m}},
       {{"axes", Ints{0}}, {"starts", Ints{-1}}, {"ends", Ints{0}}, {"decrease_axis", Ints{0}}},
       floats({3}, {4, 5, 6})},
      {"slice",
       {{"Input", m},
        {"StartsTensor", sizes({1, -1})},
        {"EndsTensorList", sizes({2})},
        {"EndsTensorList", sizes({0})}},
       {{"axes", Ints{0, 1}}, {"decrease_axis", Ints{0, 1}}},
       floats({1}, {6})},
      {"lookup_table",
       {{"Ids", ids({2, 1}, {2, 0})}, {"W", table}},
       {{"padding_idx", int64_t{-1}}},
       floats({2, 2}, {5, 6, 1, 2})},
      {"lookup_table_v2",
       {{"Ids", ids({2, 1}, {2, 0})}, {"W", table}},
       {{"padding_idx", int64_t{2}}},
       floats({2, 1, 2}, {0, 0, 1, 2})},
      {"lookup_table_v2",
       {{"Ids", ids({2}, {9, 0})}, {"W", table}},
       {{"padding_idx", int64_t{9}}},
       floats({2, 2}, {0, 0, 1, 2})},
      {"fill_constant",
       {},
       {{"shape", Ints{2}}, {"dtype", 2}, {"value", 16777216.0}, {"str_value", "16777217"}},
       sizes({16777217, 16777217})},
      {"fill_constant",
       {{"ShapeTensor", sizes({1, 2})}},
       {{"value", 1.5}},
       floats({1, 2}, {1.5, 1.5})},
  });
  const OpCase negative{"lookup_table_v2", {{"Ids", ids({1}, {-1})}, {"W", table}}};
  EXPECT_TRUE(says(outcome_of<RunError>([&] { run_op(negative, Source::kFeeds); }), "an id"));
}

TEST(FluidOpsTest, PoolingCountsWindowsAsPaddleDoes) {
  const auto on_row = [](fluid_file::Settings settings, const Floats& values) {
    settings.insert({{"pooling_type", "avg"}, {"ksize", Ints{1, 2}}, {"strides", Ints{1, 2}}});
    return OpCase{"pool2d",
                  {{"X", counting({1, 1, 1, 5})}},
                  settings,
                  floats({1, 1, 1, std::ssize(values)}, values)};
  };
  const Tensor x = counting({1, 2, 2, 2});
  expect_cases({
      on_row({}, {1.5, 3.5}),
      on_row({{"ceil_mode", true}}, {1.5, 3.5, 5}),
      on_row({{"ceil_mode", true}, {"padding_algorithm", "VALID"}, {"paddings", Ints{0, 1}}},
             {1.5, 3.5, 5}),
      on_row({{"paddings", Ints{0, 1}}}, {1, 2.5, 4.5}),
      on_row({{"paddings", Ints{0, 0, 0, 1}}, {"exclusive", false}}, {1.5, 3.5, 2.5}),
      on_row({{"padding_algorithm", "SAME"}, {"exclusive", false}}, {1.5, 3.5, 2.5}),
      on_row({{"paddings", Ints{0, 1}}, {"ceil_mode", true}, {"pooling_type", "max"}},
             {1, 3, 5, -FLT_MAX}),
      // The window is taller than the image.
      on_row({{"ksize", Ints{2, 2}}, {"strides", Ints{2, 2}}, {"pooling_type", "max"}}, {2, 4}),
      on_row({{"adaptive", true}, {"ksize", Ints{1, 3}}}, {1.5, 3, 4.5}),
      on_row({{"adaptive", true}, {"pooling_type", "max"}}, {3, 5}),
      on_row({{"adaptive", true}, {"ksize", Ints{1, 1}}}, {3}),
      {"pool2d",
       {{"X", x}},
       {{"pooling_type", "max"}, {"global_pooling", true}, {"paddings", Ints{1, 1}}},
       floats({1, 2, 1, 1}, {4, 8})},
      {"pool2d",
       {{"X", x}},
       {{"pooling_type", "avg"}, {"ksize", Ints{2, 2}}, {"data_format", "NHWC"}},
       floats({1, 1, 1, 2}, {4, 5})},
  });
}

TEST(FluidOpsTest, BatchNormStandsAloneAtAnyRankAndLayout) {
  const auto norm = [](const Shape& shape, const char* layout, const Floats& values) {
    return OpCase{"batch_norm",
                  {{"X", counting(shape)},
                   {"Scale", floats({2}, {2, 6})},
                   {"Bias", floats({2}, {0, 10})},
                   {"Mean", floats({2}, {1, 2})},
                   {"Variance", floats({2}, {3, 8})}},
                  {{"epsilon", 1.0}, {"data_layout", layout}, {"is_test", 1}},
                  floats(shape, values)};
  };
  expect_cases({norm({2, 2}, "NCHW", {0, 10, 2, 14}), norm({1, 2, 1, 2}, "NCHW", {0, 1, 12, 14}),
                norm({1, 2, 1, 2}, "NHWC", {0, 10, 2, 14})});
}

TEST(FluidOpsTest, NearestNeighboursFollowTheStrongestSourceOfSizes) {
  const auto on_row = [](std::vector<std::pair<std::string, Tensor>> inputs,
                         fluid_file::Settings settings, const Floats& values) {
    inputs.emplace_back("X", counting({1, 1, 1, 3}));
    settings.insert({{"align_corners", false}, {"out_h", 1}, {"out_w", 5}});
    return OpCase{"nearest_interp_v2", inputs, settings,
                  floats({1, 1, 1, std::ssize(values)}, values)};
  };
  expect_cases({
      on_row({}, {{"scale", Reals{}}}, {1, 1, 2, 2, 3}),
      on_row({}, {{"align_corners", true}}, {1, 2, 2, 3, 3}),
      on_row({}, {{"scale", Reals{1, 2.5}}}, {1, 1, 1, 2, 2, 3, 3}),
      on_row({{"Scale", floats({1}, {1.5})}}, {{"scale", Reals{4, 4}}}, {1, 1, 2, 3}),
      on_row({{"OutSize", sizes({1, 2})}}, {}, {1, 2}),
      on_row({{"OutSize", sizes({1, 2})}, {"SizeTensor", sizes({1})}, {"SizeTensor", sizes({1})}},
             {}, {1}),
      {"nearest_interp_v2",
       {{"X", counting({1, 1, 1, 2})}},
       {{"scale", Reals{2, 1}}, {"data_layout", "NHWC"}},
       floats({1, 2, 1, 2}, {1, 2, 1, 2})},
  });
}

TEST(FluidOpsTest, ConvolutionsTakeEveryFormOfPadding) {
  const auto on_row = [](const char* type, fluid_file::Settings settings, const Floats& values) {
    return OpCase{
        type,
        {{"Input", counting({1, 1, 1, 4})}, {"Filter", floats({1, 1, 1, 3}, {1, 10, 100})}},
        std::move(settings),
        floats({1, 1, 1, std::ssize(values)}, values)};
  };
  const char* spread = "conv2d_transpose";
  const Ints two{1, 2};
  expect_cases({
      on_row("conv2d", {{"paddings", Ints{0, 1}}}, {210, 321, 432, 43}),
      on_row("conv2d", {{"paddings", Ints{0, 0, 1, 0}}, {"dilations", two}}, {420}),
      on_row("conv2d", {{"paddings", Ints{1, 1}}, {"padding_algorithm", "VALID"}}, {321, 432}),
      on_row("conv2d", {{"strides", two}, {"dilations", two}, {"padding_algorithm", "SAME"}},
             {321, 43}),
      {"conv2d",
       {{"Input", counting({1, 2, 1, 2})},
        {"Filter", counting({2, 1, 1, 1})},
        {"Bias", floats({2}, {10, 20})}},
       {{"groups", 2}, {"data_format", "NHWC"}},
       floats({1, 2, 1, 2}, {11, 24, 13, 28})},
      on_row(spread, {{"strides", two}}, {1, 10, 102, 20, 203, 30, 304, 40, 400}),
      on_row(spread, {{"dilations", two}, {"paddings", Ints{0, 0, 1, 2}}}, {2, 13, 24, 130, 240}),
      on_row(spread, {{"strides", two}, {"paddings", Ints{0, 1}}, {"output_padding", Ints{0, 1}}},
             {10, 102, 20, 203, 30, 304, 40, 400}),
      on_row(spread, {{"strides", two}, {"paddings", Ints{0, 2}}, {"output_size", Ints{1, 6}}},
             {102, 20, 203, 30, 304, 40}),
      on_row(spread, {{"strides", two}, {"padding_algorithm", "SAME"}},
             {1, 10, 102, 20, 203, 30, 304, 40}),
      on_row(spread, {{"padding_algorithm", "SAME"}}, {12, 123, 234, 340}),
      {spread,
       {{"Input", counting({1, 2, 1, 1})}, {"Filter", counting({2, 2, 1, 1})}},
       {{"groups", 2}},
       floats({1, 4, 1, 1}, {1, 2, 6, 8})},
  });
  const OpCase too_small = on_row(spread, {{"output_size", Ints{1, 5}}}, {});
  EXPECT_TRUE(says(outcome_of([&] { run_op(too_small, Source::kFeeds); }), "output_size"));
}

}  // namespace
}  // namespace sluice
