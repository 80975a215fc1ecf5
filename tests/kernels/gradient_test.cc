// Checks every gradient in the registry against finite differences, through builder and executor.
// A new kernel with a gradient needs a row in gradient_cases().
#include <gtest/gtest.h>

#include <cmath>
#include <functional>
#include <random>
#include <set>

#include "sluice/builder.h"
#include "sluice/executor.h"
#include "sluice/ops.h"
#include "support/kernel_call.h"

namespace sluice {
namespace {

// An argument: floats to differentiate by, or a constant.
struct GradientInput {
  GradientInput(Tensor constant) : values(std::move(constant)), varies(false) {}
  GradientInput(int constant) : GradientInput(Tensor(int64_t{constant})) {}

  Tensor values;
  bool varies;
};

struct GradientCase {
  std::string kernel;
  std::vector<GradientInput> inputs;
  Attributes attributes;
  // The loss depends on this many of the results, at most.
  size_t results = 1;
  // For a kernel of lists: what is computed with it, in the place of the one call.
  std::function<Var(const std::vector<Operand>&)> through;
};

GradientInput varying(Tensor values) {
  GradientInput input(std::move(values));
  input.varies = true;
  return input;
}

std::vector<GradientCase> gradient_cases() {
  using Ints = std::vector<int64_t>;
  std::mt19937 random(1);
  const auto within = [&](const Shape& shape, double low, double high) {
    std::vector<double> values(shape.count());
    for (double& value : values) value = low + (high - low) * (random() * 0x1p-32);
    return varying(Tensor(shape, values));
  };
  const auto any = [&](const Shape& shape) { return within(shape, -2, 2); };
  const auto positive = [&](const Shape& shape) { return within(shape, 0.5, 2); };
  const Tensor picks({2, 2}, Ints{2, 2, -3, 1});
  const Tensor labels({3}, Ints{1, 0, 3});
  const Attributes middle{{"axis", 1}};
  std::vector<GradientCase> cases{
      {"pow", {positive({2, 3}), any({3})}},
      {"pow", {varying(Tensor({2}, {0.0, -1.5})), Tensor({2}, {0.0, 2.0})}},
      {"div", {any({2, 1}), positive({3})}},
      {"mod", {within({2, 3}, -9, 9), positive({3})}},
      {"clip", {any({9}), varying(-0.5), varying(1.0)}},
      {"clip", {any({9}), varying(0.5), varying(-1.0)}},
      {"where", {Tensor({3}, {true, false, true}), any({2, 1}), any({})}},
      {"gelu", {any({6})}, {{"approximate", "tanh"}}},
      {"elu", {any({6})}, {{"alpha", 0.3}}},
      {"cast", {any({3})}, {{"to", DType::kFloat64}}},
      {"range", {varying(0.25), varying(2.0), varying(0.5)}},
      {"scatter_slices",
       {varying(Tensor({3}, {2.0, 0.0, 3.0})), Tensor({3}, Ints{0, 0, 1}),
        varying(Tensor({3}, {0.0, 5.0, 4.0}))},
       {{"reduction", "mul"}}},
      {"fill", {any({}), 2, 3}},
      {"dropout", {any({9}), Tensor(0.5), Tensor(true), 7}},
      {"reduce_prod", {varying(Tensor({2, 3}, {2.0, 0.0, 3.0, 0.0, 5.0, 0.0}))}, {{"axes", 1}}},
      {"top_k", {any({4, 2}), 2}, {{"axis", 0}}},
      {"sum_like", {any({2, 3, 2}), any({3, 1})}},
      {"expand_like", {any({3, 1}), any({2, 3, 2})}},
      {"reshape_like", {any({2, 3}), any({6})}},
      {"reshape", {any({2, 3}), -1, 2}},
      {"flatten", {any({2, 3, 2})}},
      {"squeeze", {any({2, 1})}, {{"axes", 1}}},
      {"unsqueeze", {any({2})}, {{"axes", 0}}},
      {"expand", {any({3, 1}), 2, 1, 2}},
      {"transpose", {any({2, 3, 2})}, {{"perm", Ints{1, 2, 0}}}},
      {"check_shape", {any({2})}, {{"shape", 2}}},
      {"concat", {any({2, 1}), any({2, 0}), any({2, 3})}, middle},
      {"split", {any({2, 4}), 1, 2, 1}, middle, 2},
      {"split", {any({5})}, {{"num_outputs", 2}}, 2},
      {"slice", {any({2, 5}), -1, 0}, {{"axes", 1}, {"steps", -2}}},
      {"slice_grad", {any({2}), any({5}), 1, 3}},
      {"slice_add", {any({5}), any({2}), 1, 3}},
      {"slice_add", {any({2, 5}), any({2, 2}), -1, 0}, {{"axes", 1}, {"steps", -2}}},
      {"resize", {any({2, 3}), 5, 2}},
      {"resize", {any({2, 3}), 5, 7}, {{"mode", "linear"}}},
      {"resize",
       {any({2, 5, 2}), 3},
       {{"axes", 1}, {"mode", "linear"}, {"coordinate_transformation_mode", "align_corners"}}},
      {"resize", {any({2, 7}), Tensor(0.3F)}, {{"axes", 1}, {"by", "scales"}, {"mode", "linear"}}},
      {"resize_grad", {any({3, 5}), any({2, 3}), 3, 5}, {{"mode", "linear"}}},
      {"pad", {any({2, 3}), any({}), 1, -1, 0, 2}},
      {"pad", {any({2, 3}), any({}), 1, 3, 0, 2}, {{"mode", "reflect"}}},
      {"pad", {any({2, 3, 4}), any({}), 2, -1, 5, 2}, {{"mode", "wrap"}, {"axes", Shape{-1, 1}}}},
      {"pad", {any({2, 3}), any({}), 2, 1}, {{"mode", "edge"}, {"axes", 1}}},
      {"gather", {any({2, 3}), picks}, middle},
      {"gather_elements", {any({2, 3}), picks}, middle},
      {"row_view", {any({3, 2}), -1}},
      {"cumsum", {any({2, 3})}, middle},
      {"cumsum", {any({3, 2})}, {{"exclusive", 1}, {"reverse", 1}}},
      {"sort", {any({2, 3})}},
      {"sort", {any({3, 2})}, {{"axis", 0}, {"descending", 1}}},

      {"matmul", {any({2, 1, 2, 3}), any({2, 3, 2})}},
      {"matmul", {any({3}), any({3, 2})}},
      {"matmul", {any({2, 3}), any({3})}},
      {"matmul", {any({2, 2, 3}), any({3, 2})}},
      {"matmul", {any({2, 3}), any({2, 3, 2})}},
      {"gemm", {any({2, 3}), any({3, 4})}},
      {"gemm", {any({3, 2}), any({3, 4}), any({2, 1})}, {{"transA", 1}}},
      {"gemm", {any({2, 3}), any({4, 3})}, {{"transB", 1}}},
      {"gemm",
       {any({3, 2}), any({4, 3}), any({4})},
       {{"transA", 1}, {"transB", 1}, {"alpha", 2}, {"beta", 3}}},
      {"linear", {any({2, 2, 3}), any({4, 3}), any({4})}, {{"activation", "relu"}}},
      {"linear", {any({2, 3}), any({4, 3})}},
      {"linear_grad", {any({2, 4}), any({2, 3}), any({4, 3})}, {{"of", Ints{0, 1, 2}}}, 3},
      {"matmul_grad", {any({2, 2, 2}), any({2, 2, 3}), any({3, 2})}, {{"of_b", 1}}},
      {"matmul_grad", {any({2, 2}), any({3}), any({2, 3, 2})}},
      {"image_crop", {any({3, 4}), 0, 1, 2, 2}},
      {"image_crop", {any({3, 4, 1}), 1, 2, 2, 1}},
      {"image_flip", {any({2, 3, 1}), Tensor(true)}},
      {"linear_grad",
       {any({2, 4}), any({2, 3}), any({4, 3}), any({2, 4}).values},
       {{"of", Ints{1, 2}}},
       2},
      {"softmax_cross_entropy_loss_grad", {any({}), any({3, 4}), labels}},
      {"softmax_cross_entropy_loss_grad",
       {any({3}), any({3, 4}), labels, positive({4}).values},
       {{"reduction", "none"}, {"ignore_index", 0}}},
      {"layer_normalization_grad",
       {any({2, 3}), any({2, 3}), any({3})},
       {{"of", Ints{0, 1, 2}}},
       3},
      {"conv",
       {any({2, 2, 4, 3}), any({4, 1, 2, 2}), any({4})},
       {{"group", 2},
        {"strides", Ints{2, 1}},
        {"dilations", Ints{1, 2}},
        {"pads", Ints{1, 0, 0, 1}}}},
      {"conv",
       {any({1, 3, 3, 2}), any({2, 2, 2, 2})},
       {{"layout", "NHWC"}, {"activation", "relu"}}},
      {"conv", {any({1, 2, 3, 3}), any({3, 2, 2, 2}), any({3})}, {{"activation", "hard_swish"}}},
      {"conv_grad",
       {any({1, 3, 2, 2}), any({1, 2, 3, 3}), any({3, 2, 2, 2})},
       {{"of", Ints{0, 1}}},
       2},
      {"conv_transpose", {any({1, 2, 2, 2}), any({2, 3, 2, 2}), any({3})}},
      {"conv_transpose_grad",
       {any({1, 3, 3, 3}), any({1, 2, 2, 2}), any({2, 3, 2, 2})},
       {{"of", Ints{0, 1}}},
       2},
      {"average_pool_grad", {any({1, 1, 2, 2}), any({1, 1, 3, 3})}, {{"kernel_shape", Ints{2, 2}}}},
      {"average_pool", {any({1, 2, 5, 3})}, {{"output_shape", Ints{3, 2}}}},
      {"max_pool",
       {any({1, 2, 1, 3})},
       {{"kernel_shape", Ints{2, 2}}, {"strides", Ints{2, 2}}, {"overhang", 1}}},
      {"conv_max_pool",
       {any({1, 2, 5, 4}), any({2, 2, 3, 3}), any({2})},
       {{"pads", Ints{1, 1, 1, 1}}, {"activation", "relu"}}},
      {"batch_normalization", {any({3, 2, 2}), any({2}), any({2}), any({2}), positive({2})}},
      {"batch_normalization",
       {any({3, 2, 2}), any({2}), any({2}), any({2}), positive({2})},
       {{"training_mode", 1}}},
      {"layer_normalization", {any({2, 2, 3}), any({2, 3}), any({2, 3})}, middle},
      {"softmax_cross_entropy_loss", {any({3, 4}), labels}},
      {"softmax_cross_entropy_loss",
       {any({3, 4}), labels, positive({4}).values},
       {{"reduction", "none"}, {"ignore_index", 0}}},
      {"mean_squared_error", {any({2, 3}), any({2, 3})}},
  };
  for (const char* name :
       {"assign", "stop_gradient", "neg", "abs",  "sign",     "floor",        "ceil",
        "round",  "exp",           "sin", "cos",  "erf",      "tanh",         "sigmoid",
        "relu",   "leaky_relu",    "elu", "gelu", "softplus", "hard_sigmoid", "hard_swish"}) {
    cases.push_back({name, {varying(Tensor({6}, {-3.7, -1.3, -0.2, 0.4, 2.1, 3.6}))}});
  }
  for (const char* name : {"log", "sqrt", "reciprocal"}) cases.push_back({name, {positive({3})}});
  for (const char* name : {"add", "sub", "mul", "max", "min", "relu_grad"}) {
    cases.push_back({name, {any({2, 1, 3}), any({2, 1})}});
    cases.push_back({name, {any({}), any({3})}});
  }
  for (const char* name :
       {"reduce_sum", "reduce_mean", "reduce_prod", "reduce_max", "reduce_min"}) {
    cases.push_back({name, {any({2, 2})}});
    cases.push_back({name, {any({2, 3, 2})}, {{"axes", Ints{-1, 0}}}});
    cases.push_back({name, {any({2, 3})}, {{"axes", 1}, {"keepdims", 1}}});
  }
  for (const char* reduction : {"none", "add", "mul", "max", "min"}) {
    const Attributes attributes{{"axis", 1}, {"reduction", reduction}};
    cases.push_back({"scatter_slices", {any({2, 3}), picks, any({2, 2, 2})}, attributes});
    cases.push_back({"scatter_elements", {any({2, 3}), picks, any({2, 2})}, attributes});
  }
  using Args = const std::vector<Operand>&;
  const auto list_of = [](Args x) { return apply("sequence_construct", {x[0], x[1]}); };
  const auto with_lists = [&](const char* name, const std::function<Var(Args)>& through) {
    cases.push_back({name, {any({2, 3}), any({1, 3}), any({1, 3})}, {}, 1, through});
  };
  with_lists("sequence_construct", list_of);
  with_lists("concat_from_sequence", [](Args x) {
    return apply("concat_from_sequence", {apply("sequence_construct", {x[1], x[2], x[1]})},
                 {{"axis", -1}, {"new_axis", 1}});
  });
  for (const int place : {-2, -1, 0, 1}) {
    with_lists("sequence_replace",
               [=](Args x) { return apply("sequence_replace", {list_of(x), x[2], place}); });
    with_lists("sequence_at", [=](Args x) { return apply("sequence_at", {list_of(x), place}); });
    with_lists("sequence_erase",
               [=](Args x) { return apply("sequence_erase", {list_of(x), place}); });
    with_lists("sequence_insert",
               [=](Args x) { return apply("sequence_insert", {list_of(x), x[2], place}); });
  }
  with_lists("sequence_erase", [=](Args x) { return apply("sequence_erase", {list_of(x)}); });
  with_lists("sequence_insert_like", [=](Args x) {
    return apply("sequence_erase", {apply("sequence_insert_like", {list_of(x), x[2]})});
  });
  with_lists("sequence_add_at",
             [=](Args x) { return apply("sequence_add_at", {list_of(x), x[2], 1}); });
  with_lists("sequence_add", [=](Args x) {
    const Var list = list_of(x);
    return apply("sequence_add", {list, list});
  });
  cases.push_back({"split_to_sequence", {any({2, 3})}, {{"axis", 1}, {"keepdims", 0}}});
  cases.push_back({"split_to_sequence", {any({5, 2}), 2}});
  cases.push_back({"split_to_sequence", {any({4}), Tensor({3}, Ints{1, 0, 3})}});
  for (const char* name : {"softmax", "log_softmax"})
    cases.push_back({name, {any({2, 3, 2})}, middle});
  for (const char* name : {"max_pool", "average_pool"}) {
    cases.push_back({name,
                     {any({1, 2, 4, 4})},
                     {{"kernel_shape", Ints{3, 2}},
                      {"strides", Ints{2, 1}},
                      {"pads", Ints{1, 0, 1, 1}},
                      {"ceil_mode", 1}}});
  }
  return cases;
}

// Gives "loss", which weighs every element of the results differently, and a gradient for each
// input that varies, under the input's name. For second derivatives, the loss is made of the first.
Program gradient_program(const GradientCase& test, DType dtype, bool fixed_sizes,
                         bool is_second = false) {
  Builder b;
  std::vector<Operand> args;
  NamedVars params;
  for (const GradientInput& input : test.inputs) {
    const Shape& shape = input.values.shape();
    if (!input.varies) {
      const Var constant = b.constant(input.values);
      args.emplace_back(input.values.dtype() == DType::kFloat64 ? cast(constant, dtype) : constant);
      continue;
    }
    const std::string name = "x" + std::to_string(args.size());
    const Shape open(std::vector<int64_t>(shape.rank(), -1));
    params.emplace_back(name, b.param(name, Type(dtype, fixed_sizes ? shape : open)));
    args.emplace_back(params.back().second);
  }
  const std::vector<Var> results = test.through ? std::vector{test.through(args)}
                                                : b.apply_all(test.kernel, args, test.attributes);
  Var loss = b.constant(Tensor(0.0));
  for (size_t i = 0; i < test.results; ++i) {
    const bool is_list = !results[i].type().is_tensor();
    const Var whole = is_list ? apply("concat_from_sequence", {results[i]}) : results[i];
    const Var flat = cast<double>(reshape(whole, {-1}));
    const Var weighed = flat * sin(cast<double>(range(b, 0, size(flat))) + (i + 1));
    loss += reduce_sum(is_second ? sin(weighed) : weighed);
  }
  if (is_second) {
    const Var first = loss;
    for (const auto& [name, param] : params) {
      loss += reduce_sum(sin(cast<double>(gradients(first, {param})[0])));
    }
  }
  b.result("loss", loss);
  for (const auto& [name, param] : params) b.result("d" + name, gradients(loss, {param})[0]);
  return b.build();
}

void expect_true_gradients(Executor& executor, const GradientCase& test, bool is_second = false) {
  constexpr double kStep = 1e-6;
  Feeds feeds;
  for (size_t i = 0; i < test.inputs.size(); ++i) {
    if (test.inputs[i].varies) feeds["x" + std::to_string(i)] = test.inputs[i].values;
  }
  const Program program = gradient_program(test, DType::kFloat64, false, is_second);
  const Results precise = executor.run(program, feeds);
  // FLOAT32 has loops of its own, and known sizes let a gradient take short cuts.
  const Results single =
      executor.run(gradient_program(test, DType::kFloat32, true, is_second), feeds);
  for (const auto& [name, value] : feeds) {
    const auto loss_at = [&, &name = name](int64_t element, double change) {
      Feeds changed = feeds;
      Tensor moved = changed[name].tensor();
      moved.mutable_values<double>()[element] += change;
      changed[name] = moved;
      return executor.run(program, changed)["loss"].item<double>();
    };
    const Tensor& gradient = precise["d" + name].tensor();
    const Tensor& rounded = single["d" + name].tensor();
    ASSERT_EQ(gradient.shape(), value.tensor().shape()) << name;
    ASSERT_EQ(rounded.shape(), gradient.shape()) << name;
    for (int64_t i = 0; i < gradient.count(); ++i) {
      const double slope = (loss_at(i, kStep) - loss_at(i, -kStep)) / (2 * kStep);
      const double expected = test.kernel == "stop_gradient" ? 0 : slope;
      const double scale = 1 + std::abs(expected);
      ASSERT_NEAR(gradient.values<double>()[i], expected, 1e-6 * scale) << name << " at " << i;
      ASSERT_NEAR(rounded.values<float>()[i], expected, 1e-4 * scale) << name << " at " << i;
    }
  }
}

// On the same rounded inputs, so that both take the same side of every kink.
void expect_gradients_near_float32(Executor& executor, const GradientCase& test, DType dtype,
                                   double tolerance) {
  Feeds feeds;
  for (size_t i = 0; i < test.inputs.size(); ++i) {
    if (!test.inputs[i].varies) continue;
    feeds["x" + std::to_string(i)] = convert_exactly(test.inputs[i].values, dtype);
  }
  const Results single = executor.run(gradient_program(test, DType::kFloat32, true), feeds);
  const Results narrow = executor.run(gradient_program(test, dtype, false), feeds);
  for (const auto& [name, value] : feeds) {
    ASSERT_EQ(narrow["d" + name].tensor().dtype(), dtype) << name;
    const Tensor got = convert_exactly(narrow["d" + name].tensor(), DType::kFloat32);
    const auto expected = single["d" + name].tensor().values<float>();
    ASSERT_EQ(got.shape(), value.tensor().shape()) << name;
    for (size_t i = 0; i < expected.size(); ++i) {
      ASSERT_NEAR(got.values<float>()[i], expected[i], tolerance * (1 + std::abs(expected[i])))
          << name << " at " << i;
    }
  }
}

TEST(SlowGradientTest, GradientsInNarrowFloatsAgreeWithThoseInFloat32) {
  Executor executor({.workers = 1});
  for (const GradientCase& test : gradient_cases()) {
    SCOPED_TRACE(test.kernel);
    EXPECT_NO_THROW(expect_gradients_near_float32(executor, test, DType::kFloat16, 0.01));
    EXPECT_NO_THROW(expect_gradients_near_float32(executor, test, DType::kBFloat16, 0.08));
  }
}

TEST(PadGradientTest, AnEmptyBatchOfEmptySequencesHasAnEmptyGradient) {
  Builder b;
  const Var x = b.param("x", Type(DType::kFloat32, {-1, 3, -1}));
  const Var y = apply("pad", {x, 0, 2, 2}, {{"axes", 2}, {"mode", "reflect"}});
  b.result("dx", gradients(reduce_sum(y), {x})[0]);
  const Tensor empty = Tensor::zeros(DType::kFloat32, {0, 3, 0});
  EXPECT_EQ(Executor().run(b.build(), {{"x", empty}})["dx"].tensor(), empty);
}

// The loss is linear in x, so along any direction its slope is its value there.
TEST(ImageGradientTest, ResizingsIsItsTranspose) {
  for (const Shape& shape : {Shape{7, 3}, Shape{7, 3, 2}, Shape{2, 7, 3, 1}}) {
    for (const char* mode : {"linear", "nearest"}) {
      Builder b;
      const std::vector<Operand> sizes(shape.begin(), shape.end());
      const Var x = random_normal(b, sizes);
      const Var y = apply("image_resize", {x, 3, 5}, {{"mode", mode}});
      const Var loss = reduce_sum(y * stop_gradient(sin(9 * y)));
      b.result("loss", loss);
      b.result("slope", reduce_sum(gradients(loss, {x})[0] * x));
      const Results results = Executor().run(b.build());
      EXPECT_NEAR(results["slope"].item<float>(), results["loss"].item<float>(), 1e-4) << mode;
    }
  }
}

TEST(SlowGradientTest, EveryGradientInTheRegistryAgreesWithFiniteDifferences) {
  Executor executor({.workers = 1});
  // These take results of the forward kernel, so only second derivatives can reach them.
  std::set<std::string> checked{"batch_normalization_grad", "conv_max_pool_grad", "max_pool_grad",
                                "max_pool_grad_grad"};
  checked.insert("image_resize");  // It takes no FLOAT64, and has the test above.
  for (const GradientCase& test : gradient_cases()) {
    SCOPED_TRACE(test.kernel);
    EXPECT_NO_THROW(expect_true_gradients(executor, test));
    checked.insert(test.kernel);
  }
  for (const auto& [name, kernel] : Registry::builtin()->kernels()) {
    EXPECT_TRUE(!kernel->gradient || checked.contains(name))
        << name << " has a gradient but no case";
  }
}

TEST(SlowGradientTest, SecondDerivativesAgreeWithFiniteDifferences) {
  Executor executor({.workers = 1});
  for (const GradientCase& test : gradient_cases()) {
    SCOPED_TRACE(test.kernel);
    EXPECT_NO_THROW(expect_true_gradients(executor, test, /*is_second=*/true));
  }
}

}  // namespace
}  // namespace sluice
