// Files that hold tensors by name.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "io/formats.h"

namespace sluice {

class GroupReader {
 public:
  GroupReader() = default;
  GroupReader(const GroupReader&) = delete;
  GroupReader& operator=(const GroupReader&) = delete;
  virtual ~GroupReader() = default;

  // Sorted.
  virtual std::vector<std::string> names() const = 0;
  // The name that a tensor is stored under: `name` itself, unless the file ties it to another
  // tensor.
  virtual std::string stored_name(const std::string& name) const { return name; }
  // Returns the tensors in the order of `names`, which must be distinct stored names. Call it only
  // once.
  virtual std::vector<Tensor> read_distinct(std::span<const std::string> names) = 0;
};

inline bool holds_a_group(FileFormat format) {
  return format == FileFormat::kSafetensors || format == FileFormat::kNpz;
}

// Opens a .npz file, or else a safetensors file. The input must outlive the reader.
std::unique_ptr<GroupReader> open_group(InputFile& input);

// Returns the tensors in the order of `names`. Skips the rest of the file where it can.
std::vector<Tensor> read_named(const InputFile& input, GroupReader& reader,
                               std::span<const std::string> names);

// As read_members().
std::vector<Tensor> read_group_members(const InputFile& input, GroupReader& reader,
                                       std::span<const Member> members, const std::string& group);

}  // namespace sluice
