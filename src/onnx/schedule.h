// Which nodes of a graph or a function are needed, and in which order.
#pragma once

#include <set>
#include <span>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "onnx/model.h"

namespace sluice::onnx {

struct Schedule {
  // The nodes that the outputs depend on. They keep the file's order as far as dependencies allow;
  // some converters append nodes that earlier ones read.
  std::vector<const wire::Node*> nodes;
  std::vector<std::string_view> outputs;
  // The names that those nodes, their subgraphs or the outputs read.
  std::unordered_set<std::string_view> read;
  // The names that it reads from enclosing graphs.
  std::set<std::string_view> outer_names;
  std::unordered_map<std::string_view, int> declared_ranks;
};

// Holds views of the model's own strings. Throws Error for a cycle, or a name that is defined
// twice.
class Schedules {
 public:
  // The first call for a graph may name other values as its outputs.
  const Schedule& of(const wire::Graph& graph, std::span<const std::string> outputs = {});
  const Schedule& of(const wire::Function& function);

 private:
  std::vector<std::string_view> names_read_by(const wire::Node& node);
  Schedule make(const Repeated<wire::Node>& nodes,
                const std::unordered_set<std::string_view>& given,
                std::vector<std::string_view> outputs);

  std::unordered_map<const void*, Schedule> known_;
};

}  // namespace sluice::onnx
