// Turns a graph into a program, op by op, and is what a rule's `translate` works with.
#pragma once

#include <map>
#include <string_view>
#include <vector>

#include "fluid/graph.h"
#include "fluid/parameters.h"
#include "sluice/builder.h"

namespace sluice::fluid {

// Methods throw Error with only the cause; run() adds the op to the message.
class Translation {
 public:
  Translation(const Graph& graph, const Parameters& parameters)
      : graph_(graph), parameters_(parameters) {}

  Program run();

  const Node& node() const { return *node_; }
  const Op& op() const { return node_->op; }
  bool has(std::string_view slot) const { return node_->has(slot); }

  Var input(const Edge& edge);
  Var input(std::string_view slot) { return input(node_->input(slot)); }
  // The elements of the vector in `slot`, or else of the one-element tensors there, as scalars.
  std::vector<Operand> scalars(std::string_view slot);
  // The edge's inferred shape, with unknown sizes filled in from the model's declaration.
  Shape expected_shape(const Edge& edge);

  Var apply(std::string_view kernel, const std::vector<Operand>& args,
            const Attributes& attributes = {});
  Var constant(const Tensor& value) { return builder_.constant(value, origin()); }
  Var size(const Var& x, int64_t axis) { return apply("size", {x}, {{"axis", axis}}); }
  // Until version 2.5, Paddle gave a vector of one element in the place of a scalar.
  Var scalar_as_declared(const Var& x);

  void give(const Var& result) { values_.emplace(node_->output, result); }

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
  std::map<const Edge*, Var> values_;
};

inline int rank_of(const Var& x) { return x.type().shape().rank(); }
std::vector<Operand> operands_of(const std::vector<int64_t>& numbers);

}  // namespace sluice::fluid
