// Paddle's files of saved tensors. Each function throws InvalidInput, naming the file and the
// parameter, unless the file holds exactly what the model declares.
#pragma once

#include <string_view>

#include "fluid/model.h"
#include "sluice/tensor.h"

namespace sluice::fluid {

using Parameters = ByName<Tensor>;

// Reads a file that holds one parameter.
Tensor read_separate(std::string_view bytes, std::string_view file, const Model& model,
                     const std::string& name);

// Reads a file that holds all parameters. A parameter whose element type sluice lacks gives a
// Tensor without a value.
Parameters read_combined(std::string_view bytes, std::string_view file, const Model& model);

}  // namespace sluice::fluid
