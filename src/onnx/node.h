// One use of an op, as its rule sees it.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "onnx/control.h"
#include "onnx/model.h"
#include "onnx/tensor_terms.h"
#include "onnx/unsupported.h"

namespace sluice::onnx {

class Translation;
struct Scope;

using NodeAttributes = std::map<std::string_view, const wire::Attribute*>;

// Asking for an input or an attribute that is missing, or of another kind, throws Error.
struct Node {
  bool has(size_t input) const { return input < inputs.size() && inputs[input].is_given(); }
  const Term& in(size_t input) const;
  Term in_or(size_t input, const Term& fallback) const { return has(input) ? in(input) : fallback; }
  // Whether anything reads that output.
  bool wants(size_t output) const { return output < wanted.size() && wanted[output]; }

  bool has(std::string_view name) const { return attributes.contains(name); }
  int64_t integer(std::string_view name, std::optional<int64_t> fallback = {}) const;
  bool flag(std::string_view name, bool fallback = false) const;
  double real(std::string_view name, std::optional<double> fallback = {}) const;
  std::string text(std::string_view name, std::optional<std::string> fallback = {}) const;
  // The text, which must be among `known`. The first is the default.
  std::string choice(std::string_view name, std::initializer_list<std::string_view> known) const;
  DType dtype(std::string_view name, std::optional<DType> fallback = {}) const;
  // Lists that are missing are empty.
  Integers integers(std::string_view name) const;
  std::vector<double> reals(std::string_view name) const;
  std::vector<std::string> texts(std::string_view name) const;
  Tensor tensor(std::string_view name) const;
  const wire::Graph& graph(std::string_view name) const;

  // Reads a list that older opsets pass as the attribute `name`, and newer ones as an input. Empty
  // if the node has neither.
  Terms integers(std::string_view name, size_t input) const;

  // Translates a subgraph from the node's attributes. It can read the names of the enclosing scope.
  Terms run(const wire::Graph& body, const Terms& arguments) const;
  // The rank that the model declares for its first output.
  std::optional<int> declared_rank() const;

  Translation& translation;
  Writer& writer;
  const Scope& scope;
  const wire::Node& proto;
  int64_t opset;
  NodeAttributes attributes;
  Terms inputs;
  std::vector<bool> wanted;  // One for each output.
};

struct Outputs {
  Outputs(const Term& only) : terms{only} {}
  Outputs(Terms all) : terms(std::move(all)) {}

  Terms terms;
};

struct Rule {
  // Prefixed with its domain, unless it is a standard op.
  const char* op;
  // The attributes that the rule handles or may ignore, separated by spaces. Any other is refused.
  std::string_view attributes;
  // May omit trailing outputs that are not wanted.
  std::function<Outputs(const Node&)> translate;
  // The first opset whose definition of the op the rule implements.
  int64_t since = 1;
};
using Rules = std::vector<Rule>;

// Null if the op has no rule.
const Rule* rule_for(const wire::Node& node);
// As Rule::op.
std::string op_name(const wire::Node& node);

}  // namespace sluice::onnx
