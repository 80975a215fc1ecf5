// Turns a graph into a program, op by op, and is what a rule's `translate` works with.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "fluid/graph.h"
#include "fluid/parameters.h"
#include "sluice/builder.h"

namespace sluice::fluid {

// A tensor of the model. Convolutions are fastest with the channels last, so their results stay
// that way, through every op that can take them so.
struct Held {
  const Shape& shape() const { return var.type().shape(); }
  int rank() const { return shape().rank(); }
  DType dtype() const { return var.type().dtype(); }

  Var var;
  // Whether `var` is [N, H, W, C] where the model has [N, C, H, W].
  bool is_permuted = false;
};

// Images as the current op sees them.
struct HeldImages : Held {
  const char* layout() const { return channels_last ? "NHWC" : "NCHW"; }
  // The axis of the height, which the width follows.
  int64_t first_side() const { return channels_last ? 1 : 2; }

  bool channels_last;
};

// Everything throws Error with the cause alone, to which run() adds the op.
class Translation {
 public:
  Translation(const Graph& graph, const Parameters& parameters)
      : graph_(graph), parameters_(parameters) {}

  Program run();

  const Node& node() const { return *node_; }
  const Op& op() const { return node_->op; }
  bool has(std::string_view slot) const { return node_->has(slot); }

  // Inputs, in whichever order of axes they are.
  Held held(const Edge& edge);
  Held held(std::string_view slot) { return held(node_->input(slot)); }
  HeldImages images(std::string_view slot);
  // In the model's order.
  Var plain(const Held& value);
  Var plain(std::string_view slot) { return plain(held(slot)); }
  // For a tensor of four axes.
  Var permuted(const Held& value);
  // The elements of the vector in `slot`, or else of the one-element tensors there, as scalars.
  std::vector<Operand> scalars(std::string_view slot);
  // In the model's order, with the declared size wherever the program leaves one open.
  Shape expected_shape(const Edge& edge);
  // A Tensor without a value, unless it is a parameter.
  Tensor parameter(const Edge& edge) const;

  Var apply(std::string_view kernel, const std::vector<Operand>& args,
            const Attributes& attributes = {});
  Var constant(const Tensor& value) { return builder_.constant(value, origin()); }
  Var size(const Var& x, int64_t axis) { return apply("size", {x}, {{"axis", axis}}); }
  // Until version 2.5, Paddle gave a vector of one element in the place of a scalar.
  Var scalar_as_declared(const Var& x);

  void give(const Held& result) { give(*node_->output, result); }
  void give(const Var& result) { give(Held{result}); }
  // For the last of the later ops that this one has done the work of, all of which are skipped.
  void give(const Edge& edge, const Held& result);

 private:
  Origin origin() const { return {op().type.c_str(), node_->number}; }
  void visit(const Node& node, void (Translation::*action)());
  std::vector<const Node*> by_column(std::string_view type);
  void feed();
  void compute();
  void fetch();

  const Graph& graph_;
  const Parameters& parameters_;
  Builder builder_;
  const Node* node_ = nullptr;
  std::map<const Edge*, Held> values_;
};

std::vector<Operand> operands_of(const std::vector<int64_t>& numbers);

}  // namespace sluice::fluid
