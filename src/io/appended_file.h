#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace sluice {

// A file, pipe or device opened for appending. Writes are unbuffered, so no data or error is
// deferred. Throws Error, with messages that begin with the file's name.
class AppendedFile {
 public:
  enum class IfMissing { kCreate, kFail };
  // Called while a pipe is full or has no reader; it may throw to abandon the wait.
  using Poll = std::function<void()>;

  AppendedFile(std::string path, IfMissing if_missing, const Poll& poll);
  AppendedFile(const AppendedFile&) = delete;
  AppendedFile& operator=(const AppendedFile&) = delete;
  ~AppendedFile();

  const std::string& path() const { return path_; }
  bool is_regular() const { return is_regular_; }

  void make_empty();
  // Appends a newline to a regular file whose last line lacks one.
  void end_last_line();
  // If it fails, a regular file keeps none of the bytes.
  void write(std::string_view bytes, const Poll& poll);
  // Once it returns, what was written survives a power cut.
  void sync();

 private:
  void write_all(std::string_view bytes, const Poll& poll);
  void take_back(size_t bytes) const;
  [[noreturn]] void refuse(int error) const;

  std::string path_;
  int descriptor_ = -1;
  bool is_regular_ = false;
};

}  // namespace sluice
