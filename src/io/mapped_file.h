// Files whose bytes become tensors without being read first.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "sluice/tensor.h"

namespace sluice {

// A regular file, mapped to be read. It may be replaced or removed meanwhile, but not cut short.
// Throws InvalidInput, with messages that begin with the file's name.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& file);

  std::string_view bytes() const { return bytes_; }
  // Keeps the mapping alive.
  Tensor tensor(int64_t offset, const Type& type) const;

 private:
  std::string name_;
  std::string_view bytes_;
  std::shared_ptr<const void> mapping_;
};

// Borrows bytes that `owner` keeps, or copies them if they are few, misaligned or BOOLs.
Tensor tensor_over(std::string_view bytes, const Type& type, detail::Ref<detail::Object> owner);

// The file that a name within `file` means. Throws InvalidInput if that lies outside the folder of
// `file`, by "..", from the root or through a link. If `file` is itself a link, as in a model hub's
// cache, links may also lead into the folder where it really is.
std::filesystem::path file_beside(const std::filesystem::path& file, const std::string& name);

}  // namespace sluice
