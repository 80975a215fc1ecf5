// Fashion-MNIST, as Debian's dataset-fashion-mnist installs it.
#pragma once

#include <sluice/file_ops.h>
#include <sluice/nn.h>
#include <sluice/ops.h>
#include <sluice/stream.h>

#include <string>
#include <vector>

namespace fashion {

using sluice::Var;

inline constexpr const char* kFolder = "/usr/share/datasets/fashion-mnist";

/// Batches of the split "train" or "t10k" as it is stored: bytes [rows, 28, 28], and their labels.
inline sluice::Stream stored_batches(const Var& folder, const std::string& split,
                                     const sluice::BatchOptions& options) {
  constexpr auto kByte = sluice::DType::kUint8;
  const Var images =
      load(join_path(folder, split + "-images-idx3-ubyte.gz"), {kByte, {-1, 28, 28}});
  const Var labels = load(join_path(folder, split + "-labels-idx1-ubyte.gz"), {kByte, {-1}});
  return sluice::batches({images, labels}, options);
}

/// A stored batch with its images as [rows, 1, 28, 28] in [0, 1].
inline std::vector<Var> scaled(const std::vector<Var>& batch) {
  return {unsqueeze(sluice::cast<float>(batch[0]) / 255, 1), batch[1]};
}

/// One block cuts the batches and another scales them, ahead of the loop that takes them.
inline sluice::Stream batches(const Var& folder, const std::string& split,
                              const sluice::BatchOptions& options) {
  return stored_batches(folder, split, options).map(scaled);
}

/// The fraction of the images that the model puts in the right class.
inline Var accuracy(sluice::Builder& b, const sluice::nn::Module& model,
                    const sluice::Stream& test) {
  Var right = b.var(0), seen = b.var(0);
  b.for_each(test, [&](Var x, Var y) {
    right += reduce_sum(sluice::cast<int64_t>(arg_max(model(x)) == sluice::cast<int64_t>(y)));
    seen += size(y);
  });
  return sluice::cast<double>(right) / sluice::cast<double>(seen);
}

}  // namespace fashion
