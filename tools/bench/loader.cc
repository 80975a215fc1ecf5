// How fast a pipeline delivers Fashion-MNIST: shuffled, each sample scaled to float and flipped at
// random, in batches of 128. peers/loader_torch.py is the same in PyTorch.
//
// usage: loader [EPOCHS]
#include <chrono>
#include <iostream>
#include <string>

#include "sluice/executor.h"
#include "sluice/ops.h"
#include "sluice/stream.h"
#include "sluice/tensor_files.h"

namespace {

using sluice::DType;
using sluice::Type;
using sluice::Var;

Var augment(const Var& pixels) {
  sluice::Builder& b = pixels.builder();
  Var image = b.var(pixels);
  b.if_else(random_uniform(b, {}) < 0.5, [&] { image = slice(image, 1, -1, INT64_MIN, -1); });
  return cast<float>(image) / 255;
}

// Each worker prepares whole batches, sample by sample, as the workers of a DataLoader do.
sluice::Stream by_batch(const std::vector<Var>& data, const Var& workers) {
  const auto prepare = [](Var x, Var y) {
    return std::tuple{sluice::map_rows({x}, augment)[0], y};
  };
  return batches(data, {.size = 128, .shuffle = true}).map(prepare, {.workers = workers});
}

// Each sample passes through the channels on its own.
sluice::Stream by_sample(const std::vector<Var>& data, const Var& workers) {
  const auto prepare = [](Var x, Var y) { return std::tuple{augment(x), y}; };
  return rows(data, {.shuffle = true}).map(prepare, {.workers = workers}).batch(128);
}

int64_t samples_per_second(decltype(by_batch) pipeline, sluice::Feeds feeds, int epochs) {
  sluice::Builder b;
  sluice::Executor executor;
  const sluice::Stream stream = pipeline({b.param("images", Type(DType::kUint8, {-1, 28, 28})),
                                          b.param("labels", Type(DType::kUint8, {-1}))},
                                         b.param("workers", executor.workers()));
  Var samples = b.var(0);
  b.repeat(b.param("epochs", 1),
           [&] { b.for_each(stream, [&](Var x, Var) { samples += size(x, 0); }); });
  b.result("samples", samples);
  const sluice::Program program = b.build();
  executor.run(program, feeds);  // An epoch to warm up, as the peer has.

  feeds["epochs"] = epochs;
  const auto start = std::chrono::steady_clock::now();
  const auto delivered = executor.run(program, feeds)["samples"].item<int64_t>();
  const sluice::Seconds took = std::chrono::steady_clock::now() - start;
  return static_cast<int64_t>(delivered / took.count());
}

}  // namespace

int main(int argc, char** argv) try {
  const int epochs = argc > 1 ? std::stoi(argv[1]) : 10;
  const std::string data = "/usr/share/datasets/fashion-mnist/";
  const sluice::Feeds feeds{{"images", sluice::load_tensor(data + "train-images-idx3-ubyte.gz")},
                            {"labels", sluice::load_tensor(data + "train-labels-idx1-ubyte.gz")}};
  std::cout << "samples_per_second = " << samples_per_second(by_batch, feeds, epochs) << '\n';
  std::cout << "samples_per_second_one_by_one = " << samples_per_second(by_sample, feeds, epochs)
            << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
