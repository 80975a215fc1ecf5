// Small models, and checks of the values that training leaves in them.
#pragma once

#include "sluice/nn.h"
#include "sluice/ops.h"
#include "sluice/optim.h"
#include "support/built.h"
#include "support/near.h"

namespace sluice::built {

// Multiplies by its one weight.
struct Gain : nn::Module {
  Gain(Builder& b, double initial) : weight(parameter("weight", b.constant(initial))) {}
  Var forward(const Var& x) const override { return weight * x; }

  Var weight;
};

// Runs the program, after which the elements of `actual`, in order, must be near `expected`.
inline testing::AssertionResult end_near(const std::vector<Var>& actual,
                                         const std::vector<float>& expected, Feeds feeds = {}) {
  Builder& b = actual[0].builder();
  std::vector<Var> flat;
  flat.reserve(actual.size());
  for (const Var& var : actual) flat.push_back(reshape(var, {-1}));
  b.result("actual", concat(flat));
  const Results results = Executor({.workers = 2}).run(b.build(), std::move(feeds));
  return is_near(results["actual"].tensor(), floats(expected))
         << "; all are " << to_string(results["actual"]);
}

}  // namespace sluice::built
