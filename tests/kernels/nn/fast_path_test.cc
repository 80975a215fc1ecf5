// FLOAT32 takes oneDNN, vector loops and many pieces. FLOAT64, which the tests against PyTorch and
// finite differences vouch for, is the model that it must agree with.
#include "kernels/nn/fused.h"
#include "support/kernel_call.h"
#include "support/near.h"

namespace sluice {
namespace {

class FastPathTest : public testing::Test {
 protected:
  Tensor any(const Shape& shape) { return random_eighths(random_, shape); }
  int64_t pick(std::initializer_list<int64_t> options) {
    return options.begin()[random_() % options.size()];
  }

  // Returns the FLOAT32 results.
  std::vector<Value> expect_agreement(const std::string& kernel, const std::vector<Value>& args,
                                      const Attributes& attributes = {}, double tolerance = 0) {
    std::vector<Value> wide = args;
    for (Value& arg : wide) {
      if (arg.tensor().dtype() == DType::kFloat32)
        arg = convert_exactly(arg.tensor(), DType::kFloat64);
    }
    const std::vector<Value> expected = call_all(kernel, wide, attributes);
    std::vector<Value> actual = call_all(host_, kernel, args, attributes);
    for (size_t i = 0; i < actual.size(); ++i) {
      EXPECT_TRUE(is_near(actual[i].tensor(), expected[i].tensor(), tolerance))
          << kernel << " result " << i << " for " << to_string(args[0].tensor().shape());
    }
    return actual;
  }

  // Also checks the gradients of the arguments `of`.
  void expect_conv_agreement(bool pooled, const Tensor& x, const Tensor& w, Attributes attributes,
                             const Shape& of) {
    const std::string kernel = pooled ? "conv_max_pool" : "conv";
    const auto out = expect_agreement(kernel, {x, w, any({w.shape()[0]})}, attributes);
    std::vector<Value> args{any(out[0].tensor().shape()), x, w};
    if (pooled || attributes.contains("activation")) args.push_back(out.back());
    attributes["of"] = of;
    expect_agreement(kernel + "_grad", args, attributes);
  }

  std::mt19937 random_{1};
  InlineHost host_;
};

// By the definition, so that a fault in the tiling cannot hide in both dtypes.
Tensor plain_product(const Tensor& a, const Tensor& b) {
  const int64_t rows = a.shape()[0], depth = a.shape()[1], columns = b.shape()[1];
  Tensor product = Tensor::zeros(DType::kFloat32, {rows, columns});
  const float *left = elements<float>(a), *right = elements<float>(b);
  float* out = writable_elements<float>(product);
  for (int64_t i = 0; i < rows * columns; ++i) {
    for (int64_t k = 0; k < depth; ++k) {
      out[i] += left[i / columns * depth + k] * right[k * columns + i % columns];
    }
  }
  return product;
}

TEST_F(FastPathTest, TiledProductsCoverEveryElement) {
  for (const auto [rows, columns] : {std::array<int64_t, 2>{70, 131}, {131, 70}, {1, 9001}}) {
    const Tensor a = any({rows, 65}), b = any({65, columns}), grad = any({rows, columns});
    host_.pieces_run = 0;
    EXPECT_EQ(call_all(host_, "matmul", {a, b})[0].tensor(), plain_product(a, b));
    EXPECT_GT(host_.pieces_run, 1);
    for (const int of_b : {0, 1}) expect_agreement("matmul_grad", {grad, a, b}, {{"of_b", of_b}});
    const Tensor w = any({columns, 65});
    const auto y = expect_agreement("linear", {a, w, any({columns})}, {{"activation", "relu"}});
    expect_agreement("linear_grad", {grad, a, w, y[0]}, {{"of", Shape{0, 1, 2}}});
  }
}

TEST_F(FastPathTest, ALongProductEndsWhenItsBlockIsStopped) {
  host_.stop = true;
  const Tensor tall = Tensor::zeros(DType::kUint8, {4096, 1, 1, 1});
  const Tensor wide = Tensor::zeros(DType::kUint8, {1024, 1, 1});
  EXPECT_THROW(call_all(host_, "matmul", {tall, wide}), Cancelled);
}

TEST_F(FastPathTest, ConvolutionsOfRandomGeometryAgree) {
  for (int turn = 0; turn < 60; ++turn) {
    SCOPED_TRACE(turn);
    const int64_t groups = pick({1, 1, 1, 2, 8}),
                  channels = groups > 1 ? pick({1, 2}) : pick({1, 3, 5, 16});
    const int64_t filters = groups * (groups > 1 ? pick({1, 3}) : pick({3, 16, 32}));
    const int64_t images = pick({1, 4}), height = pick({8, 9}), width = pick({8, 11});
    const bool last = pick({0, 1}) == 1;
    Attributes attributes{
        {"group", groups},
        {"strides", Shape{pick({1, 1, 2}), pick({1, 1, 3})}},
        {"dilations", Shape{pick({1, 1, 2}), pick({1, 1, 2})}},
        {"pads", Shape{pick({0, 1, 4}), pick({0, 1}), pick({0, 1}), pick({0, 1, 4})}},
        {"layout", last ? "NHWC" : "NCHW"},
        {"out_layout", pick({0, 1}) == 1 ? "NHWC" : "NCHW"}};
    if (turn % 3 > 0) attributes["activation"] = "relu";
    const Tensor x = any(last ? Shape{images, height, width, groups * channels}
                              : Shape{images, groups * channels, height, width});
    const Tensor w = any({filters, channels, pick({1, 3, 3}), pick({2, 3, 3})});
    expect_conv_agreement(turn % 2 == 0, x, w, attributes,
                          turn % 4 < 2 ? Shape{0, 1, 2} : Shape{1, 2});
  }
}

TEST_F(FastPathTest, TilesCoverEveryWidthOfFiltersAndPixels) {
  for (int turn = 0; turn < 80; ++turn) {
    SCOPED_TRACE(turn);
    const int64_t filters = pick({1, 3, 4, 7, 8, 13, 16, 24, 41}), groups = pick({1, filters});
    const int64_t channels = groups > 1 ? 1 : pick({1, 5}), taps = pick({1, 3});
    const Attributes attributes{
        {"group", groups},
        {"strides", Shape{pick({1, 2}), pick({1, 1, 2})}},
        {"dilations", Shape{1, pick({1, 2})}},
        {"pads", Shape{pick({0, 4}), pick({0, 1, 6}), pick({0, 1}), pick({0, 2, 7})}},
        {"layout", "NHWC"},
        {"activation", turn % 2 == 0 ? "hard_swish" : "none"}};
    const Tensor x = any({pick({1, 2}), 3, pick({5, 9, 21}), groups * channels});
    expect_agreement("conv", {x, any({filters, channels, taps, taps}), any({filters})}, attributes,
                     1e-6);
  }
}

TEST_F(FastPathTest, DepthwiseGradientsOfRandomGeometryAgree) {
  for (int turn = 0; turn < 120; ++turn) {
    SCOPED_TRACE(turn);
    const int64_t channels = pick({1, 3, 8, 21, 70});
    const Attributes attributes{
        {"group", channels},
        {"strides", Shape{pick({1, 2, 7}), pick({1, 1, 2, 3})}},
        {"dilations", Shape{1, pick({1, 2})}},
        {"pads", Shape{pick({0, 1, 5}), pick({0, 1, 6}), pick({0, 1}), pick({0, 2, 7})}},
        {"layout", "NHWC"}};
    expect_conv_agreement(false, any({pick({0, 1, 5}), pick({5, 6}), pick({5, 9, 22}), channels}),
                          any({channels, 1, pick({1, 4, 5}), pick({1, 2, 3, 3})}), attributes,
                          turn % 4 > 0 ? Shape{0, 1, 2} : Shape{1});
  }
}

TEST_F(FastPathTest, AnAddendJoinsAConvolutionBeforeItsActivation) {
  const auto conv_add = [&](std::vector<Value> args, const CheckedAttributes& attrs) {
    Value out;
    KernelContext context(host_, attrs, args, {&out, 1});
    dense::conv_add_kernel()->compute(context);
    return out.tensor();
  };
  for (int turn = 0; turn < 60; ++turn) {
    SCOPED_TRACE(turn);
    const int64_t channels = pick({1, 8, 32}), groups = pick({1, channels}), taps = pick({1, 3});
    const int64_t images = pick({1, 4}), side = pick({6, 48});
    const bool last = pick({0, 1}) == 1;
    Attributes attributes{{"group", groups},
                          {"auto_pad", "SAME_UPPER"},
                          {"activation", "none"},
                          {"layout", last ? "NHWC" : "NCHW"},
                          {"out_layout", pick({0, 1}) == 1 ? "NHWC" : "NCHW"}};
    std::vector<Value> args{
        any(last ? Shape{images, side, side, channels} : Shape{images, channels, side, side}),
        any({channels, channels / groups, taps, taps})};
    if (turn % 2 == 0) args.emplace_back(any({channels}));
    const Tensor plain = call("conv", args, attributes), addend = any(plain.shape());
    attributes["activation"] = "relu";
    args.emplace_back(addend);
    EXPECT_EQ(conv_add(args, CheckedAttributes(attributes)),
              call("relu", {call("add", {plain, addend})}));
    args.back() = any({1, 1, 1, 1});
    EXPECT_THROW(conv_add(args, CheckedAttributes(attributes)), Error);
  }
}

// A convolution and its transpose give equal dot products, and the transpose is also the dx of the
// backward pass, which is never cut into bands.
TEST_F(FastPathTest, ALoneImageIsSharedOutInBandsThatJoinUp) {
  for (const auto [channels, taps, stride] :
       {std::array<int64_t, 3>{32, 1, 1}, {8, 3, 2}, {32, 3, 1}}) {
    for (const char* layout : {"NCHW", "NHWC"}) {
      const auto shape = [&](int64_t depth, int64_t side) {
        return layout[1] == 'C' ? Shape{1, depth, side, side} : Shape{1, side, side, depth};
      };
      const int64_t pad = taps / 2, side = channels * taps > 32 ? 12 : 24;
      const Tensor x = any(shape(32, side)), w = any({32, channels, taps, taps});
      Attributes attributes{{"layout", layout},
                            {"pads", Shape{pad, pad, pad, pad}},
                            {"strides", Shape{stride, stride}}};
      const Tensor image = any(shape(channels, (side - 1) * stride + 1));
      host_.pieces_run = 0;
      const Tensor y = call_all(host_, "conv", {image, w}, attributes)[0].tensor();
      EXPECT_GT(host_.pieces_run, 1);
      const Tensor spread = call("conv_transpose", {x, w}, attributes);
      const auto dot = [](const Tensor& a, const Tensor& b) {
        return call("reduce_sum", {convert_exactly(call("mul", {a, b}), DType::kFloat64)});
      };
      EXPECT_EQ(dot(y, x), dot(image, spread));
      attributes["of"] = 0;
      EXPECT_EQ(spread, call("conv_grad", {x, image, w}, attributes));
    }
  }
}

TEST_F(FastPathTest, UpsamplingWindowsThatAbutAgreeWithTheGeneralCase) {
  for (const int64_t filters : {1, 6, 24}) {
    expect_agreement("conv_transpose", {any({2, 5, 3, 9}), any({5, filters, 2, 3}), any({filters})},
                     {{"strides", Shape{2, 3}}, {"activation", "relu"}});
  }
}

TEST_F(FastPathTest, ConvolutionSumsItsPiecesAsItWouldSingleImages) {
  const int64_t images = 7;
  const Tensor x = any({images, 16, 10, 10}), w = any({16, 16, 3, 4});
  const Attributes attributes{{"pads", Shape{1, 1, 1, 1}}, {"of", Shape{0, 1}}};
  const Tensor grad = any({images, 16, 10, 9});
  const auto whole = call_all(host_, "conv_grad", {grad, x, w}, attributes);
  ASSERT_GT(host_.pieces_run, 1);
  Tensor sum = Tensor::zeros(DType::kFloat32, w.shape());
  for (int64_t i = 0; i < images; ++i) {
    const auto image = [i](const Tensor& batch) {
      Shape one = batch.shape();
      one[0] = 1;
      return view(batch, one, i * one.count());
    };
    const auto single = call_all("conv_grad", {image(grad), image(x), w}, attributes);
    EXPECT_EQ(single[0].tensor(), image(whole[0].tensor()));
    sum = call("add", {sum, single[1]});
  }
  EXPECT_EQ(whole[1].tensor(), sum);
  for (const int64_t channels : {1, 16}) {
    expect_conv_agreement(true, any({6, channels, 12, 12}), any({32, channels, 3, 4}),
                          {{"activation", "relu"}}, channels == 1 ? Shape{1} : Shape{0, 1});
  }
}

TEST_F(FastPathTest, PoolsAndNormsAgreeOverManyPieces) {
  const Tensor x = any({10, 19, 19, 19}), each = any({19});
  for (const char* layout : {"NCHW", "NHWC"}) {
    const Attributes window{
        {"kernel_shape", Shape{3, 2}}, {"strides", Shape{2, 2}}, {"layout", layout}};
    const Value y = expect_agreement("max_pool", {x}, window)[0];
    const Tensor grad = any(y.tensor().shape());
    expect_agreement("max_pool_grad", {grad, x, y}, window);
    expect_agreement("average_pool", {x}, window, 1e-5);
    expect_agreement("average_pool_grad", {grad, x}, window, 1e-5);
    Attributes training{{"training_mode", 1}, {"layout", layout}};
    expect_agreement("batch_normalization", {x, each, each, each, each}, training, 1e-5);
    training["of"] = Shape{0, 1, 2};
    expect_agreement("batch_normalization_grad", {any(x.shape()), x, each, each, each}, training,
                     1e-4);
  }
  const Attributes of_bias{{"of", 2}};
  EXPECT_EQ(call("layer_normalization_grad", {x, x, each}, of_bias),
            call("reduce_sum", {x}, {{"axes", Shape{0, 1, 2}}}));
  expect_agreement("layer_normalization_grad", {any(x.shape()), x, each}, {{"of", Shape{0, 1}}},
                   1e-4);
}

}  // namespace
}  // namespace sluice
