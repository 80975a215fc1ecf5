// The data that the manual's training examples learn from.
#pragma once

#include "sluice/sluice.h"

namespace sluice {

// Points with four coordinates, labelled by the sign of the first, in 16 batches.
struct ToyProblem {
  explicit ToyProblem(Builder& b)
      : points(random_normal(b, {128, 4})),
        labels(cast<int64_t>(gather(points, 0, 1) > 0)),
        train(batches({points, labels}, {.size = 8})) {}

  Var loss(const nn::Module& model) const { return cross_entropy(model(points), labels); }

  Var points;
  Var labels;
  Stream train;
};

// Runs the program, and returns the value of a scalar at its end.
inline double final_scalar(const Var& scalar, const Feeds& feeds = {}) {
  Builder& b = scalar.builder();
  b.result("final_scalar", cast<double>(scalar));
  return Executor().run(b.build(), feeds)["final_scalar"].item<double>();
}

}  // namespace sluice
