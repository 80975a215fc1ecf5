#include "io/mapped_file.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <system_error>

#include "base/fail.h"
#include "base/text.h"
#include "io/file.h"
#include "tensor/body.h"
#include "tensor/constant.h"
#include "tensor/dtype.h"

namespace sluice {

MappedFile::MappedFile(const std::filesystem::path& file) : name_(file.string()) {
  // Opening a pipe would wait for its writer.
  if (std::error_code ignored; exists(file, ignored) && !is_regular_file(file, ignored)) {
    fail<InvalidInput>("{}: not a regular file", name_);
  }
  const FileHandle stream = open_to_read(file);
  const auto refuse = [&] {
    fail<InvalidInput>("{}: cannot read: {}", name_, std::generic_category().message(errno));
  };
  struct stat status{};
  if (fstat(fileno(stream.get()), &status) != 0) refuse();
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return;
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(stream.get()), 0);
  if (start == MAP_FAILED) refuse();
  mapping_ = std::shared_ptr<void>(start, [size](void* mapped) { munmap(mapped, size); });
  bytes_ = {static_cast<const char*>(start), size};
}

Tensor MappedFile::tensor(int64_t offset, const Type& type) const {
  const auto length = static_cast<int64_t>(checked_bytes(type.dtype(), type.shape()));
  if (offset > std::ssize(bytes_) - length) {
    fail<InvalidInput>("{}: cut short: it has {}, but {} are needed at offset {}", name_,
                       counted(std::ssize(bytes_), "byte"), length, offset);
  }
  return tensor_over(
      bytes_.substr(offset, length), type,
      detail::Ref<detail::Object>::adopt(new MappedStorage(mapping_, std::ssize(bytes_))));
}

Tensor tensor_over(std::string_view bytes, const Type& type, detail::Ref<detail::Object> owner) {
  constexpr size_t kMostCopied = 4096;
  const DType dtype = type.dtype();
  if (bytes.size() > kMostCopied && dtype != DType::kBool &&
      reinterpret_cast<uintptr_t>(bytes.data()) % element_bytes(dtype) == 0) {
    return Access::tensor(
        detail::TensorBody::over(dtype, type.shape(), const_cast<char*>(bytes.data()),
                                 detail::TensorBody::Storage::kBorrowed, std::move(owner)));
  }
  Tensor copy = uninitialized(dtype, type.shape());
  if (dtype == DType::kBool) {
    std::ranges::transform(bytes, writable_elements<bool>(copy),
                           [](char byte) { return byte != 0; });
  } else {
    std::ranges::copy(bytes, writable_elements<char>(copy));
  }
  return copy;
}

std::filesystem::path file_beside(const std::filesystem::path& file, const std::string& name) {
  namespace fs = std::filesystem;
  const fs::path folder = file.parent_path();
  const auto refuse = [&] {
    fail<InvalidInput>("{} is not a file within the folder {}", quote(name),
                       folder.empty() ? "." : folder.string());
  };
  const fs::path relative = name;
  if (name.empty() || name.find('\0') != std::string::npos || relative.is_absolute() ||
      std::find(relative.begin(), relative.end(), "..") != relative.end()) {
    refuse();
  }
  // A file that is missing is reported when it is opened.
  std::error_code missing, ignored;
  const fs::path real = fs::canonical(folder / relative, missing);
  const auto holds_it = [&](const fs::path& root) {
    return !root.empty() && std::ranges::mismatch(root, real).in1 == root.end();
  };
  if (!missing && !holds_it(fs::canonical(folder.empty() ? "." : folder, ignored)) &&
      !holds_it(fs::canonical(file, ignored).parent_path())) {
    refuse();
  }
  return folder / relative;
}

}  // namespace sluice
