#pragma once

#include <cstdint>
#include <exception>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "io/file.h"

namespace sluice {

// The content of a file or pipe, unzipped on the way if it is gzipped, in bounded memory. Offsets
// are those of the content. Throws InvalidInput, with messages that begin with the file's name.
class InputFile {
 public:
  explicit InputFile(const std::filesystem::path& file);
  InputFile(InputFile&&) noexcept;
  ~InputFile();

  const std::string& name() const { return name_; }
  int64_t offset() const { return offset_; }
  // Whether seek() can go backwards.
  bool seekable() const { return !gunzip_ && size_ >= 0; }
  // As it was on opening, before any decompression; -1 for a pipe.
  int64_t stored_size() const { return size_; }
  // Called between pieces of a long read; it may throw to abandon the read.
  void set_poll(std::function<void()> poll) { poll_ = std::move(poll); }

  // The next bytes, left unread; fewer only at the end. Valid until the next call.
  std::string_view peek(size_t bytes);
  // Fewer only at the end.
  size_t read_some(void* out, size_t bytes);
  // `what` names the part of the file for the message, such as "the header".
  void read(void* out, int64_t bytes, std::string_view what);
  std::string read_string(int64_t bytes, std::string_view what);
  std::string read_rest(int64_t limit);
  // Fails early, before anything is allocated for them, if that many bytes cannot follow.
  void expect(int64_t bytes, std::string_view what) const;
  // Also verifies a gzip checksum.
  void expect_end();
  void seek(int64_t offset);

  [[noreturn]] void refuse(std::string_view cause) const;
  // With the error's message after `context`. An OutOfMemory stays one.
  [[noreturn]] void refuse_for(const std::exception& error, std::string_view context = "") const;
  [[noreturn]] void refuse_at(int64_t offset, std::string_view cause) const;

 private:
  struct Gunzip;

  size_t read_stored(void* out, size_t bytes);
  size_t read_content(char* out, size_t bytes);
  size_t refill_compressed();
  size_t inflate(char* out, size_t bytes);
  void check_expansion(int64_t content, int64_t stored) const;
  [[noreturn]] void refuse_cut(int64_t end, int64_t needed, std::string_view what) const;

  std::string name_;
  FileHandle stream_;
  int64_t size_ = -1;

  int64_t offset_ = 0;
  std::string peeked_;
  std::unique_ptr<Gunzip> gunzip_;
  std::function<void()> poll_;
};

}  // namespace sluice
