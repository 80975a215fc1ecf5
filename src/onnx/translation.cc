#include "onnx/translation.h"

#include <algorithm>

#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"

namespace sluice::onnx {
namespace {

// A value depends on something that is not supported. Translation goes on around it, so that the
// list of unsupported features is complete.
struct LostValue : std::exception {};

// An error whose message already names its node.
class NodeFailed : public Error {
 public:
  using Error::Error;
};

// The builder's messages begin with a location, which here would only repeat the node.
std::string_view cause_of(const Error& error) {
  constexpr std::string_view kMark = ": error: ";
  const std::string_view message = error.what();
  const size_t mark = message.find(kMark);
  return mark == std::string_view::npos ? message : message.substr(mark + kMark.size());
}

Term look_up(const Scope& innermost, std::string_view name, bool anything_lacks) {
  for (const Scope* scope = &innermost; scope != nullptr; scope = scope->outer) {
    if (const auto found = scope->terms.find(name); found != scope->terms.end()) {
      return found->second;
    }
  }
  if (anything_lacks) throw LostValue();
  fail("nothing defines the value {}", quote(name));
}

NodeAttributes attributes_of(const wire::Node& node, const NodeAttributes& callers) {
  NodeAttributes all;
  for (const wire::Attribute& attribute : node.attribute()) {
    if (attribute.ref_attr_name().empty()) {
      all[attribute.name()] = &attribute;
    } else if (const auto given = callers.find(attribute.ref_attr_name()); given != callers.end()) {
      all[attribute.name()] = given->second;
    }
  }
  return all;
}

[[noreturn]] void refuse_lacking(const std::set<std::string>& lacking) {
  unsupported("the model needs what sluice does not support:\n  {}",
              join(std::vector(lacking.begin(), lacking.end()), "\n  "));
}

}  // namespace

bool BranchChoices::try_next() {
  for (; !met.empty(); met.pop_back()) {
    if (take_else.insert(met.back()).second) return true;
    take_else.erase(met.back());
  }
  return false;
}

void BranchChoices::note(const wire::Node& node) {
  if (std::ranges::count(met, &node) == 0) met.push_back(&node);
}

Terms Translation::run(const NamedTerms& given) {
  choices_.met.clear();
  const wire::Graph& graph = model().graph();
  const NodeAttributes none;
  Scope scope{nullptr, survey_.schedules.of(graph), model().proto().opset_import(), none};
  Terms results;
  try {
    scope.terms = given;
    results = run_graph(graph, scope);
  } catch (const LostValue&) {
    refuse_lacking(lacking_);
  } catch (const Error&) {
    if (lacking_.empty()) throw;
  }
  if (!lacking_.empty()) refuse_lacking(lacking_);
  return results;
}

Terms Translation::run_subgraph(const wire::Graph& graph, const Scope& outer,
                                const Terms& arguments) {
  if (graph.input_size() != std::ssize(arguments)) {
    fail("its body takes {}, not {}", counted(graph.input_size(), "input"), arguments.size());
  }
  Scope scope{&outer, survey_.schedules.of(graph), outer.opsets, outer.callers_attributes};
  for (int i = 0; i < graph.input_size(); ++i) scope.terms[graph.input(i).name()] = arguments[i];
  const Origin origin = writer_.origin;
  Terms results = run_graph(graph, scope);
  writer_.origin = origin;
  return results;
}

// A large constant is written where it is defined, so that the regions which read it share it.
void Translation::define(Scope& scope, std::string_view name, const Term& term) {
  constexpr int64_t kLarge = 1024;
  if (!scope.terms.emplace(name, term).second || !term.is_given()) return;
  if (term.known().has_value() && term.known().count() >= kLarge) writer_.var_of(term);
}

Terms Translation::run_graph(const wire::Graph& graph, Scope& scope) {
  const auto initialize = [&](const std::string& name, const auto& stored) {
    if (!scope.schedule.read.contains(name) || scope.terms.contains(name)) return;
    try {
      define(scope, name, writer_.constant(model().tensor(stored)));
    } catch (const Unsupported& error) {
      lacking_.insert(error.what());
    }
  };
  for (const wire::Tensor& tensor : graph.initializer()) initialize(tensor.name(), tensor);
  for (const auto& sparse : graph.sparse_initializer()) initialize(sparse.values().name(), sparse);
  Terms results = run_nodes(scope);
  if (!std::ranges::all_of(results, &Term::is_given)) unsupported("an optional as an output");
  return results;
}

Terms Translation::run_function(const wire::Function& function, const Node& call) {
  NodeAttributes attributes = call.attributes;
  for (const wire::Attribute& fallback : function.attribute_proto()) {
    attributes.emplace(fallback.name(), &fallback);
  }
  Scope scope{
      nullptr, survey_.schedules.of(function),
      function.opset_import().empty() ? model().proto().opset_import() : function.opset_import(),
      attributes};
  if (std::ssize(call.inputs) > function.input_size()) fail("it has too many inputs");
  for (int i = 0; i < function.input_size(); ++i)
    scope.terms[function.input(i)] = call.in_or(i, {});
  return run_nodes(scope);
}

Terms Translation::run_nodes(Scope& scope) {
  if (depth_ == limits::kOnnxNesting) {
    fail("functions and subgraphs may nest at most {} deep", limits::kOnnxNesting);
  }
  ++depth_;
  const std::unique_ptr<int, void (*)(int*)> leaving(&depth_, [](int* depth) { --*depth; });
  for (const wire::Node* node : scope.schedule.nodes) {
    if (survey_.lacking_nodes.contains(node)) continue;
    try {
      const Terms outputs = run_node(*node, scope);
      for (int i = 0; i < node->output_size(); ++i) {
        if (!scope.schedule.read.contains(node->output(i))) continue;
        if (i >= std::ssize(outputs)) unsupported("the output {}", i + 1);
        define(scope, node->output(i), outputs[i]);
      }
    } catch (const LostValue&) {
      continue;
    } catch (const Unsupported& error) {
      const bool is_element_type = std::string_view(error.what()).starts_with("tensors of ");
      lacking_.insert(error.what() + (is_element_type ? "" : ", in " + op_name(*node)));
    } catch (const NodeFailed&) {
      throw;
    } catch (const Error& error) {
      if (is_out_of_memory(error)) throw;
      fail<NodeFailed>("node {} ({}{}): {}", survey_.numbers[node], op_name(*node),
                       node->name().empty() ? "" : " " + quote(node->name()), cause_of(error));
    }
  }
  Terms results;
  for (const std::string_view name : scope.schedule.outputs) {
    results.push_back(look_up(scope, name, !lacking_.empty()));
  }
  return results;
}

Terms Translation::run_node(const wire::Node& proto, const Scope& scope) {
  writer_.spend();
  Node node{*this,
            writer_,
            scope,
            proto,
            opset_of(scope.opsets, proto.domain()),
            attributes_of(proto, scope.callers_attributes)};
  for (const std::string& name : proto.input()) {
    node.inputs.push_back(name.empty() ? Term() : look_up(scope, name, !lacking_.empty()));
  }
  for (const std::string& name : proto.output()) {
    node.wanted.push_back(!name.empty() && scope.schedule.read.contains(name));
  }
  if (const wire::Function* function = model().function_of(proto)) {
    return run_function(*function, node);
  }
  const Rule* rule = rule_for(proto);
  if (rule == nullptr) fail("the op is not known");
  writer_.origin = {rule->op, survey_.numbers[&proto]};
  return rule->translate(node).terms;
}

}  // namespace sluice::onnx
