// NumPy's .npz: a zip archive with a file NAME.npy for each tensor.
#pragma once

#include <memory>
#include <string_view>

#include "io/group.h"
#include "io/output.h"

namespace sluice {

bool starts_like_zip(std::string_view bytes);

// The input must outlive the reader. An input that cannot seek is read into memory.
std::unique_ptr<GroupReader> open_npz(InputFile& input);

// Uncompressed, as by numpy.savez. The same tensors always give the same bytes.
void write_npz(OutputFile& output, const NamedTensors& tensors);

}  // namespace sluice
