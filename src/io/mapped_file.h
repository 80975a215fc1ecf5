// Files whose bytes become tensors without being read first.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "sluice/tensor.h"

namespace sluice {

// A regular file, mapped read-only. While mapped, it may be replaced or removed, but not truncated.
// Throws InvalidInput, with messages that begin with the file's name.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& file);

  std::string_view bytes() const { return bytes_; }
  // The tensor keeps the mapping alive.
  Tensor tensor(int64_t offset, const Type& type) const;

 private:
  std::string name_;
  std::string_view bytes_;
  std::shared_ptr<const void> mapping_;
};

// Borrows bytes that `owner` keeps, or copies them if they are few, misaligned or BOOLs.
Tensor tensor_over(std::string_view bytes, const Type& type, detail::Ref<detail::Object> owner);

// Resolves a file name that appears inside `file`. Throws InvalidInput if the result lies outside
// the folder of `file`, through "..", an absolute path or a link. If `file` is itself a link, as in
// a model hub's cache, links may also lead into the folder where it really is.
std::filesystem::path file_beside(const std::filesystem::path& file, const std::string& name);

}  // namespace sluice
