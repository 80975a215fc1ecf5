// A model whose ops are all supported, linked by the values that pass between them.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "fluid/model.h"
#include "fluid/rules.h"

namespace sluice::fluid {

struct Node;

struct Edge {
  std::string name;
  // Null if the model does not declare it.
  const Variable* variable = nullptr;
  bool is_parameter = false;
  // One entry for each read, so a node may repeat.
  std::vector<const Node*> readers;
};

struct Node {
  bool has(std::string_view slot) const { return inputs.contains(slot); }
  // Both throw Error if the slot is empty; input() also throws if it holds several edges.
  const std::vector<const Edge*>& all(std::string_view slot) const;
  const Edge& input(std::string_view slot) const;

  const Op& op;
  // From 1, for messages.
  int number;
  // Null for a feed or a fetch.
  const Rule* rule;
  ByName<std::vector<const Edge*>> inputs;
  // Null for a fetch.
  const Edge* output = nullptr;
};

// Holds pointers into the model and into itself.
struct Graph {
  // Throws Error, with the whole list of what is not supported.
  explicit Graph(const Model& model);
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  // The names of the parameters that some op reads.
  std::vector<std::string> parameters() const;

  const Model& model;
  std::deque<Node> nodes;
  std::deque<Edge> edges;
};

// Whether an op's images are [count, height, width, channels].
bool takes_channels_last(const Op& op);

}  // namespace sluice::fluid
