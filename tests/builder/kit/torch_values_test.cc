// Results, gradients, names and layouts against PyTorch's.
#include "builder/kit/torch_case.h"
#include "sluice/lists.h"
#include "sluice/nn/attention.h"
#include "sluice/nn/layers.h"
#include "sluice/nn/losses.h"
#include "sluice/nn/recurrent.h"
#include "sluice/optim.h"

namespace sluice {
namespace {

using LikeTorchTest = TorchCase;
INSTANTIATE_TEST_SUITE_P(Sizes, LikeTorchTest, testing::Bool(),
                         [](const auto& info) { return info.param ? "open" : "known"; });

TEST_P(LikeTorchTest, Cumsum) {
  begin("cumsum");
  const Var x = in("x");
  expect({cumsum(x, 0), cumsum(x, 1), cumsum(x, -1)});
}

TEST_P(LikeTorchTest, Sort) {
  begin("sort");
  const Var x = in("x");
  expect({sort(x), gather_elements(x, arg_sort(x, {.axis = 0, .descending = true}), 0)});
}

TEST_P(LikeTorchTest, Triangles) {
  begin("triangles");
  const Var x = in("x");
  expect({tril(x), tril(x, -1), triu(x), triu(x, b.constant(2))});
}

TEST_P(LikeTorchTest, TileAndFlip) {
  begin("tile");
  const Var x = in("x");
  expect({tile(x, {b.constant(2)}), tile(x, {2, 1, 3}), flip(x, 1)});
}

TEST_P(LikeTorchTest, GeluTanh) {
  begin("gelu_tanh");
  expect({gelu_tanh(in("x"))});
}

TEST_P(LikeTorchTest, Matmul) {
  begin("matmul");
  expect({matmul(in("a"), in("b"))});
}

TEST_P(LikeTorchTest, Conv1d) {
  expect_layer("conv1d",
               nn::Conv1d(b, 4, 6, 3, {.stride = 2, .padding = 2, .dilation = 2, .groups = 2}));
}

TEST_P(LikeTorchTest, ConvTranspose2d) {
  const nn::ConvTranspose2d layer(
      b, 4, 2, {3, 2}, {.stride = 2, .padding = {1, 0}, .output_padding = {1, 0}, .groups = 2});
  expect_layer("conv_transpose2d", layer);
}

TEST_P(LikeTorchTest, WindowsOverSequences) {
  begin("sequences");
  const Var x = in("x");
  expect({conv_transpose(x, in("w"), {}, {.stride = 2, .output_padding = 1}), max_pool(x, 2),
          average_pool(x, 3, {.stride = 2, .padding = 1}), adaptive_average_pool(x, 3)});
}

TEST_P(LikeTorchTest, GroupNorm) { expect_layer("group_norm", nn::GroupNorm(b, 2, 4)); }
TEST_P(LikeTorchTest, GroupNormWithoutWeights) {
  expect_layer("plain_group_norm", nn::GroupNorm(b, 2, 6, {.affine = false}));
}
TEST_P(LikeTorchTest, RmsNorm) { expect_layer("rms_norm", nn::RmsNorm(b, {2, 3})); }
TEST_P(LikeTorchTest, AdaptiveAverage) {
  expect_layer("adaptive_avg", nn::AdaptiveAvgPool2d({2, 3}));
}
TEST_P(LikeTorchTest, GlobalAverage) { expect_layer("global_avg", nn::AdaptiveAvgPool2d(1)); }
TEST_P(LikeTorchTest, AdaptiveMax) { expect_layer("adaptive_max", nn::AdaptiveMaxPool2d({3, 2})); }
TEST_P(LikeTorchTest, UpsampleNearest) { expect_layer("upsample_nearest", nn::Upsample(1.5)); }
TEST_P(LikeTorchTest, UpsampleLinear) {
  expect_layer("upsample_linear", nn::Upsample(1.5, {.mode = "bilinear"}));
}

TEST_P(LikeTorchTest, Interpolate) {
  begin("interpolate");
  const Var x = in("x");
  expect({interpolate(x, {5, 3}), interpolate(x, {b.constant(5), 3}, {.mode = "linear"}),
          interpolate(x, {1, 7}, {.mode = "linear", .align_corners = true}),
          interpolate(gather(x, 0), {6}, {.mode = "linear"})});
}

std::vector<Var> losses_of_labels(const Var& x, const Var& y, const Var& w) {
  return {cross_entropy(x, y, {.ignore_index = -100}),
          cross_entropy(x, y, {.weight = w, .ignore_index = -100, .reduction = "sum"}),
          cross_entropy(x, y, {.ignore_index = -100, .label_smoothing = 0.2}),
          cross_entropy(x, y, {.weight = w, .ignore_index = -100, .label_smoothing = 0.2}),
          cross_entropy(x, y, {w, -100, 0.2, "none"}),
          cross_entropy(x, cast<uint8_t>(maximum(y, 0)), {.label_smoothing = 0.1})};
}

TEST_P(LikeTorchTest, CrossEntropy) {
  begin("labels");
  expect(losses_of_labels(in("x"), in("y"), in("w")));
}

TEST_P(LikeTorchTest, CrossEntropyWithMoreAxes) {
  begin("labels_by_step");
  expect(losses_of_labels(in("x"), in("y"), in("w")));
}

TEST_P(LikeTorchTest, SoftLabels) {
  begin("soft_labels");
  const Var x = in("x"), y = in("y");
  expect({cross_entropy(x, y), cross_entropy(x, y, {.weight = in("w"), .label_smoothing = 0.2})});
}

TEST_P(LikeTorchTest, BinaryCrossEntropy) {
  begin("binary");
  const Var x = in("x"), y = in("y"), w = in("w");
  expect({binary_cross_entropy(sigmoid(x), y, {.weight = w}),
          binary_cross_entropy_with_logits(x, y, {.weight = w, .reduction = "none"}),
          binary_cross_entropy_with_logits(60 * x, y, {.pos_weight = w})});
}

TEST_P(LikeTorchTest, HuberAndAbsoluteError) {
  begin("huber");
  const Var x = in("x"), y = in("y");
  expect({huber_loss(x, y), huber_loss(x, y, {.delta = 0.5, .reduction = "none"}),
          mean_absolute_error(x, y)});
}

TEST_P(LikeTorchTest, AttentionWithMasksOfWhichOneHidesAllFromAQuery) {
  begin("attention");
  const Var q = in("q"), k = in("k"), v = in("v");
  expect({scaled_dot_product_attention(q, k, v),
          scaled_dot_product_attention(q, k, v, {.causal = true, .scale = 0.3}),
          scaled_dot_product_attention(q, k, v, {.mask = in("bias")}),
          scaled_dot_product_attention(q, k, v, {.mask = in("mask")})});
}

TEST_P(LikeTorchTest, SelfAttention) {
  const nn::MultiheadAttention layer(b, 4, 2);
  begin("self_attention", layer);
  const Var x = in("x"), later = triu(fill(b, true, {3, 3}), 1);
  expect({layer(x), layer(x, {.mask = later, .key_padding_mask = in("padding")})});
}

TEST_P(LikeTorchTest, CrossAttention) {
  const nn::MultiheadAttention layer(
      b, 4, 2, {.bias = false, .key_width = 3, .value_width = 5, .batch_first = true});
  begin("cross_attention", layer);
  expect({layer(in("q"), in("k"), in("v"), {.mask = in("mask")})});
}

TEST_P(LikeTorchTest, EncoderLayer) {
  const nn::TransformerEncoderLayer layer(b, 4, 2, {.feedforward = 5});
  layer.eval();
  expect_layer("encoder", layer);
}

nn::TransformerEncoderLayer gpt_layer(Builder& b) {
  return {b,
          4,
          2,
          {.feedforward = 5,
           .dropout = 0,
           .activation = "gelu",
           .epsilon = 1e-3,
           .batch_first = true,
           .norm_first = true,
           .bias = false}};
}

TEST_P(LikeTorchTest, CausalLayerThatNormalizesFirst) {
  const nn::TransformerEncoderLayer layer = gpt_layer(b);
  begin("gpt_layer", layer);
  expect({layer(in("x"), {.causal = true})});
}

TEST_P(LikeTorchTest, ACacheGivesInPiecesWhatTheWholeSequenceGives) {
  const nn::TransformerEncoderLayer layer = gpt_layer(b);
  begin("gpt_layer", layer);
  const Var x = in("x");
  const nn::KeyValueCache cache = layer.self_attn.make_cache(size(x, 0));
  const auto piece = [&](const Operand& from, const Operand& to) {
    return layer(slice(x, 1, from, to), {.causal = true, .cache = cache});
  };
  b.result("uneven", concat({piece(0, 1), piece(1, 3)}, 1));
  cache.clear();
  Var pieces = empty_list(b, {DType::kFloat32, {-1, -1, 4}});
  b.repeat(3, [&](Var at) { pieces = list_append(pieces, piece(at, at + 1)); });
  b.result("singly", concat_list(pieces, 1));
  const Results results = Executor({.workers = 2}).run(b.build());
  EXPECT_TRUE(is_near(results["uneven"].tensor(), stored("out").at("0")));
  EXPECT_TRUE(is_near(results["singly"].tensor(), stored("out").at("0")));
}

TEST_P(LikeTorchTest, DecoderLayer) {
  const nn::TransformerDecoderLayer layer(b, 4, 2,
                                          {.feedforward = 5, .dropout = 0, .batch_first = true});
  begin("decoder", layer);
  expect({layer(in("x"), in("memory"), {.causal = true}, {.key_padding_mask = in("padding")})});
}

TEST_P(LikeTorchTest, Lstm) {
  const nn::Lstm lstm(b, 3, 2);
  begin("lstm", lstm);
  const nn::RecurrentResult result = lstm.run(in("x"));
  expect({result.output, result.hidden, result.cell});
}

TEST_P(LikeTorchTest, LstmOfTwoLayersInBothDirections) {
  const nn::Lstm lstm(b, 3, 2, {.layers = 2, .batch_first = true, .bidirectional = true});
  begin("deep_lstm", lstm);
  const nn::RecurrentResult result = lstm.run(in("x"), {.hidden = in("h"), .cell = in("c")});
  expect({result.output, result.hidden, result.cell});
}

TEST_P(LikeTorchTest, LstmOverPaddedSequences) {
  const nn::Lstm lstm(b, 2, 2, {.bias = false, .bidirectional = true});
  begin("padded_lstm", lstm);
  const nn::RecurrentResult result = lstm.run(in("x"), {.lengths = in("lengths")});
  expect({result.output, result.hidden, result.cell});
}

TEST_P(LikeTorchTest, Gru) { expect_layer("gru", nn::Gru(b, 3, 2)); }

TEST_P(LikeTorchTest, GruOfTwoLayersInBothDirections) {
  const nn::Gru gru(b, 3, 2, {.layers = 2, .batch_first = true, .bidirectional = true});
  begin("deep_gru", gru);
  const nn::RecurrentResult result = gru.run(in("x"), {.hidden = in("h")});
  expect({result.output, result.hidden});
}

TEST_P(LikeTorchTest, Schedules) {
  begin("schedules");
  const auto steps = [&](int count) {
    return GetParam() ? Operand(b.constant(count)) : Operand(count);
  };
  const std::map<std::string, optim::Schedule> schedules{
      {"warm_cosine", optim::warm_up(steps(3), optim::cosine_decay(steps(5)))},
      {"cosine", optim::cosine_decay(steps(7), 0.1)},
      {"linear", optim::linear_decay(steps(5), 0.2)},
      {"step", optim::step_decay(steps(3), 0.5)}};
  for (const auto& [name, schedule] : schedules) b.result(name, schedule(range(b, 0, 8)));
  const Results results = Executor({.workers = 1}).run(b.build());
  for (const auto& [name, expected] : stored("out")) {
    EXPECT_TRUE(is_near(results[name].tensor(), expected)) << name;
  }
}

TEST_P(LikeTorchTest, GroupsWithAScheduleClippingThawingAndAMovingAverage) {
  const nn::Sequential model{nn::Linear(b, 3, 4), [](Var x) { return tanh(x); },
                             nn::Linear(b, 4, 2)};
  begin("fine_tuning", model);
  const Var x = in("x"), y = in("y");
  const nn::Weights all = model.parameters();
  const nn::Weights biases =
      all.filter([](const std::string& name, const Var&) { return name.ends_with("bias"); });
  const optim::AdamW adam(model, {.rate = 0.02,
                                  .weight_decay = 0.3,
                                  .clip_norm = 0.5,
                                  .groups = {{.parameters = all.with_prefix("2"), .rate = 0.1},
                                             {.parameters = biases, .weight_decay = 0}},
                                  .schedule = optim::warm_up(3, optim::cosine_decay(5))});
  const optim::MovingAverage average(model, 0.8);
  const auto step = [&] {
    adam.minimize(mean_squared_error(model(x), y));
    average.update();
  };
  all.with_prefix("0").freeze();
  b.repeat(3, step);
  all.unfreeze();
  b.repeat(5, step);
  std::vector<Var> outputs = all;
  for (const auto& [name, weight] : average.weights()) outputs.push_back(weight);
  expect(outputs);
}

}  // namespace
}  // namespace sluice
