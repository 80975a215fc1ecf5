// Turns a model's graph into ops, node by node. Functions are inlined.
#pragma once

#include <set>
#include <string>
#include <unordered_map>

#include "onnx/node.h"
#include "onnx/survey.h"

namespace sluice::onnx {

using NamedTerms = std::unordered_map<std::string_view, Term>;

// The names of one graph or function.
struct Scope {
  const Scope* outer;
  const Schedule& schedule;
  const Repeated<wire::OperatorSet>& opsets;
  const NodeAttributes& callers_attributes;
  NamedTerms terms;
};

// Where the branches of an If give different ranks, only one is imported. It is the first, unless
// the rest of the model turns out not to fit that.
struct BranchChoices {
  // Tries the other branch of the latest such If whose other branch is untried. Returns false if
  // there is none.
  bool try_next();
  void note(const wire::Node& node);

  std::set<const wire::Node*> take_else;
  std::vector<const wire::Node*> met;  // The Ifs that the last translation met, in order.
};

class Translation {
 public:
  Translation(Survey& survey, Writer& writer, BranchChoices& choices)
      : survey_(survey), writer_(writer), choices_(choices), lacking_(survey.lacking) {}

  // `given` has the main graph's inputs, and any replacements for its constants. Throws Error,
  // which names the node, or Unsupported with the whole list of what is not supported.
  Terms run(const NamedTerms& given);
  Terms run_subgraph(const wire::Graph& graph, const Scope& outer, const Terms& arguments);

  const Model& model() const { return survey_.model; }
  BranchChoices& choices() const { return choices_; }

 private:
  Terms run_graph(const wire::Graph& graph, Scope& scope);
  Terms run_function(const wire::Function& function, const Node& call);
  Terms run_nodes(Scope& scope);
  Terms run_node(const wire::Node& proto, const Scope& scope);
  void define(Scope& scope, std::string_view name, const Term& term);

  Survey& survey_;
  Writer& writer_;
  BranchChoices& choices_;
  std::set<std::string> lacking_;
  int depth_ = 0;
};

}  // namespace sluice::onnx
