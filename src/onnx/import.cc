#include "onnx/import.h"

#include <algorithm>
#include <unordered_set>

#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"
#include "builder/core/draft.h"
#include "io/file.h"
#include "io/utf8.h"
#include "program/literal.h"
#include "sluice/tensor_files.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace onnx {
namespace {

// A program's names for the inputs, or for the outputs.
std::vector<std::string> port_names(const std::vector<const wire::ValueInfo*>& ports) {
  std::unordered_set<std::string> own, taken;
  for (const wire::ValueInfo* port : ports) own.insert(port->name());
  std::vector<std::string> names;
  for (const wire::ValueInfo* port : ports) {
    std::string name = port->name();
    if (!is_utf8(name)) fail("the name of an input or an output is not UTF-8");
    if (name.empty() || is_literal(name) || taken.contains(name)) {
      name = taken.contains(name) ? fmt::format("{}_{}", name, names.size()) : "_" + name;
      while (own.contains(name) || taken.contains(name)) name.insert(0, "_");
    }
    names.push_back(*taken.insert(name).first);
  }
  return names;
}

class Import {
 public:
  Import(const Model& model, const OnnxOptions& options)
      : survey_(model), options_(options), inputs_(inputs_of(model.graph())) {
    if (model.graph().output().empty()) fail("its graph has no outputs");
    for (const auto& [name, shape] : options.shapes) {
      if (std::ranges::count(inputs_, name, &wire::ValueInfo::name) > 0) continue;
      fail("it has no input {}{}", quote(name), suggest(name, inputs_, &wire::ValueInfo::name));
    }
    if (!options.state.empty()) read_state();
  }

  Program run() {
    std::optional<Program> program;
    settle_branches([&](BranchChoices& choices) { program = translate(choices); });
    return *program;
  }

 private:
  void read_state() {
    const auto all = constants_of(survey_.model.graph());
    const std::unordered_map constants(all.begin(), all.end());
    state_ = load_group_as_stored(options_.state);
    for (auto& [name, tensor] : state_) {
      if (!constants.contains(name) && name.starts_with('_')) name.erase(0, 1);
      const auto found = constants.find(name);
      if (found == constants.end()) {
        fail("it has no weight {}, as {} does", quote(name), options_.state.string());
      }
      const Tensor own = survey_.model.tensor(*found->second);
      if (own.shape() != tensor.shape()) {
        fail("its weight {} is {}, but {} in {}", quote(name), to_string(own.shape()),
             to_string(tensor.shape()), options_.state.string());
      }
      tensor = convert_exactly(tensor, own.dtype());
    }
  }

  // Returns nothing if the input's type is not supported.
  std::optional<Type> input_type(const wire::ValueInfo& input) {
    try {
      Type type = type_of(input.type());
      if (const auto given = options_.shapes.find(input.name()); given != options_.shapes.end()) {
        return type.is_tensor() ? Type(type.dtype(), given->second)
                                : Type::list({type.elements()[0].dtype(), given->second});
      }
      const wire::Type& tensor =
          type.is_tensor() ? input.type() : input.type().sequence_type().elem_type();
      if (tensor.tensor_type().has_shape()) return type;
      unsupported("an input of unknown rank: give the shape of {}", quote(input.name()));
    } catch (const Unsupported& error) {
      survey_.lacking.insert(error.what());
    } catch (const Error& error) {
      fail("the input {}: {}", quote(input.name()), error.what());
    }
    return {};
  }

  Program translate(BranchChoices& choices) {
    Builder builder;
    Draft::of(builder).most_weights_inside = limits::kImportedWeightsInside;
    Writer writer(builder);
    NamedTerms given;
    const std::vector<std::string> params = port_names(inputs_);
    for (int i = 0; i < std::ssize(inputs_); ++i) {
      if (const std::optional<Type> type = input_type(*inputs_[i])) {
        given[inputs_[i]->name()] = writer.wrap(builder.param(params[i], *type, {"input", i + 1}));
      }
    }
    writer.origin = {"initializer", 1};
    for (const auto& [name, tensor] : state_) writer.var_of(given[name] = writer.constant(tensor));
    const Terms values = Translation(survey_, writer, choices).run(given);
    std::vector<const wire::ValueInfo*> outputs;
    for (const wire::ValueInfo& output : survey_.model.graph().output()) outputs.push_back(&output);
    const std::vector<std::string> results = port_names(outputs);
    for (int i = 0; i < std::ssize(values); ++i) {
      writer.origin = {"output", i + 1};
      builder.result(results[i], {writer.var_of(values[i]), writer.origin});
    }
    return builder.build();
  }

  Survey survey_;
  const OnnxOptions& options_;
  std::vector<const wire::ValueInfo*> inputs_;
  NamedTensors state_;
};

Program import_model(const Model& model, const std::string& file, const OnnxOptions& options) {
  std::optional<Program> program;
  naming_file(file, [&] { program = Import(model, options).run(); });
  return *program;
}

}  // namespace

void naming_file(const std::string& file, FunctionRef<void()> step) {
  try {
    step();
  } catch (const Error& error) {
    fail<InvalidInput>("{}: {}", file, error.what());
  }
}

std::shared_ptr<const Model> load_model(const std::filesystem::path& file) {
  const std::string bytes = read_file(file, limits::kOnnxFileBytes);
  std::shared_ptr<const Model> model;
  naming_file(file.string(), [&] { model = std::make_shared<const Model>(bytes, file); });
  return model;
}

std::vector<const wire::ValueInfo*> inputs_of(const wire::Graph& graph) {
  std::unordered_set<std::string_view> initialized;
  for (const wire::Tensor& tensor : graph.initializer()) initialized.insert(tensor.name());
  for (const auto& sparse : graph.sparse_initializer()) initialized.insert(sparse.values().name());
  std::vector<const wire::ValueInfo*> inputs;
  for (const wire::ValueInfo& input : graph.input()) {
    if (!initialized.contains(input.name())) inputs.push_back(&input);
  }
  return inputs;
}

std::vector<std::pair<std::string_view, const wire::Tensor*>> constants_of(
    const wire::Graph& graph) {
  std::vector<std::pair<std::string_view, const wire::Tensor*>> all;
  for (const wire::Tensor& tensor : graph.initializer()) all.emplace_back(tensor.name(), &tensor);
  for (const wire::Node& node : graph.node()) {
    if (op_name(node) == "Constant" && node.output_size() == 1 && node.attribute_size() == 1 &&
        node.attribute(0).has_t()) {
      all.emplace_back(node.output(0), &node.attribute(0).t());
    }
  }
  return all;
}

BranchChoices settle_branches(FunctionRef<void(BranchChoices&)> attempt) {
  constexpr int kMostAttempts = 16;
  BranchChoices choices;
  std::exception_ptr first;
  for (int attempts = 1;; ++attempts) {
    try {
      attempt(choices);
      return choices;
    } catch (const Error&) {
      if (!first) first = std::current_exception();
    }
    if (attempts == kMostAttempts || !choices.try_next()) std::rethrow_exception(first);
  }
}

Program import_bytes(std::string_view bytes) {
  std::optional<Model> model;
  naming_file("<model>", [&] { model.emplace(bytes, std::nullopt); });
  return import_model(*model, "<model>", {});
}

}  // namespace onnx

Program import_onnx(const std::filesystem::path& model, const OnnxOptions& options) {
  return onnx::import_model(*onnx::load_model(model), model.string(), options);
}

}  // namespace sluice
