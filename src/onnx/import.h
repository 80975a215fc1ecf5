// Shared by importing a model as a program and as a module.
#pragma once

#include <filesystem>
#include <string_view>

#include "onnx/translation.h"
#include "sluice/onnx.h"

namespace sluice::onnx {

// Both throw InvalidInput, which begins with the file's name.
std::shared_ptr<const Model> load_model(const std::filesystem::path& file);
void naming_file(const std::string& file, FunctionRef<void()> step);

// The graph's inputs that have no initializer.
std::vector<const wire::ValueInfo*> inputs_of(const wire::Graph& graph);
// The main graph's initializers and the values of its Constant nodes, in the file's order.
std::vector<std::pair<std::string_view, const wire::Tensor*>> constants_of(
    const wire::Graph& graph);

// Calls `attempt` with different choices until it throws no Error. If all fail, rethrows the first
// error.
BranchChoices settle_branches(FunctionRef<void(BranchChoices&)> attempt);

// For a model that has no file. Throws InvalidInput.
Program import_bytes(std::string_view bytes);

}  // namespace sluice::onnx
