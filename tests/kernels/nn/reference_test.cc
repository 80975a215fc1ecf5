// Small cases against PyTorch's values, and what the kernels refuse.
#include <fstream>
#include <iterator>
#include <limits>
#include <sstream>

#include "support/kernel_call.h"
#include "support/near.h"

namespace sluice {
namespace {

struct TorchCase {
  int line;
  std::string kernel;
  Attributes attributes;
  std::vector<Tensor> args;
  std::vector<Tensor> results;
};

template <class T>
std::vector<T> rest_of_line(std::istream& line) {
  return {std::istream_iterator<T>(line), {}};
}

Tensor read_torch_tensor(const std::string& kind, std::istream& line) {
  int rank = 0;
  line >> rank;
  Shape shape;
  for (int64_t size = 0; shape.rank() < rank && line >> size;) shape.push_back(size);
  return kind == "int" ? Tensor(shape, rest_of_line<int64_t>(line))
                       : Tensor(shape, rest_of_line<double>(line));
}

std::vector<TorchCase> torch_cases() {
  std::ifstream file(SLUICE_SOURCE_DIR "/tests/kernels/nn/torch_reference.txt");
  std::vector<TorchCase> cases;
  std::string text, word, name;
  for (int number = 1; std::getline(file, text); ++number) {
    std::istringstream line(text);
    line >> word >> name;
    if (word == "kernel") cases.push_back({number, name});
    if (word == "int") cases.back().attributes[name] = rest_of_line<int64_t>(line);
    if (word == "float") cases.back().attributes[name] = rest_of_line<double>(line);
    if (word == "str") cases.back().attributes[name] = rest_of_line<std::string>(line);
    if (word == "arg") cases.back().args.push_back(read_torch_tensor(name, line));
    if (word == "result") cases.back().results.push_back(read_torch_tensor(name, line));
  }
  return cases;
}

Tensor blank(const Shape& shape) { return Tensor::zeros(DType::kFloat32, shape); }

TEST(NnKernelTest, GivesPyTorchsValuesInBothFloatDTypes) {
  const std::vector<TorchCase> cases = torch_cases();
  ASSERT_FALSE(cases.empty());
  for (const TorchCase& c : cases) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
      SCOPED_TRACE(testing::Message()
                   << c.kernel << ", line " << c.line << ", " << to_string(dtype));
      std::vector<Value> args;
      args.reserve(c.args.size());
      for (const Tensor& arg : c.args) {
        args.emplace_back(arg.dtype() == DType::kInt64 ? arg : convert_exactly(arg, dtype));
      }
      const std::vector<Value> out = call_all(c.kernel, args, c.attributes, c.results.size());
      for (size_t i = 0; i < c.results.size(); ++i) {
        EXPECT_TRUE(is_near(out.at(i).tensor(), c.results[i])) << "result " << i;
      }
      EXPECT_TRUE(is_near(args[0].tensor(), c.args[0])) << "a shared argument was overwritten";
    }
  }
}

TEST(NnKernelTest, IntegerMatmulWraps) {
  EXPECT_EQ(call("matmul", {Tensor({2}, std::vector<uint8_t>{200, 3}),
                            Tensor({2, 2}, std::vector<uint8_t>{2, 1, 1, 0})}),
            Tensor({2}, std::vector<uint8_t>{147, 200}));
  const Tensor large({2}, std::vector<int32_t>{1 << 16, 3});
  EXPECT_EQ(call("matmul", {large, large}), Tensor(9));
  const Tensor huge({2}, std::vector<int64_t>{int64_t{1} << 32, -3});
  EXPECT_EQ(call("matmul", {huge, huge}), Tensor(int64_t{9}));
}

TEST(NnKernelTest, AdamUpdatesExclusiveTensorsInPlace) {
  std::vector<Value> args{blank({99}), blank({99}), 0.1, 1, blank({99}), blank({99})};
  std::vector<const std::byte*> before;
  for (const int arg : {0, 4, 5}) before.push_back(elements(args[arg].tensor()));
  const std::vector<Value> out = call_all("adam_step", std::move(args));
  for (int i = 0; i < 3; ++i) EXPECT_EQ(elements(out[i].tensor()), before[i]);
}

#if defined(__x86_64__)
TEST(NnKernelTest, DecayingMomentsSkipTheDenormalRangeAndLeaveTheThreadAsItWas) {
  const volatile float least = std::numeric_limits<float>::min();
  const float moment = least;
  const std::vector<Value> out = call_all("adam_step", {1.0F, 0.0F, 0.1, 9, moment, moment});
  EXPECT_EQ(out[2].item<float>(), 0);
  EXPECT_GT(least / 2, 0);
}
#endif

TEST(NnKernelTest, NanSurvivesReluAndPooling) {
  Tensor x = blank({1, 1, 2, 2});
  x.mutable_values<float>()[1] = std::numeric_limits<float>::quiet_NaN();
  const Tensor w({1, 1, 1, 1}, {1.0F});
  EXPECT_TRUE(std::isnan(call("max_pool", {x}, {{"kernel_shape", Shape{2, 2}}}).item<float>()));
  EXPECT_TRUE(std::isnan(call("conv_max_pool", {x, w}, {{"activation", "relu"}}).item<float>()));
  EXPECT_TRUE(std::isnan(call("conv", {x, w}, {{"activation", "relu"}}).values<float>()[1]));
}

TEST(NnKernelTest, TiedMaximaGiveTheGradientToTheFirst) {
  const Tensor x = blank({1, 1, 2, 2}), y = blank({1, 1, 1, 1}), grad({1, 1, 1, 1}, {3.0F});
  EXPECT_EQ(call("max_pool_grad", {grad, x, y}, {{"kernel_shape", Shape{2, 2}}}),
            Tensor({1, 1, 2, 2}, {3.0F, 0.0F, 0.0F, 0.0F}));
}

TEST(NnKernelTest, NormalizationIsExactFarFromZero) {
  const Tensor x({1, 2}, {1e7F, 1e7F + 2}), scale({2}, {1.0F, 1.0F});
  EXPECT_TRUE(is_near(call("layer_normalization", {x, scale}), Tensor({1, 2}, {-1.0F, 1.0F})));
}

TEST(NnKernelTest, AnEmptyBatchGivesEmptyResultsAndZeroGradients) {
  const Tensor x = blank({0, 2, 4, 4}), w = blank({3, 2, 3, 3}), y = blank({0, 3, 2, 2});
  EXPECT_EQ(call("conv", {x, w}), y);
  EXPECT_EQ(call("conv_grad", {y, x, w}, {{"of", 1}}), w);
  EXPECT_EQ(call("max_pool", {x}, {{"kernel_shape", Shape{3, 3}}}), blank({0, 2, 2, 2}));
  EXPECT_EQ(call("linear_grad", {blank({0, 3}), blank({0, 2}), blank({3, 2})}, {{"of", 1}}),
            blank({3, 2}));
  EXPECT_EQ(call("layer_normalization", {x, blank({4})}), x);
  EXPECT_EQ(call("softmax", {x}), x);
}

TEST(NnKernelTest, BadArgumentsAreRefusedWithTheCause) {
  struct Refusal {
    const char* kernel;
    std::vector<Value> args;
    Attributes attributes;
    const char* cause;
  };
  const Tensor x = blank({1, 2, 4, 4}), w = blank({2, 2, 3, 3}), m = blank({2, 3}), v = blank({2});
  const char* loss = "softmax_cross_entropy_loss";
  const std::vector<Refusal> refusals{
      {"matmul", {m, m}, {}, "inner sizes 3 and 2 differ"},
      {"matmul", {m, 1.0F}, {}, "scalar"},
      {"matmul", {blank({2, 1, 1}), blank({3, 1, 1})}, {}, "do not broadcast"},
      {"matmul_grad", {m, v, m}, {}, "grad is [2, 3], not [3]"},
      {"linear", {v, m}, {}, "x has rows of 2"},
      {"linear", {m, m, blank({3})}, {}, "the bias has the shape [3], but must have [2]"},
      {"linear", {m, m}, {{"activation", "gelu"}}, "activation"},
      {"linear_grad", {m, m, m}, {{"of", 0}}, "grad has the shape"},
      {"linear_grad", {blank({2, 2}), m, m}, {{"of", 3}}, "must ascend"},
      {"gemm", {blank({1, 2}), m, m}, {}, "does not broadcast"},
      {"softmax", {m}, {{"axis", 2}}, "no axis 2"},
      {loss, {m, Tensor({2}, {0, 3})}, {}, "label 1 is 3, but the scores have 3 classes"},
      {loss, {m, Tensor({2}, {-1, 0})}, {}, "label 0 is -1"},
      {loss, {m, Tensor({1}, {0})}, {}, "labels has the shape"},
      {"mean_squared_error", {blank({2, 1}), v}, {}, "the target has the shape [2]"},
      {"conv", {m, w}, {}, "images must be"},
      {"conv", {x, w}, {{"group", 2}}, "x has 2 channels"},
      {"conv", {x, w}, {{"group", 0}}, "equal groups"},
      {"conv", {x, w}, {{"strides", Shape{0, 1}}}, "strides holds 0"},
      {"conv", {x, w}, {{"pads", Shape{1, 1}}}, "pads must hold 4"},
      {"conv", {x, w}, {{"pads", Shape{1 << 20, 1 << 20, 0, 0}}}, "larger than the limit"},
      {"conv", {x, w}, {{"dilations", Shape{2, 2}}}, "a window of 5 does not fit"},
      {"conv", {x, w}, {{"layout", "CHWN"}}, "layout must be"},
      {"conv_max_pool", {x, blank({2, 2, 4, 4})}, {}, "too small to pool"},
      {"max_pool", {x}, {}, "kernel_shape"},
      {"max_pool", {x}, {{"kernel_shape", Shape{2, 2}}, {"pads", Shape{2, 0, 0, 0}}}, "padding"},
      {"batch_normalization", {m, v, v, v, v}, {}, "must have [3]"},
      {"batch_normalization",
       {blank({1, 2}), v, v, v, v},
       {{"training_mode", 1}, {"unbiased", 1}},
       "more than one value"},
      {"layer_normalization", {m, v}, {}, "must have [3]"},
      {"sgd_step", {m, m, 0.1}, {{"momentum", 0.9}}, "needs a velocity"},
      {"sgd_step", {m, m, -0.1}, {}, "the rate is -0.1"},
      {"adam_step", {m, m, 0.1, 0, m, m}, {}, "count from 1"},
      {"adam_step", {m, m, 0.1, 1, m, v}, {}, "a moment has the shape"},
      {"adam_step", {m, m, 0.1, 1, m, m}, {{"beta2", 1.0}}, "beta2 is 1"},
      {"clip_by_norm", {-1.0, m}, {}, "max_norm is -1"},
  };
  for (const Refusal& refusal : refusals) {
    EXPECT_PRED_FORMAT2(testing::IsSubstring, refusal.cause,
                        call_error(refusal.kernel, refusal.args, refusal.attributes));
  }
}

}  // namespace
}  // namespace sluice
