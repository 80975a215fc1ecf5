#include "onnx/schedule.h"

#include <algorithm>
#include <queue>

#include "base/fail.h"
#include "base/text.h"

namespace sluice::onnx {

const Schedule& Schedules::of(const wire::Graph& graph, std::span<const std::string> outputs) {
  if (const auto found = known_.find(&graph); found != known_.end()) return found->second;
  std::unordered_set<std::string_view> given;
  for (const wire::ValueInfo& input : graph.input()) given.insert(input.name());
  for (const wire::Tensor& tensor : graph.initializer()) given.insert(tensor.name());
  for (const auto& sparse : graph.sparse_initializer()) given.insert(sparse.values().name());
  std::vector<std::string_view> names(outputs.begin(), outputs.end());
  if (outputs.empty()) {
    for (const wire::ValueInfo& output : graph.output()) names.push_back(output.name());
  }
  Schedule schedule = make(graph.node(), given, std::move(names));
  for (const auto* infos : {&graph.value_info(), &graph.output()}) {
    for (const wire::ValueInfo& info : *infos) {
      const wire::Type::OfTensor& type = info.type().tensor_type();
      if (type.has_shape()) schedule.declared_ranks[info.name()] = type.shape().dim_size();
    }
  }
  return known_[&graph] = std::move(schedule);
}

const Schedule& Schedules::of(const wire::Function& function) {
  if (const auto found = known_.find(&function); found != known_.end()) return found->second;
  Schedule schedule = make(function.node(), {function.input().begin(), function.input().end()},
                           {function.output().begin(), function.output().end()});
  return known_[&function] = std::move(schedule);
}

std::vector<std::string_view> Schedules::names_read_by(const wire::Node& node) {
  std::vector<std::string_view> names(node.input().begin(), node.input().end());
  std::erase(names, "");
  for (const wire::Attribute& attribute : node.attribute()) {
    if (!attribute.has_g()) continue;
    const std::set<std::string_view>& outer = of(attribute.g()).outer_names;
    names.insert(names.end(), outer.begin(), outer.end());
  }
  return names;
}

Schedule Schedules::make(const Repeated<wire::Node>& nodes,
                         const std::unordered_set<std::string_view>& given,
                         std::vector<std::string_view> outputs) {
  std::unordered_map<std::string_view, int> makers;
  for (int i = 0; i < nodes.size(); ++i) {
    for (const std::string& name : nodes[i].output()) {
      if (!name.empty() && (given.contains(name) || !makers.emplace(name, i).second)) {
        fail("the value {} is defined twice", quote(name));
      }
    }
  }
  Schedule schedule{.outputs = outputs};
  std::vector<std::vector<int>> readers(nodes.size());
  std::vector<int> waits_for(nodes.size(), -1);  // It stays -1 for a node that is not needed.
  std::priority_queue<int, std::vector<int>, std::greater<>> ready;
  for (std::vector<std::string_view> open = std::move(outputs); !open.empty();) {
    const std::string_view name = open.back();
    open.pop_back();
    schedule.read.insert(name);
    const auto maker = makers.find(name);
    if (maker == makers.end() && !given.contains(name)) schedule.outer_names.insert(name);
    if (maker == makers.end() || waits_for[maker->second] >= 0) continue;
    const int node = maker->second;
    waits_for[node] = 0;
    for (const std::string_view input : names_read_by(nodes[node])) {
      open.push_back(input);
      if (!makers.contains(input)) continue;
      readers[makers[input]].push_back(node);
      ++waits_for[node];
    }
    if (waits_for[node] == 0) ready.push(node);
  }
  while (!ready.empty()) {
    const int node = ready.top();
    ready.pop();
    schedule.nodes.push_back(&nodes[node]);
    for (const int reader : readers[node]) {
      if (--waits_for[reader] == 0) ready.push(reader);
    }
  }
  const auto stuck = std::ranges::find_if(waits_for, [](int count) { return count > 0; });
  if (stuck != waits_for.end()) {
    const int index = static_cast<int>(stuck - waits_for.begin());
    fail("node {} ({}) depends on a cycle", index + 1, quote(nodes[index].op_type()));
  }
  return schedule;
}

}  // namespace sluice::onnx
