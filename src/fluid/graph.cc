#include "fluid/graph.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "base/text.h"

namespace sluice::fluid {
namespace {

// Attributes that choose a backend, tune it, or serve training, quantization and debugging tools.
// None changes what an op computes from float tensors at inference.
constexpr std::string_view kHarmlessAttributes =
    "op_role op_role_var op_namescope op_device op_callstack_info is_test name stop_gradient "
    "use_cudnn use_mkldnn use_onednn use_xpu force_cpu place_type use_addto exhaustive_search "
    "workspace_size_MB mkldnn_data_type onednn_data_type use_quantizer force_fp32_output "
    "x_data_format y_data_format fuse_alpha fuse_beta fuse_brelu_threshold inplace "
    "Scale_in Scale_out Scale_x Scale_y Scale_weights Scale_in_eltwise scale_x scale_y scale_out "
    "with_quant_attr out_threshold skip_quant is_sparse is_distributed remote_prefetch "
    "grad_inplace trainer_id epmap table_names height_sections entry entry_config table_class slot";

// The rest of the first word that is `name`, or begins with it and "=".
std::optional<std::string_view> find_word(std::string_view words, std::string_view name,
                                          char separator = ' ') {
  while (!words.empty()) {
    const std::string_view word = words.substr(0, words.find(separator));
    if (word.substr(0, word.find('=')) == name) return word.substr(name.size());
    words.remove_prefix(std::min(words.size(), word.size() + 1));
  }
  return std::nullopt;
}

const Rule* find_rule(std::string_view type) {
  for (const auto family : {math_rules, shape_rules, image_rules, convolution_rules}) {
    for (const Rule& rule : family()) {
      if (find_word(rule.types, type)) return &rule;
    }
  }
  return nullptr;
}

// Formats a single value as a Rule would spell it, and several as a list.
std::string spelled(const Setting& setting) {
  const Attribute& value = setting.value;
  if (value.strings.size() == 1) return value.strings[0];
  if (setting.is_flag && value.ints.size() == 1) return value.ints[0] != 0 ? "true" : "false";
  const std::string all = fmt::format("{}{}{}", fmt::join(value.ints, ", "),
                                      fmt::join(value.floats, ", "), join(value.strings));
  return value.ints.size() + value.floats.size() == 1 ? all : "[" + all + "]";
}

// Paddle adds features as attributes that are off or empty until they are used. Some files hold
// flags as integers.
bool is_switched_off(const Setting& setting) {
  const std::string value = spelled(setting);
  return value.empty() || value == "[]" || value == "false" || value == "0";
}

bool is_supported(const Rule& rule, const Op& op, std::string_view name, const Setting& setting) {
  // Stored statistics are used in training mode too, if the op asks for them.
  if (op.type == "batch_norm" && (name == "is_test" || name == "trainable_statistics")) {
    const auto stored = op.attributes.find("use_global_stats");
    if (stored != op.attributes.end() && !is_switched_off(stored->second)) return true;
  }
  const std::optional<std::string_view> choices = find_word(rule.attributes, name);
  if (!choices && find_word(kHarmlessAttributes, name)) return true;
  if (!setting.is_plain) return false;
  if (!choices) return is_switched_off(setting);
  return choices->empty() || find_word(choices->substr(1), spelled(setting), '|');
}

class Linker {
 public:
  explicit Linker(Graph& graph) : graph_(graph) {}

  void run() {
    for (const Op& op : graph_.model.ops) link(op, check(op));
    for (const Op& op : graph_.model.nested_ops) check(op);
    if (!missing_.empty()) {
      fail("the model needs what sluice does not support:\n  {}", fmt::join(missing_, "\n  "));
    }
    if (!fault_.empty()) throw Error(fault_);
  }

 private:
  const Rule* check(const Op& op) {
    if (op.type == "feed" || op.type == "fetch") return nullptr;
    const Rule* rule = find_rule(op.type);
    if (rule == nullptr) {
      missing_.insert("the op " + quote(op.type));
      return nullptr;
    }
    for (const auto& [slot, names] : op.inputs) {
      if (find_word(rule->inputs, slot)) continue;
      missing_.insert(fmt::format("the input {} of {}", quote(slot), op.type));
    }
    for (const auto& [name, setting] : op.attributes) {
      if (is_supported(*rule, op, name, setting)) continue;
      const std::string value = !setting.is_plain               ? "a variable, block or scalar"
                                : setting.value.strings.empty() ? spelled(setting)
                                                                : quote(spelled(setting));
      missing_.insert(fmt::format("the attribute {} of {}, as {}", quote(name), op.type, value));
    }
    return rule;
  }

  void link(const Op& op, const Rule* rule) {
    const int number = static_cast<int>(graph_.nodes.size()) + 1;
    Node& node = graph_.nodes.emplace_back(Node{op, number, rule});
    for (const auto& [slot, names] : op.inputs) {
      if (op.type == "feed") break;
      for (const std::string& name : names) node.inputs[slot].push_back(&read(node, name));
    }
    if (op.type == "fetch") return;
    const std::string_view computed = rule == nullptr ? "Out" : rule->output;
    const bool is_known = rule != nullptr || op.type == "feed";
    for (const auto& [slot, names] : op.outputs) {
      for (const std::string& name : names) {
        if (!is_known || (slot == computed && names.size() == 1)) {
          node.output = &write(name, is_known);
        } else if (!(slot == "MeanOut" || slot == "VarianceOut") || !current_.contains(name)) {
          uncomputed_[name] = fmt::format("the output {} of {}", quote(slot), op.type);
        }
      }
    }
    if (node.output == nullptr) {
      note_fault(node, fmt::format("its output {} must be one variable", quote(computed)));
    } else if (op.type == "feed") {
      check_type(node, *node.output);
    }
  }

  Edge& add_edge(const std::string& name) {
    const auto declared = graph_.model.variables.find(name);
    Edge& edge = graph_.edges.emplace_back(Edge{name});
    if (declared != graph_.model.variables.end()) edge.variable = &declared->second;
    current_[name] = &edge;
    return edge;
  }

  const Edge& read(const Node& node, const std::string& name) {
    if (uncomputed_.contains(name)) missing_.insert(uncomputed_[name]);
    if (!current_.contains(name)) {
      Edge& edge = add_edge(name);
      edge.is_parameter = edge.variable != nullptr && edge.variable->is_saved;
      if (!edge.is_parameter) {
        note_fault(node, fmt::format("it reads {}, which nothing has written", quote(name)));
      } else if (node.rule != nullptr || node.op.type == "fetch") {
        check_type(node, edge);
      }
    }
    Edge& edge = *current_[name];
    edge.readers.push_back(&node);
    return edge;
  }

  const Edge& write(const std::string& name, bool by_known_op) {
    // Paddle would carry the new value into the next run.
    if (by_known_op && current_.contains(name) && current_[name]->is_parameter) {
      missing_.insert("an update of the parameter " + quote(name));
    }
    uncomputed_.erase(name);
    return add_edge(name);
  }

  // Checks the type of a feed or a parameter. All other types are inferred from those.
  void check_type(const Node& node, const Edge& edge) {
    if (edge.variable == nullptr) {
      note_fault(node, quote(edge.name) + " is not declared");
    } else if (!edge.variable->is_tensor) {
      missing_.insert(fmt::format("the variable {}, which is no dense tensor", quote(edge.name)));
    } else if (!dtype_of(edge.variable->type.element)) {
      missing_.insert("tensors of " + element_name(edge.variable->type.element));
    }
  }

  // The fault is reported only after the list of unsupported features, one of which may be its
  // cause.
  void note_fault(const Node& node, std::string_view cause) {
    if (fault_.empty()) fault_ = fmt::format("op {} ({}): {}", node.number, node.op.type, cause);
  }

  Graph& graph_;
  ByName<Edge*> current_;
  ByName<std::string> uncomputed_;
  std::set<std::string> missing_;
  std::string fault_;
};

}  // namespace

const std::vector<const Edge*>& Node::all(std::string_view slot) const {
  const auto found = inputs.find(slot);
  if (found == inputs.end()) fail("the input {} is missing", quote(slot));
  return found->second;
}

const Edge& Node::input(std::string_view slot) const {
  if (all(slot).size() != 1) fail("the input {} must be one variable", quote(slot));
  return *all(slot)[0];
}

Graph::Graph(const Model& model) : model(model) { Linker(*this).run(); }

std::vector<std::string> Graph::parameters() const {
  std::vector<std::string> names;
  for (const Edge& edge : edges) {
    if (edge.is_parameter) names.push_back(edge.name);
  }
  return names;
}

bool takes_channels_last(const Op& op) {
  const char* name = op.attributes.contains("data_layout") ? "data_layout" : "data_format";
  return op.text(name, "NCHW") == "NHWC";
}

}  // namespace sluice::fluid
