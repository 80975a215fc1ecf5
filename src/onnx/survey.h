// What can be seen of a model without any types.
#pragma once

#include <set>
#include <string>
#include <unordered_map>

#include "onnx/schedule.h"

namespace sluice::onnx {

struct Survey {
  // `outputs` are in the place of the main graph's own, and outlive it. Throws Error for a graph
  // that is malformed.
  explicit Survey(const Model& model, std::span<const std::string> outputs = {});

  const Model& model;
  Schedules schedules;
  // From 1, for messages: the main graph's in the file's order, and then those of subgraphs and
  // functions.
  std::unordered_map<const wire::Node*, int> numbers;
  // Ops, attributes, opsets and element types, each as an item of a list.
  std::set<std::string> lacking;
  std::unordered_set<const wire::Node*> lacking_nodes;
};

// 0 if the domain is not among them.
int64_t opset_of(const Repeated<wire::OperatorSet>& opsets, const std::string& domain);

}  // namespace sluice::onnx
