// Each way to compute a FLOAT32 convolution, at sizes that choose it, against FLOAT64's plain
// loops.
#include "kernels/math/vectorize.h"
#include "kernels/nn/fused.h"
#include "support/kernel_call.h"
#include "support/near.h"

namespace sluice {
namespace {

// An InlineHost in mixed precision.
class RoundingHost final : public KernelHost {
 public:
  bool mixed_precision() const override { return true; }
  uint64_t seed() const override { return 0; }
  double now_ms() const override { return 0; }
  int workers() const override { return 1; }
  void progress(std::string_view /*line*/) override {}
  void warn(std::string_view /*message*/) override {}
  bool stopping() const override { return false; }
  BufferPool* pool() override { return nullptr; }
  Workspace& workspace() override { return inner_.workspace(); }
  void charge(int64_t /*work*/) override {}
  void parallel_for(int64_t pieces, Piece piece) override { inner_.parallel_for(pieces, piece); }

 private:
  InlineHost inner_;
};

class ConvMethodsTest : public testing::Test {
 protected:
  Tensor any(const Shape& shape) { return random_eighths(random_, shape); }
  int64_t pick(std::initializer_list<int64_t> options) {
    return options.begin()[random_() % options.size()];
  }

  // The tolerance is a share of the largest element. Returns the first result.
  static Tensor expect_as_in_float64(KernelHost& host, const std::string& kernel,
                                     const std::vector<Value>& args, const Attributes& attributes,
                                     double tolerance) {
    std::vector<Value> wide = args;
    for (Value& arg : wide) arg = convert_exactly(arg.tensor(), DType::kFloat64);
    const std::vector<Value> expected = call_all(kernel, wide, attributes);
    const std::vector<Value> actual = call_all(host, kernel, args, attributes);
    for (size_t i = 0; i < actual.size(); ++i) {
      const std::vector<double> got = as_doubles(actual[i].tensor());
      const std::vector<double> wanted = as_doubles(expected[i].tensor());
      double largest = 0;
      for (const double value : wanted) largest = std::max(largest, std::abs(value));
      const auto is_close = [&](double a, double b) {
        return std::abs(a - b) <= tolerance * largest;
      };
      EXPECT_TRUE(std::ranges::equal(got, wanted, is_close))
          << kernel << " result " << i << " for " << to_string(args[0].tensor().shape()) << " and "
          << to_string(args[1].tensor().shape());
    }
    return actual[0].tensor();
  }

  void expect_all_passes(KernelHost& host, const Tensor& x, const Tensor& w, Attributes attributes,
                         double tolerance) {
    const Tensor y =
        expect_as_in_float64(host, "conv", {x, w, any({w.shape()[0]})}, attributes, tolerance);
    attributes["of"] = Shape{0, 1, 2};
    expect_as_in_float64(host, "conv_grad", {any(y.shape()), x, w}, attributes, tolerance);
  }

  void expect_winograd(const Shape& images, int64_t filters, const Shape& pads) {
    const Tensor x = any(images), w = any({filters, images[3], 3, 3});
    const Attributes attributes{{"layout", "NHWC"}, {"pads", pads}};
    expect_all_passes(host_, x, w, attributes, 5e-6);
    // Any other method would give only multiples of 1/64.
    const Tensor scaled = call("mul", {call("conv", {x, w}, attributes), Tensor(64.0F)});
    EXPECT_NE(scaled, call("round", {scaled})) << to_string(images);
  }

  std::mt19937 random_{1};
  InlineHost host_;
};

using SlowConvMethodsTest = ConvMethodsTest;

TEST_F(ConvMethodsTest, WinogradCoversEveryWidthOfChannelsAndEveryEdge) {
  for (const auto [channels, filters] :
       {std::array<int64_t, 2>{8, 11}, {16, 16}, {19, 32}, {40, 17}, {16, 70}, {70, 16}, {9, 40}}) {
    expect_winograd({3, pick({8, 9}), pick({8, 9}), channels}, filters,
                    {pick({0, 1}), pick({1, 3}), pick({1, 3}), pick({0, 1})});
  }
  expect_winograd({40, 5, 7, 8}, 8, {1, 1, 1, 1});
}

TEST_F(SlowConvMethodsTest, WinogradSharesOutManyWeights) {
  expect_winograd({25, 5, 5, 130}, 133, {1, 1, 1, 1});
}

TEST_F(ConvMethodsTest, WinogradFinishesEachResultOnce) {
  for (const int64_t channels : {8, 136}) {
    const Tensor x = any({channels > 8 ? 1 : 3, 10, 17, channels}),
                 w = any({channels, channels, 3, 3});
    Attributes attributes{{"layout", "NHWC"}, {"auto_pad", "SAME_UPPER"}, {"group", 1}};
    const Tensor plain = call("conv", {x, w}, attributes);
    attributes["activation"] = "relu";
    const CheckedAttributes attrs(attributes);
    std::vector<Value> args{x, w, x};
    Value out;
    KernelContext context(host_, attrs, args, {&out, 1});
    dense::conv_add_kernel()->compute(context);
    EXPECT_EQ(out.tensor(), call("relu", {call("add", {plain, x})}));
  }
}

TEST_F(ConvMethodsTest, WinogradServesPooledAndChannelsFirstBatches) {
  const Tensor x = any({6, 16, 9, 10}), w = any({24, 16, 3, 3}), bias = any({24});
  const Attributes attributes{{"pads", Shape{1, 1, 1, 1}}, {"activation", "relu"}};
  const Tensor y = expect_as_in_float64(host_, "conv", {x, w, bias}, attributes, 5e-6);
  const Attributes squares{{"kernel_shape", Shape{2, 2}}, {"strides", Shape{2, 2}}};
  EXPECT_EQ(call("conv_max_pool", {x, w, bias}, attributes), call("max_pool", {y}, squares));
}

TEST_F(ConvMethodsTest, WinogradKeepsAnInfinityWithinItsWindows) {
  // As numbers, since a NaN equals nothing.
  const auto kinds = [](const Tensor& t) {
    std::vector<double> all = as_doubles(t);
    for (double& v : all) v = std::isnan(v) ? 1e9 : std::round(v * 64);
    return all;
  };
  const auto wide = [](const Tensor& t) { return convert_exactly(t, DType::kFloat64); };
  for (int turn = 0; turn < 12; ++turn) {
    SCOPED_TRACE(turn);
    const int64_t channels = pick({8, 19}), filters = turn == 0 ? 70 : pick({8, 21});
    Tensor x = any({2, 10, 7, channels}), grad = any({2, 10, 7, filters});
    for (Tensor* t : {&x, &grad}) {
      t->mutable_values<float>()[random_() % t->count()] = turn % 3 > 0 ? INFINITY : NAN;
    }
    const Tensor w = any({filters, channels, 3, 3}), bias = any({filters});
    Attributes attributes{{"layout", "NHWC"}, {"pads", Shape{1, 1, 1, 1}}};
    EXPECT_EQ(kinds(call("conv", {x, w, bias}, attributes)),
              kinds(call("conv", {wide(x), wide(w), wide(bias)}, attributes)));
    attributes["of"] = 0;
    EXPECT_EQ(kinds(call("conv_grad", {grad, x, w}, attributes)),
              kinds(call("conv_grad", {wide(grad), wide(x), wide(w)}, attributes)));
  }
}

TEST_F(ConvMethodsTest, RestagedImagesAgreeInEveryLayout) {
  for (int turn = 0; turn < 4; ++turn) {
    SCOPED_TRACE(turn);
    const auto images = [&](int64_t count, int64_t channels, int64_t height, int64_t width) {
      return any(turn % 2 == 0 ? Shape{count, channels, height, width}
                               : Shape{count, height, width, channels});
    };
    Attributes attributes{{"layout", turn % 2 == 0 ? "NCHW" : "NHWC"},
                          {"out_layout", turn < 2 ? "NCHW" : "NHWC"},
                          {"pads", Shape{1, 0, 1, 2}}};
    expect_all_passes(host_, images(2, 16, 7, 8), any({17, 16, 3, 3}), attributes, 5e-6);
    // The padding is much of what the windows cover.
    attributes["pads"] = Shape{3, 2, 1, 2};
    expect_all_passes(host_, images(2, 16, 3, 4), any({9, 16, 2, 3}), attributes, 0);
    attributes["dilations"] = Shape{2, 3};
    attributes["pads"] = Shape{2, turn < 2 ? 3 : 0, 2, turn < 2 ? 4 : 6};
    const Tensor x = images(1, 32, 11, 10), w = any({33, 32, 3, 3});
    expect_all_passes(host_, x, w, attributes, 5e-6);
    // Only Winograd's method is inexact.
    const Tensor scaled = call("mul", {call("conv", {x, w}, attributes), Tensor(64.0F)});
    EXPECT_NE(scaled, call("round", {scaled}));
  }
}

TEST_F(SlowConvMethodsTest, SmallChannelsFirstImagesWithManyWeightsAgree) {
  expect_all_passes(host_, any({6, 130, 4, 4}), any({133, 130, 3, 3}),
                    {{"pads", Shape{1, 1, 1, 1}}}, 5e-6);
}

TEST_F(ConvMethodsTest, FewFiltersOfRandomGeometryAgree) {
  for (int turn = 0; turn < 32; ++turn) {
    SCOPED_TRACE(turn);
    const int64_t count = pick({0, 1, 4}), channels = pick({8, 13, 16, 35}), width = pick({5, 8});
    const bool last = turn % 8 < 4;
    const Tensor x =
        any(last ? Shape{count, 7, width, channels} : Shape{count, channels, 7, width});
    const Tensor w = any({turn % 4 + 1, channels, pick({1, 3}), pick({1, 2, 3})});
    const Attributes attributes{
        {"layout", last ? "NHWC" : "NCHW"},
        {"strides", Shape{pick({1, 2}), pick({1, 3})}},
        {"dilations", Shape{pick({1, 2}), pick({1, 2})}},
        {"pads", Shape{pick({0, 3}), pick({0, 1}), pick({0, 1}), pick({0, 5})}}};
    expect_all_passes(host_, x, w, attributes, 0);
  }
}

TEST_F(ConvMethodsTest, DepthwiseTransposedConvolutionsOfRandomGeometryAgree) {
  for (int turn = 0; turn < 40; ++turn) {
    SCOPED_TRACE(turn);
    const int64_t channels = pick({2, 8, 21}), taps = pick({2, 3, 4, 5}), stride = pick({1, 2, 3});
    const Tensor x = any({pick({1, 3}), channels, 5, 6}), w = any({channels, 1, taps, taps});
    const Attributes attributes{
        {"group", channels},
        {"strides", Shape{stride, stride}},
        {"dilations", Shape{1, pick({1, 1, 2})}},
        {"output_padding", Shape{pick({0, stride - 1}), pick({0, stride - 1})}},
        {"pads", Shape{pick({0, 1}), pick({0, 3}), pick({0, 2}), pick({0, 1})}}};
    expect_as_in_float64(host_, "conv_transpose", {x, w, any({channels})}, attributes, 0);
  }
}

TEST_F(ConvMethodsTest, MaximaOfManyChannelsAreThoseOfEachAlone) {
  const Attributes attributes{
      {"kernel_shape", Shape{3, 3}}, {"strides", Shape{2, 2}}, {"pads", Shape{1, 1, 1, 1}}};
  const auto planes = [](const Tensor& t) {
    return t.reshaped({38, 1, t.shape()[2], t.shape()[3]});
  };
  const Tensor x = any({2, 19, 6, 9}), y = call("max_pool", {x}, attributes), grad = any(y.shape());
  EXPECT_EQ(planes(y), call("max_pool", {planes(x)}, attributes));
  EXPECT_EQ(planes(call("max_pool_grad", {grad, x, y}, attributes)),
            call("max_pool_grad", {planes(grad), planes(x), planes(y)}, attributes));
}

TEST_F(ConvMethodsTest, PooledGradientsReachXFromAnyNumberOfFilters) {
  for (const int64_t filters : {5, 64, 70}) {
    const Tensor x = any({2, 32, 5, 7}), w = any({filters, 32, 2, 3});
    Attributes attributes{{"activation", "relu"}};
    const std::vector<Value> out = call_all("conv_max_pool", {x, w}, attributes);
    const Tensor grad = any(out[0].tensor().shape());
    const auto wide = [](const Tensor& t) { return convert_exactly(t, DType::kFloat64); };
    attributes["of"] = 0;
    EXPECT_EQ(wide(call("conv_max_pool_grad", {grad, x, w, out[1]}, attributes)),
              call("conv_max_pool_grad", {wide(grad), wide(x), wide(w), out[1]}, attributes));
  }
}

TEST_F(ConvMethodsTest, SquareDepthwiseWindowsOfRandomGeometryAgree) {
  for (int turn = 0; turn < 60; ++turn) {
    SCOPED_TRACE(turn);
    const int64_t channels = pick({4, 7, 16, 21, 70}), taps = pick({3, 5}), stride = pick({1, 2});
    const Tensor x = any({pick({0, 1, 3}), pick({5, 6}), pick({5, 8}), channels});
    const Tensor w = any({channels, 1, taps, taps});
    const Attributes attributes{
        {"group", channels},
        {"strides", Shape{stride, stride}},
        {"pads", Shape{pick({0, 1, 6}), pick({0, 2, 6}), pick({0, 1}), pick({0, 2, 7})}},
        {"layout", "NHWC"}};
    expect_all_passes(host_, x, w, attributes, 0);
  }
  host_.pieces_run = 0;
  expect_all_passes(host_, any({3, 23, 20, 40}), any({40, 1, 5, 5}),
                    {{"group", 40}, {"auto_pad", "SAME_UPPER"}, {"layout", "NHWC"}}, 0);
  EXPECT_GT(host_.pieces_run, 5);
}

// Eighths are exact in BFLOAT16.
TEST_F(ConvMethodsTest, ProductsOfRandomGeometryAgreeInEitherPrecision) {
  RoundingHost rounding;
  KernelHost& other = has_bfloat16_products() ? static_cast<KernelHost&>(rounding) : host_;
  for (int turn = 0; turn < 40; ++turn) {
    SCOPED_TRACE(turn);
    const int64_t channels = pick({5, 8, 17, 70}), taps = pick({1, 2});
    const Tensor x = any({pick({1, 3}), pick({4, 5}), pick({6, 7}), channels});
    const Tensor w = any({pick({1, 3, 16, 33}), channels, taps, taps > 1 ? pick({1, 3}) : 1});
    Attributes attributes{{"layout", "NHWC"}};
    if (turn % 4 > 0) {
      attributes.insert(
          {{"strides", Shape{pick({1, 2}), pick({1, 3})}},
           {"dilations", Shape{pick({1, 2}), pick({1, 2})}},
           {"pads", Shape{pick({0, 3}), pick({0, 1, 5}), pick({0, 1}), pick({0, 5})}}});
    }
    expect_all_passes(turn % 8 < 4 ? host_ : other, x, w, attributes, 0);
  }
  const Attributes last{{"layout", "NHWC"}};
  expect_all_passes(other, any({2, 3, 3, 400}), any({130, 400, 1, 1}), last, 0);
  expect_all_passes(other, any({3, 20, 21, 48}), any({2, 48, 2, 2}), last, 0);
}

TEST_F(ConvMethodsTest, OnlyMixedPrecisionRoundsTheFactors) {
  if (!has_bfloat16_products()) GTEST_SKIP() << "the processor has no BFLOAT16 products";
  const Tensor x =
      call("add", {Tensor::zeros(DType::kFloat32, {2, 4, 4, 32}), Tensor(1 + 0x1p-10F)});
  const Tensor w = call("add", {Tensor::zeros(DType::kFloat32, {32, 32, 1, 1}), Tensor(1.0F)});
  RoundingHost rounding;
  const auto first = [&](KernelHost& host, const char* kernel, std::vector<Value> args, int of) {
    Attributes attributes{{"layout", "NHWC"}};
    if (of >= 0) attributes["of"] = of;
    return call_all(host, kernel, std::move(args), attributes)[0].tensor().values<float>()[0];
  };
  EXPECT_EQ(first(rounding, "conv", {x, w}, -1), 32);
  EXPECT_GT(first(host_, "conv", {x, w}, -1), 32);
  for (const int of : {0, 1}) {
    EXPECT_EQ(first(rounding, "conv_grad", {x, x, w}, of), 32);
    EXPECT_GT(first(host_, "conv_grad", {x, x, w}, of), 32);
  }
}

TEST_F(ConvMethodsTest, TransposedConvolutionsOfABatchAgree) {
  const std::vector<std::pair<int64_t, Attributes>> cases{
      {4, {{"strides", Shape{2, 2}}, {"pads", Shape{1, 1, 1, 1}}}},
      {3, {{"strides", Shape{2, 3}}, {"output_shape", Shape{15, 24}}}},
      {3, {{"pads", Shape{1, 0, 1, 2}}}},
      {3, {{"output_shape", Shape{11, 12}}}},
      {1, {{"output_padding", Shape{1, 0}}}}};
  for (auto [taps, attributes] : cases) {
    for (const int turn : {0, 1, 2}) {
      const int64_t channels = turn < 2 ? 9 : 1, filters = turn < 2 ? 8 : 1;
      attributes.erase("of");
      attributes["layout"] = turn == 0 ? "NCHW" : "NHWC";
      const Tensor x = any(turn == 0 ? Shape{3, channels, 6, 7} : Shape{3, 6, 7, channels});
      const Tensor w = any({channels, filters, taps, taps});
      const Tensor y =
          expect_as_in_float64(host_, "conv_transpose", {x, w, any({filters})}, attributes, 5e-6);
      attributes["of"] = Shape{0, 1, 2};
      expect_as_in_float64(host_, "conv_transpose_grad", {any(y.shape()), x, w}, attributes, 5e-6);
    }
  }
}

}  // namespace
}  // namespace sluice
