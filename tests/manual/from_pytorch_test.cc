// The C++ column of the page's tables. tests/python/beside_torch compares the other two columns.
#include <fstream>
#include <set>

#include "manual/example.h"

namespace sluice {
namespace {

// Gives the value of an expression, and notes that the page's cell with this text has been tried.
#define TABLE_CELL(...) (tried(#__VA_ARGS__), __VA_ARGS__)

class FromPyTorch : public testing::Test {
 protected:
  void tried(const std::string& code) { tried_.insert(without_spaces(code)); }
  void keep(const Var& value) { kept_.push_back(value); }

  // Runs the program, and checks that it was made of just the cells under the heading.
  Results run_table(const std::string& heading) {
    std::ifstream page(SLUICE_SOURCE_DIR "/docs/from-pytorch.md");
    std::set<std::string> cells;
    bool is_inside = false;
    for (std::string line; std::getline(page, line);) {
      if (line.starts_with('#')) is_inside = line == "### " + heading;
      if (!is_inside || !line.starts_with("| `")) continue;
      line.resize(line.rfind('`'));
      cells.insert(without_spaces(line.substr(line.rfind('`') + 1)));
    }
    EXPECT_EQ(tried_, cells);
    b.results("kept", kept_);
    return Executor({.workers = 1}).run(b.build());
  }

  Builder b;
  const Var x = random_normal(b, {4, 4});
  const Var y = random_normal(b, {4, 4});
  const Var i = range(b, 0, 4);

 private:
  static std::string without_spaces(std::string code) {
    std::erase(code, ' ');
    return code;
  }

  std::set<std::string> tried_;
  std::vector<Var> kept_;
};

TEST_F(FromPyTorch, EveryLayerRuns) {
  const Var images = random_normal(b, {4, 4, 4, 4});
  const Var sequences = random_normal(b, {4, 4, 4});
  keep(TABLE_CELL(nn::Linear(b, 4, 8, {.bias = false}))(sequences));
  keep(TABLE_CELL(nn::Conv2d(b, 4, 8, 3, {.padding = 1}))(images));
  keep(TABLE_CELL(nn::MaxPool2d(2))(images));
  keep(TABLE_CELL(nn::BatchNorm(b, 4))(sequences));
  keep(TABLE_CELL(nn::LayerNorm(b, {4}, {.epsilon = 0.01}))(sequences));
  keep(TABLE_CELL(nn::RmsNorm(b, {4}))(sequences));
  keep(TABLE_CELL(nn::Embedding(b, 10, 4))(i));
  keep(TABLE_CELL(nn::Dropout(0.1))(sequences));
  keep(TABLE_CELL(nn::Relu())(sequences));
  keep(TABLE_CELL(nn::Sequential{nn::Flatten(), [](const Var& v) { return gelu(v); }})(sequences));
  keep(TABLE_CELL(nn::Lstm(b, 4, 8, {.layers = 2}))(sequences));
  keep(TABLE_CELL(nn::Gru(b, 4, 8))(sequences));
  keep(TABLE_CELL(nn::TransformerEncoderLayer(b, 4, 2, {.feedforward = 8}))(sequences));
  EXPECT_EQ(run_table("Layers")["kept.0"].tensor().shape(), Shape({4, 4, 8}));
}

TEST_F(FromPyTorch, EveryFunctionRuns) {
  keep(TABLE_CELL(b.constant(0.5)));
  keep(TABLE_CELL(fill(b, 0.0, {2, 3})));
  keep(TABLE_CELL(range(b, 0, 5)));
  keep(TABLE_CELL(cast<float>(i)));
  keep(TABLE_CELL(size(x, 0)));
  keep(TABLE_CELL(reshape(x, {2, -1})));
  keep(TABLE_CELL(transpose(x, {1, 0})));
  keep(TABLE_CELL(concat({x, y}, 1)));
  keep(TABLE_CELL(slice(x, 1, 1, 3)));
  keep(TABLE_CELL(gather(x, i)));
  keep(TABLE_CELL(gather_elements(x, unsqueeze(i, 1), 1)));
  keep(TABLE_CELL(matmul(x, y)));
  keep(TABLE_CELL(reduce_sum(x, {.axes = {1}, .keepdims = true})));
  keep(TABLE_CELL(reduce_mean(x)));
  keep(TABLE_CELL(arg_max(x)));
  keep(TABLE_CELL(clip(x, 0, 1)));
  keep(TABLE_CELL(where(y > 0, 0, x)));
  keep(TABLE_CELL(stop_gradient(x)));
  keep(TABLE_CELL(gradients(reduce_sum(x * y), {x})[0]));
  keep(TABLE_CELL(cross_entropy(x, i)));
  keep(TABLE_CELL(mean_squared_error(x, y)));
  keep(TABLE_CELL(mean_absolute_error(x, y)));
  keep(TABLE_CELL(scaled_dot_product_attention(x, y, y, {.causal = true})));
  EXPECT_EQ(run_table("Tensor functions and losses")["kept.0"].item<float>(), 0.5F);
}

TEST_F(FromPyTorch, EveryOptimizerLowersTheLoss) {
  const nn::Linear model(b, 4, 4);
  const auto step = [&](const optim::Optimizer& opt) {
    const Var before = opt.minimize(mean_squared_error(model(x), y));
    keep(mean_squared_error(model(x), y) < before);
  };
  step(TABLE_CELL(optim::Sgd(model, {.rate = 0.1, .momentum = 0.9})));
  step(TABLE_CELL(optim::Adam(model, {.beta1 = 0.8, .beta2 = 0.9})));
  step(TABLE_CELL(optim::AdamW(model, {.epsilon = 0.01})));
  for (const auto& [name, fell] : run_table("Optimizers")) EXPECT_TRUE(fell.item<bool>()) << name;
}

TEST_F(FromPyTorch, EveryTrainingStepRuns) {
  const nn::Mlp model(b, {4, 4, 4});
  const optim::Sgd opt(model, {.rate = 0.1});
  const Var loss = mean_squared_error(model(x), y);
  TABLE_CELL(opt.minimize(loss));
  TABLE_CELL(opt.apply(optim::clip_by_norm(opt.gradients(loss), 0.1)));
  TABLE_CELL(opt.set_rate(0.01));
  TABLE_CELL(model.parameters().with_prefix("0").freeze());
  TABLE_CELL(model.eval());
  TABLE_CELL(model.state());
  keep(mean_squared_error(model(x), y) < loss);
  EXPECT_TRUE(run_table("Training steps")["kept.0"].item<bool>());
}

TEST_F(FromPyTorch, IntegersDivideAsInCpp) {
  b.result("quotient", b.constant(-7) / 2);
  b.result("remainder", b.constant(-7) % 3);
  const Results results = Executor({.workers = 1}).run(b.build());
  EXPECT_EQ(results["quotient"].item<int64_t>(), -3);
  EXPECT_EQ(results["remainder"].item<int64_t>(), -1);
}

#undef TABLE_CELL

}  // namespace
}  // namespace sluice
