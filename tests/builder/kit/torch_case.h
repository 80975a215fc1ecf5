// Compares what a test builds with a case of torch_values.py.
#pragma once

#include <gtest/gtest.h>

#include <map>

#include "sluice/executor.h"
#include "sluice/nn.h"
#include "sluice/ops.h"
#include "sluice/tensor_files.h"
#include "support/near.h"

namespace sluice {

// The parameter says whether the sizes of the inputs are known only when the program runs.
class TorchCase : public testing::TestWithParam<bool> {
 protected:
  static constexpr const char* kFile =
      SLUICE_SOURCE_DIR "/tests/builder/kit/torch_values.safetensors";

  void begin(const std::string& name) { case_ = name; }

  // The module must have just the names and shapes of the case's state_dict.
  void begin(const std::string& name, const nn::Module& module) {
    begin(name);
    std::map<std::string, std::string> shapes, expected;
    for (const auto& [key, weight] : module.state()) shapes[key] = to_string(weight.type().shape());
    for (const auto& [key, tensor] : stored("weights")) expected[key] = to_string(tensor.shape());
    EXPECT_EQ(shapes, expected);
    if (!shapes.empty())
      module.state().renamed("", name + ".weights").load_matching(b.constant(kFile));
    for (const auto& [key, weight] : module.parameters()) leaves_.emplace(key, weight);
  }

  Var in(const std::string& name) {
    if (leaves_.contains(name)) return leaves_.at(name);
    const Tensor tensor = stored("in").at(name);
    Shape shape = tensor.shape();
    for (int axis = 0; axis < shape.rank() && GetParam(); ++axis) shape[axis] = -1;
    return leaves_.emplace(name, b.param(name, {tensor.dtype(), shape}, tensor)).first->second;
  }

  // Checks the outputs, and every gradient that the case has.
  void expect(const std::vector<Var>& outputs) {
    ASSERT_EQ(outputs.size(), stored("out").size());
    b.results("out", outputs);
    if (!stored("grad").empty()) add_gradients(outputs);
    const Results results = Executor({.workers = 2}).run(b.build());
    for (const std::string group : {"out", "grad"}) {
      for (const auto& [name, expected] : stored(group)) {
        EXPECT_TRUE(is_near(results[group + "." + name].tensor(), expected, 3e-5))
            << group << "." << name;
      }
    }
  }

  void expect_layer(const std::string& name, const nn::Module& module) {
    begin(name, module);
    const Var y = module(in("x"));
    if (!GetParam()) {
      EXPECT_EQ(y.type().shape(), stored("out").at("0").shape());
    }
    expect({y});
  }

  std::map<std::string, Tensor> stored(const std::string& group) const {
    static const NamedTensors kValues = load_group(kFile);
    const std::string prefix = case_ + "." + group + ".";
    std::map<std::string, Tensor> found;
    for (const auto& [name, tensor] : kValues) {
      if (name.starts_with(prefix)) found.emplace(name.substr(prefix.size()), tensor);
    }
    return found;
  }

  Builder b;

 private:
  void add_gradients(const std::vector<Var>& outputs) {
    Var loss = b.constant(0.0);
    for (const Var& output : outputs) {
      const Var weights = cos(cast<float>(range(b, 0, size(output))));
      loss = loss + reduce_sum(reshape(output, {-1}) * weights);
    }
    nn::Weights wanted;
    for (const auto& [name, tensor] : stored("grad")) wanted.emplace_back(name, leaves_.at(name));
    const std::vector<Var> found = gradients(loss, wanted);
    for (size_t i = 0; i < found.size(); ++i) b.result("grad." + wanted[i].first, found[i]);
  }

  std::string case_;
  std::map<std::string, Var> leaves_;
};

}  // namespace sluice
