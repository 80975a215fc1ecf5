// What can be seen of a model without any types.
#pragma once

#include <set>
#include <string>
#include <unordered_map>

#include "onnx/schedule.h"

namespace sluice::onnx {

struct Survey {
  // `outputs` replaces the main graph's outputs, and must outlive the Survey. Throws Error for a
  // malformed graph.
  explicit Survey(const Model& model, std::span<const std::string> outputs = {});

  const Model& model;
  Schedules schedules;
  // Node numbers for messages, from 1: the main graph's nodes in file order, then those of
  // subgraphs and functions.
  std::unordered_map<const wire::Node*, int> numbers;
  // Unsupported ops, attributes, opsets and element types, each worded as a list item.
  std::set<std::string> lacking;
  std::unordered_set<const wire::Node*> lacking_nodes;
};

// Returns 0 if the domain is not in `opsets`.
int64_t opset_of(const Repeated<wire::OperatorSet>& opsets, const std::string& domain);

}  // namespace sluice::onnx
