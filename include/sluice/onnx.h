// Trained models in ONNX's format; docs/onnx.md lists the ops and files that are understood.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "sluice/nn.h"
#include "sluice/program.h"

#pragma GCC visibility push(default)
namespace sluice {

struct OnnxOptions {
  /// Shapes for inputs, with -1 for a free size, which override the shapes that the model declares.
  std::map<std::string, Shape> shapes;
  /// A safetensors file whose tensors replace the model's weights of the same names, such as one
  /// saved from the state() of an nn::OnnxModel.
  std::filesystem::path state;
};

/// Translates a model. The program's params are the graph's inputs and its results are the outputs,
/// in order and under their names; a name that would read as a number gets a leading "_". The
/// program holds the weights, or maps the files beside the model that do.
///
/// Throws InvalidInput, naming the file and the node, or listing everything that is not supported.
Program import_onnx(const std::filesystem::path& model, const OnnxOptions& options = {});

namespace nn {

/// A model whose float weights are variables, so that it can be trained. They have the names that
/// they have in the file, and start from its values. The graph runs as it was exported, whatever
/// train() says, so the statistics of its batch norms are buffers that stay as they are.
class OnnxModel : public Module {
 public:
  /// Throws InvalidInput for a file that cannot be read. Unsupported ops are refused only by a call
  /// that needs them.
  OnnxModel(Builder& builder, const std::filesystem::path& model, Origin origin = {});

  /// For a graph with one input. Gives its first output.
  Var forward(const Var& x) const override { return run({x})[0]; }
  /// Takes the graph's inputs in order, with any sizes that its ops accept, and gives its outputs.
  /// With `names`, it gives those values of the graph instead, such as the features before its
  /// head.
  std::vector<Var> run(const std::vector<Var>& inputs, const std::vector<std::string>& names = {},
                       Origin origin = {}) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace nn
}  // namespace sluice
#pragma GCC visibility pop
