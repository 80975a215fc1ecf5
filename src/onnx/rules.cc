#include <unordered_map>

#include "onnx/node.h"

namespace sluice::onnx {

// Each family of ops is a file in ops/ that defines one of these.
Rules attention_rules();
Rules control_rules();
Rules elementwise_rules();
Rules index_rules();
Rules loss_rules();
Rules matrix_rules();
Rules norm_rules();
Rules quantization_rules();
Rules random_rules();
Rules recurrent_rules();
Rules reduction_rules();
Rules sampling_rules();
Rules shape_rules();
Rules signal_rules();
Rules window_rules();
Rules resize_rules();

std::string op_name(const wire::Node& node) {
  return domain_of(node.domain()).empty() ? node.op_type() : node.domain() + "." + node.op_type();
}

const Rule* rule_for(const wire::Node& node) {
  static const auto kRules = [] {
    std::unordered_map<std::string, Rule> all;
    for (const auto family :
         {attention_rules, control_rules, elementwise_rules, index_rules, loss_rules, matrix_rules,
          norm_rules, quantization_rules, random_rules, recurrent_rules, reduction_rules,
          resize_rules, sampling_rules, shape_rules, signal_rules, window_rules}) {
      for (const Rule& rule : family()) all.emplace(rule.op, rule);
    }
    return all;
  }();
  const auto found = kRules.find(op_name(node));
  return found == kRules.end() ? nullptr : &found->second;
}

}  // namespace sluice::onnx
