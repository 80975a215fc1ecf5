// Trained models from PaddlePaddle; docs/fluid.md lists the ops and files that are understood.
#pragma once

#include <filesystem>

#include "sluice/program.h"

#pragma GCC visibility push(default)
namespace sluice {

/// Translates an inference model in Paddle's Fluid format. `model` is its folder or its program
/// file, such as `__model__` or `NAME.pdmodel`, beside which the parameters lie.
///
/// The program holds the weights. Its params are the model's feeds, in their order and with any
/// batch and image size, and its results are "fetch0", "fetch1" and so on. Builder::include() makes
/// it a block, whose calls neither copy the weights nor prepare them again.
///
/// Throws InvalidInput, naming the file, or listing everything that is not supported.
Program import_fluid(const std::filesystem::path& model);

}  // namespace sluice
#pragma GCC visibility pop
