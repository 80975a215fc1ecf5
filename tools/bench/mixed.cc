// Trains a small model for a fixed number of steps, and tests it on data that it has not seen.
// peers/mixed_torch.py has the same models and batches, and writes the first weights.
//
// usage: mixed {transformer,convnet} {float32,mixed} STEPS FOLDER
#include <sluice/sluice.h>

#include <cmath>
#include <iostream>

namespace sluice {
namespace {

constexpr int kWarmUpSteps = 10;
constexpr int kLetters = 128, kWidth = 128, kHeads = 4, kContext = 64;

// Causal self-attention and a perceptron, each after a layer norm.
struct DecoderLayer : nn::Module {
  explicit DecoderLayer(Builder& b)
      : norm1(add("norm1", nn::LayerNorm(b, {kWidth}))),
        norm2(add("norm2", nn::LayerNorm(b, {kWidth}))),
        inner(add("inner", nn::Linear(b, kWidth, 3 * kWidth))),
        outer(add("outer", nn::Linear(b, kWidth, kWidth))),
        up(add("up", nn::Linear(b, kWidth, 4 * kWidth))),
        down(add("down", nn::Linear(b, 4 * kWidth, kWidth))) {}

  Var forward(const Var& x) const override {
    std::vector<Var> heads;
    for (const Var& part : split(inner(norm1(x)), {kWidth, kWidth, kWidth}, 2)) {
      heads.push_back(
          transpose(reshape(part, {-1, kContext, kHeads, kWidth / kHeads}), {0, 2, 1, 3}));
    }
    const Var places = range(x.builder(), 0, kContext);
    const Var mask = where(unsqueeze(places, 1) >= places, 0.0, -INFINITY);
    const Var scores = apply("matmul", {heads[0], transpose(heads[1], {0, 1, 3, 2})});
    const Var shares = softmax(scores / std::sqrt(double{kWidth} / kHeads) + mask);
    const Var mixed = transpose(apply("matmul", {shares, heads[2]}), {0, 2, 1, 3});
    const Var y = x + outer(reshape(mixed, {-1, kContext, kWidth}));
    return y + down(gelu(up(norm2(y))));
  }

  nn::LayerNorm norm1, norm2;
  nn::Linear inner, outer, up, down;
};

struct Letters : nn::Module {
  explicit Letters(Builder& b)
      : letter(add("letter", nn::Embedding(b, kLetters, kWidth))),
        place(add("place", nn::Embedding(b, kContext, kWidth))) {}
  Var forward(const Var& x) const override { return letter(x) + place.weight; }

  nn::Embedding letter, place;
};

struct Examples {
  Var inputs, labels;
};

struct Task {
  nn::Sequential model;
  Examples training, held_out;
  int batch;
};

Task transformer(Builder& b, const Var& folder) {
  const auto passages = [&](const char* name, int stride) {
    const Var text = cast<int64_t>(apply("read_file", {join_path(folder, name)}));
    const Var starts = unsqueeze(range(b, 0, size(text) - kContext, stride), 1);
    const Var places = starts + range(b, 0, kContext);
    return Examples{gather(text, places), gather(text, places + 1)};
  };
  return {{Letters(b), DecoderLayer(b), DecoderLayer(b), nn::LayerNorm(b, {kWidth}),
           nn::Linear(b, kWidth, kLetters), [](Var x) { return reshape(x, {-1, kLetters}); }},
          passages("training.txt", 16),
          passages("held_out.txt", kContext),
          32};
}

Task convnet(Builder& b) {
  const Var folder = b.constant("/usr/share/datasets/fashion-mnist");
  const auto images = [&](const std::string& part) {
    return Examples{
        load(join_path(folder, part + "-images-idx3-ubyte.gz"), {DType::kUint8, {-1, 28, 28}}),
        load(join_path(folder, part + "-labels-idx1-ubyte.gz"), {DType::kInt64, {-1}})};
  };
  const auto stage = [&](int inputs, int outputs) {
    return nn::Sequential{nn::Conv2d(b, inputs, outputs, 3, {.padding = 1, .bias = false}),
                          nn::BatchNorm(b, outputs), nn::Relu()};
  };
  return {{stage(1, 32), nn::MaxPool2d(2), stage(32, 64), stage(64, 64), nn::MaxPool2d(2),
           stage(64, 128), nn::Flatten(), nn::Linear(b, 128 * 7 * 7, 10)},
          images("train"),
          images("t10k"),
          64};
}

Program training_program(bool is_text, int steps, const std::string& folder_name) {
  Builder b;
  const Var folder = b.constant(folder_name);
  const Task task = is_text ? transformer(b, folder) : convnet(b);
  task.model.state().load(join_path(folder, "first.safetensors"));
  const auto scores_of = [&](const Var& x) {
    return task.model(is_text ? x : unsqueeze(cast<float>(x) / 255, 1));
  };
  const double rate = is_text ? 3e-3 : 1e-3;
  const optim::AdamW adam(task.model);
  Var start = b.apply("now");
  b.repeat(steps, [&](Var step) {
    b.if_else(step == kWarmUpSteps, [&] { start = b.apply("now"); });
    // A prime stride stands in for shuffling.
    const Var numbers = range(b, 0, task.batch) + step * task.batch;
    const Var rows = numbers * 104729 % size(task.training.labels, 0);
    const Var labels = reshape(gather(task.training.labels, rows), {-1});
    adam.set_rate(rate * (1 - cast<double>(step) / steps));
    adam.minimize(cross_entropy(scores_of(gather(task.training.inputs, rows)), labels));
  });
  b.result("step_ms", (b.apply("now") - start) / (steps - kWarmUpSteps));

  task.model.eval();
  const auto& [inputs, labels] = task.held_out;
  Var right = b.var(0);
  b.for_each(batches({inputs, labels}, {.size = task.batch}), [&](Var x, Var y) {
    const Var guesses = arg_max(scores_of(x));
    right += reduce_sum(cast<int64_t>(guesses == reshape(y, {-1})));
  });
  const Var count = cast<double>(size(labels));
  b.result("accuracy", cast<double>(right) / count);
  return b.build();
}

}  // namespace
}  // namespace sluice

int main(int argc, char** argv) {
  const std::vector<std::string> args(argv, argv + argc);
  if (argc != 5) {
    std::cerr << "usage: mixed {transformer,convnet} {float32,mixed} STEPS FOLDER\n";
    return 2;
  }
  const sluice::Program program =
      sluice::training_program(args[1] == "transformer", std::stoi(args[3]), args[4]);
  sluice::Executor executor({.mixed_precision = args[2] == "mixed"});
  for (const auto& [name, value] : executor.run(program)) {
    std::cout << name << " = " << to_string(value) << '\n';
  }
}
