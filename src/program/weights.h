// Large tensors that a program keeps outside its message. The message names each by a hash of its
// contents, so the message alone still identifies the program.
#pragma once

#include <filesystem>
#include <map>
#include <string>

#include "program/schema.h"
#include "sluice/program.h"
#include "sluice/tensor.h"

namespace sluice {

using HeldWeights = std::map<std::string, Tensor>;

// Whether it is large enough, and of a dtype that can be mapped without being checked.
bool is_worth_holding(const Tensor& tensor);
proto::TensorDesc hold(const Tensor& tensor, HeldWeights& weights);
// For a message that has `weights`. Throws Error if they are missing or do not fit it.
Tensor held_tensor(const proto::TensorDesc& desc, const HeldWeights& weights);

// Throws Error if the message would grow past the limit on a program's size.
void move_weights_in(proto::ProgramDesc& desc, const HeldWeights& weights);

// Saves the program, with its large tensors in "FILE.weights". Neither file is replaced until both
// are complete. Throws Error.
void save_with_weights(proto::ProgramDesc desc, const HeldWeights& weights,
                       const std::filesystem::path& file, Program::Format format);
// Maps the message's `weights_file`, which lies beside `program`. Throws InvalidInput.
HeldWeights map_weights(proto::ProgramDesc& desc, const std::filesystem::path& program);

}  // namespace sluice
