// How fast a pipeline delivers Fashion-MNIST: shuffled, each sample scaled to float and flipped at
// random, in batches of 128. peers/loader_torch.py is the same in PyTorch.
//
// usage: loader [EPOCHS [WORKERS]]
#include <chrono>
#include <iostream>
#include <string>

#include "sluice/executor.h"
#include "sluice/io.h"
#include "sluice/ops.h"
#include "sluice/stream.h"

namespace {

using sluice::DType;
using sluice::Type;
using sluice::Var;

sluice::Program loader_program() {
  sluice::Builder b;
  const Var images = b.param("images", Type(DType::kUint8, {-1, 28, 28}));
  const Var labels = b.param("labels", Type(DType::kUint8, {-1}));
  const auto augment = [&](Var pixels, Var label) {
    Var image = b.var(pixels);
    b.if_else(random_uniform(b, {}) < 0.5, [&] { image = slice(image, 1, -1, INT64_MIN, -1); });
    return std::tuple{cast<float>(image) / 255, label};
  };
  const sluice::Stream batches = sluice::rows({images, labels}, {.shuffle = true})
                                     .map(augment, {.workers = b.param("workers", 1)})
                                     .batch(128);
  Var samples = b.var(0);
  b.repeat(b.param("epochs", 1),
           [&] { b.for_each(batches, [&](Var x, Var) { samples += size(x, 0); }); });
  b.result("samples", samples);
  return b.build();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string data = "/usr/share/datasets/fashion-mnist/";
  const sluice::Program program = loader_program();
  sluice::Executor executor;
  sluice::Feeds feeds{{"images", sluice::load_tensor(data + "train-images-idx3-ubyte.gz")},
                      {"labels", sluice::load_tensor(data + "train-labels-idx1-ubyte.gz")},
                      {"workers", argc > 2 ? std::stoi(argv[2]) : executor.workers()}};
  executor.run(program, feeds);  // An epoch to warm up, as the peer has.

  feeds["epochs"] = argc > 1 ? std::stoi(argv[1]) : 20;
  const auto start = std::chrono::steady_clock::now();
  const auto samples = executor.run(program, feeds)["samples"].item<int64_t>();
  const sluice::Seconds took = std::chrono::steady_clock::now() - start;
  std::cout << "samples_per_second = " << static_cast<int64_t>(samples / took.count()) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
