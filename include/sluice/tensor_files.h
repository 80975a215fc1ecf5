// Tensors in files: .npy, .npz, safetensors, CSV, IDX and images.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "sluice/tensor.h"

#pragma GCC visibility push(default)
namespace sluice {

/// What is left unset is worked out from the file; where the file is ambiguous, the error names
/// the option that settles it.
struct CsvOptions {
  /// Whether the table begins with the names of its columns.
  std::optional<bool> header;
  std::optional<char> separator;
  /// '.' or ','.
  std::optional<char> decimal;
  /// Lines to skip before looking for the table.
  int64_t skip_lines = 0;
  /// Reads an empty cell, or one such as "NA", as NaN instead of failing. For floats only.
  bool missing_as_nan = false;
  /// Whether a quote at the start of a cell opens a quoted cell. If not, it is text like any other.
  std::optional<bool> quotes;
  /// Whether columns are separated by any run of spaces and tabs, in place of a separator.
  std::optional<bool> aligned;
};

struct LoadOptions {
  /// What the tensor must be, with -1 for any size. Numbers of another dtype are converted if no
  /// value changes, or from float to float; an image is converted to the channels asked for.
  /// By default it is as stored, except that FLOAT16 and BFLOAT16 become FLOAT32 and INT8 becomes
  /// INT32; a CSV file is a FLOAT64 matrix, and an image is UINT8.
  /// docs/images.md says which types keep 16-bit samples and a palette's indices.
  std::optional<Type> type;
  /// Which tensor of a safetensors or .npz file, or which columns of a CSV file. By default, all.
  std::vector<std::string> names;
  CsvOptions csv;
  /// Turns an image as its EXIF orientation says, which may swap its height and width.
  bool upright = false;
  /// In place of `names`: the columns of a CSV file to take, or those to leave out. The first
  /// column is 0 and the last is -1.
  std::vector<int64_t> positions;
  std::vector<int64_t> drop_positions;
};

using NamedTensors = std::vector<std::pair<std::string, Tensor>>;

/// The format follows from the file's name or else its first bytes. Throws InvalidInput, naming the
/// file and the line or offset.
Tensor load_tensor(const std::filesystem::path& file, const LoadOptions& options = {});
/// Every tensor of a safetensors or .npz file, sorted by name, in the dtype that load_tensor()
/// gives by default. Throws InvalidInput.
NamedTensors load_group(const std::filesystem::path& file);
/// Likewise, but FLOAT16, BFLOAT16 and INT8 are not widened.
NamedTensors load_group_as_stored(const std::filesystem::path& file);

/// Replaces `file` atomically. Its name ends in .npy, .npz, .safetensors, .csv or .tsv, and then
/// optionally .gz. `name` is stored where the format needs one. NumPy has no BFLOAT16, so its
/// formats hold the same values as FLOAT32. Throws Error.
void save_tensor(const std::filesystem::path& file, const Tensor& tensor,
                 const std::string& name = "value");
/// Likewise for the tensors of a safetensors or .npz file, or the columns of a CSV file.
void save_group(const std::filesystem::path& file, const NamedTensors& tensors);

}  // namespace sluice
#pragma GCC visibility pop
