#include "onnx/survey.h"

#include "base/text.h"
#include "onnx/node.h"

namespace sluice::onnx {
namespace {

class Surveying {
 public:
  explicit Surveying(Survey& survey) : survey_(survey) {}

  void run() {
    const Repeated<wire::OperatorSet>& opsets = survey_.model.proto().opset_import();
    visit_graph(survey_.model.graph(), opsets);
    for (size_t next = 0; next < functions_.size(); ++next) {
      const wire::Function& function = *functions_[next];
      visit_nodes(function.node(), survey_.schedules.of(function),
                  function.opset_import().empty() ? opsets : function.opset_import());
    }
  }

 private:
  using Opsets = Repeated<wire::OperatorSet>;

  void check_element_type(int64_t type) {
    try {
      if (type > 0) dtype_of(type);
    } catch (const Unsupported& error) {
      survey_.lacking.insert(error.what());
    }
  }

  void visit_graph(const wire::Graph& graph, const Opsets& opsets) {
    const Schedule& schedule = survey_.schedules.of(graph);
    for (const wire::Tensor& tensor : graph.initializer()) {
      if (schedule.read.contains(tensor.name())) check_element_type(tensor.data_type());
    }
    for (const auto* ports : {&graph.input(), &graph.output()}) {
      for (const wire::ValueInfo& port : *ports) {
        check_element_type(port.type().tensor_type().elem_type());
      }
    }
    visit_nodes(graph.node(), schedule, opsets);
  }

  void visit_nodes(const Repeated<wire::Node>& nodes, const Schedule& schedule,
                   const Opsets& opsets) {
    for (const wire::Node& node : nodes) {
      survey_.numbers.emplace(&node, static_cast<int>(survey_.numbers.size()) + 1);
    }
    for (const wire::Node* node : schedule.nodes) {
      if (const wire::Function* function = survey_.model.function_of(*node)) {
        if (called_.insert(function).second) functions_.push_back(function);
      } else {
        check_op(*node, opset_of(opsets, node->domain()));
      }
      for (const wire::Attribute& attribute : node->attribute()) {
        if (attribute.has_g()) visit_graph(attribute.g(), opsets);
        if (attribute.has_t()) check_element_type(attribute.t().data_type());
        if (node->op_type() == "Cast" && attribute.name() == "to")
          check_element_type(attribute.i());
      }
    }
  }

  void check_op(const wire::Node& node, int64_t opset) {
    const auto lack = [&](const std::string& item) {
      survey_.lacking.insert(item);
      survey_.lacking_nodes.insert(&node);
    };
    const Rule* rule = rule_for(node);
    if (rule == nullptr) return lack("the op " + quote(op_name(node)));
    if (opset == 0) fail("it uses {}, but names no opset for that", rule->op);
    if (opset > kNewestOpset) {
      lack(fmt::format("opset {}; the newest that it knows is {}", opset, kNewestOpset));
    }
    if (opset < rule->since) lack(fmt::format("{} before opset {}", rule->op, rule->since));
    const std::string known = fmt::format(" {} ", rule->attributes);
    for (const wire::Attribute& attribute : node.attribute()) {
      if (known.find(" " + attribute.name() + " ") != std::string::npos) continue;
      lack(fmt::format("the attribute {} of {}", quote(attribute.name()), rule->op));
    }
  }

  Survey& survey_;
  std::vector<const wire::Function*> functions_;
  std::unordered_set<const wire::Function*> called_;
};

}  // namespace

Survey::Survey(const Model& model, std::span<const std::string> outputs) : model(model) {
  schedules.of(model.graph(), outputs);
  Surveying(*this).run();
}

int64_t opset_of(const Repeated<wire::OperatorSet>& opsets, const std::string& domain) {
  for (const wire::OperatorSet& opset : opsets) {
    if (domain_of(opset.domain()) == domain_of(domain)) return opset.version();
  }
  return 0;
}

}  // namespace sluice::onnx
