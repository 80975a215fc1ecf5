// A model as a module: its graph is translated anew for each call, over variables for its weights.
#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_map>

#include "base/limits.h"
#include "base/text.h"
#include "builder/core/draft.h"
#include "onnx/import.h"
#include "program/literal.h"
#include "tensor/dtype.h"

namespace sluice {
namespace onnx {
namespace {

// How a constant is used. If it has several uses, the later enumerator wins.
enum class ConstantUse : uint8_t { kOperand, kWeight, kStatistic, kSetting };

struct InputUse {
  std::string_view op;
  int first;
  int last;
  ConstantUse use;
};

constexpr auto kInputUses = std::to_array<InputUse>({
    {"BatchNormalization", 1, 2, ConstantUse::kWeight},
    {"BatchNormalization", 3, 4, ConstantUse::kStatistic},
    {"Clip", 1, 2, ConstantUse::kSetting},
    {"Conv", 1, 2, ConstantUse::kWeight},
    {"ConvTranspose", 1, 2, ConstantUse::kWeight},
    {"Div", 1, 1, ConstantUse::kStatistic},
    {"GRU", 1, 3, ConstantUse::kWeight},
    {"Gather", 0, 0, ConstantUse::kWeight},
    {"Gemm", 1, 2, ConstantUse::kWeight},
    {"LSTM", 1, 3, ConstantUse::kWeight},
    {"LayerNormalization", 1, 2, ConstantUse::kWeight},
    {"MatMul", 1, 1, ConstantUse::kWeight},
    {"PRelu", 1, 1, ConstantUse::kWeight},
    {"Pow", 1, 1, ConstantUse::kSetting},
    {"RNN", 1, 3, ConstantUse::kWeight},
    {"Resize", 1, 3, ConstantUse::kSetting},
    {"RotaryEmbedding", 1, 2, ConstantUse::kSetting},
    {"Sub", 1, 1, ConstantUse::kStatistic},
    {"Upsample", 1, 1, ConstantUse::kSetting},
    {"Where", 1, 2, ConstantUse::kSetting},
});

std::unordered_map<std::string_view, ConstantUse> uses_in(const Schedule& schedule) {
  std::unordered_map<std::string_view, ConstantUse> uses;
  const auto note = [&](std::string_view name, ConstantUse use) {
    uses[name] = std::max(uses[name], use);
  };
  // Backwards, so that an Identity passes its readers' uses on.
  for (auto at = schedule.nodes.rbegin(); at != schedule.nodes.rend(); ++at) {
    const wire::Node& node = **at;
    if (node.op_type() == "Identity" && node.input_size() == 1) {
      note(node.input(0), uses[node.output(0)]);
    }
    for (const InputUse& row : kInputUses) {
      if (row.op != node.op_type()) continue;
      for (int i = row.first; i <= row.last && i < node.input_size(); ++i) {
        note(node.input(i), row.use);
      }
    }
  }
  return uses;
}

// PyTorch's newer exporter says which tensors were the module's parameters, and which its buffers.
std::unordered_map<std::string_view, ConstantUse> declared_uses(const wire::Graph& graph) {
  std::unordered_map<std::string_view, ConstantUse> uses;
  for (const wire::ValueInfo& value : graph.value_info()) {
    for (const wire::Entry& entry : value.metadata_props()) {
      if (entry.key() != "pkg.torch.export.graph_signature.InputSpec.kind") continue;
      if (entry.value() == "PARAMETER") uses[value.name()] = ConstantUse::kWeight;
      if (entry.value() == "BUFFER") uses[value.name()] = ConstantUse::kStatistic;
    }
  }
  return uses;
}

// Detects a mask, which holds minus infinity or a number of huge magnitude.
bool has_extremes(const Tensor& tensor) {
  return visit_if<is_float>(tensor.dtype(), [&]<class T>() {
    return std::ranges::any_of(tensor.values<T>(),
                               [](T x) { return !(std::abs(static_cast<double>(x)) < 1e4); });
  });
}

}  // namespace
}  // namespace onnx

struct nn::OnnxModel::State {
  std::vector<Var> translate(onnx::Survey& survey, Builder& b, const std::vector<Var>& inputs,
                             const NamedVars& given_weights, onnx::BranchChoices& choices) const {
    onnx::Writer writer(b);
    writer.origin = {"initializer", 1};
    onnx::NamedTerms given;
    const std::vector<const onnx::wire::ValueInfo*> ports = onnx::inputs_of(model->graph());
    if (ports.size() != inputs.size()) {
      fail("it takes {}, not {}", counted(std::ssize(ports), "input"), inputs.size());
    }
    for (size_t i = 0; i < ports.size(); ++i) given[ports[i]->name()] = writer.wrap(inputs[i]);
    for (const auto& [name, var] : given_weights) given[name] = writer.wrap(var);
    std::vector<Var> results;
    for (const onnx::Term& term : onnx::Translation(survey, writer, choices).run(given)) {
      results.push_back(writer.var_of(term));
    }
    return results;
  }

  Builder* builder;
  std::string file;
  std::shared_ptr<const onnx::Model> model;
  NamedVars weights;
};

nn::OnnxModel::OnnxModel(Builder& builder, const std::filesystem::path& model, Origin origin)
    : state_(std::make_shared<State>(State{&builder, model.string(), onnx::load_model(model)})) {
  using enum onnx::ConstantUse;
  Draft::of(builder).most_weights_inside = limits::kImportedWeightsInside;
  onnx::naming_file(state_->file, [&] {
    onnx::Schedules schedules;
    const onnx::wire::Graph& graph = state_->model->graph();
    const onnx::Schedule& schedule = schedules.of(graph);
    auto uses = onnx::uses_in(schedule);
    const auto declared = onnx::declared_uses(graph);
    int place = 0;
    for (const auto& [name, stored] : onnx::constants_of(graph)) {
      const bool is_initializer = place++ < graph.initializer_size();
      if (!schedule.read.contains(name)) continue;
      const Tensor tensor = state_->model->tensor(*stored);
      const bool is_declared = declared.contains(name);
      const onnx::ConstantUse use = is_declared ? declared.at(name) : uses[name];
      if (!is_float(tensor.dtype()) || use == kSetting) continue;
      if (use == kStatistic && !is_declared && tensor.shape().rank() == 0) continue;
      if (use == kOperand && (!is_initializer || !declared.empty() || tensor.count() <= 1 ||
                              onnx::has_extremes(tensor))) {
        continue;
      }
      const std::string own_name = (is_literal(name) ? "_" : "") + std::string(name);
      const Var initial = builder.constant(tensor, origin);
      state_->weights.emplace_back(name, use == kStatistic ? buffer(own_name, initial, origin)
                                                           : parameter(own_name, initial, origin));
    }
  });
}

std::vector<Var> nn::OnnxModel::run(const std::vector<Var>& inputs,
                                    const std::vector<std::string>& names, Origin origin) const {
  Builder& b = inputs.empty() ? *state_->builder : inputs[0].builder();
  const LayerScope layer(*this, b);
  try {
    onnx::Survey survey(*state_->model, names);
    onnx::BranchChoices choices = onnx::settle_branches([&](onnx::BranchChoices& tried) {
      Builder scratch;
      std::vector<Var> params;
      params.reserve(inputs.size());
      for (const Var& input : inputs) {
        params.push_back(scratch.param(fmt::format("input{}", params.size()), input.type()));
      }
      state_->translate(survey, scratch, params, {}, tried);
    });
    return state_->translate(survey, b, inputs, state_->weights, choices);
  } catch (const Error& error) {
    Draft::of(b).refuse(origin, fmt::format("{}: {}", state_->file, error.what()));
  }
}

}  // namespace sluice
