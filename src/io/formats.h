// The internals of sluice/tensor_files.h that kernels and feeds need.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "io/input.h"
#include "sluice/tensor_files.h"

namespace sluice {

enum class FileFormat { kNpy, kIdx, kSafetensors, kNpz, kCsv, kImage };

// By the file's name, without any .gz.
std::optional<FileFormat> format_by_name(const std::filesystem::path& file);
// Detects the format from the file's name, or else from its first bytes.
FileFormat format_of(InputFile& input);

inline bool picks_positions(const LoadOptions& options) {
  return !options.positions.empty() || !options.drop_positions.empty();
}

// `variable` names the destination. If the options give no names and the file holds several
// tensors, the one with that name is read.
Tensor read_tensor(InputFile input, const LoadOptions& options, const std::string& variable = "");

struct Member {
  std::string name;  // Within its group.
  Type type;
  // Other names of a tied tensor. The file may use any of them, or several if the contents are
  // equal.
  std::vector<std::string> aliases = {};
  // The file may lack it, and it is then read as a Tensor without a value.
  bool optional = false;
};

// A safetensors or .npz file must hold exactly these members, with or without the prefix "GROUP.";
// with the prefix, it may hold other groups too. A CSV file may have other columns.
std::vector<Tensor> read_members(InputFile input, std::span<const Member> members,
                                 const std::string& group, const CsvOptions& options);

// Converts the tensor as a feed is converted, and checks its sizes. `what` is for the message.
Tensor conform(const InputFile& input, const Tensor& tensor, const Type& type,
               std::string_view what = "the file");

// Throws Error unless the file's format can hold a tensor of this type, alone or (with `in_group`)
// in a group.
void check_storable(const std::filesystem::path& file, const Type& type, bool in_group);

}  // namespace sluice
