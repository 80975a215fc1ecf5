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

// The greatest expansion that deflate, which gzip and zip use, can achieve.
inline constexpr int64_t kGreatestDeflateRatio = 1032;

// Whether these first bytes are a header's length below 4 GiB and the brace that opens the header.
// The length can look like any other format's magic number, so test this first.
inline bool starts_like_safetensors(std::string_view bytes) {
  return bytes.size() > 8 && bytes.substr(4, 5) == std::string_view("\0\0\0\0{", 5);
}

// The content of a file or pipe, unzipped on the way if it is gzipped, in bounded memory. Offsets
// are those of the content. Throws InvalidInput, with messages that begin with the file's name.
class InputFile {
 public:
  // Reads up to `bytes` bytes and returns the count, which is 0 only at the end.
  using Source = std::function<size_t(char* out, size_t bytes)>;

  explicit InputFile(const std::filesystem::path& file);
  // Reads nothing yet, so the content counts as uncompressed until detect_gzip() is called.
  InputFile(std::string name, FileHandle stream);
  // A member of an archive, which declares its size. The archive must outlive it.
  InputFile(const InputFile& archive, std::string_view member, int64_t size, Source source);
  InputFile(InputFile&&) noexcept;
  ~InputFile();

  const std::string& name() const { return name_; }
  int64_t offset() const { return offset_; }
  // Whether seek() can go backwards.
  bool seekable() const { return stream_ && !gunzip_ && size_ >= 0; }
  bool is_pipe() const { return size_ < 0; }
  // The file's size when it was opened, before any decompression; -1 for a pipe.
  int64_t stored_size() const { return size_; }
  // Called between pieces of a long read; it may throw to abandon the read.
  void set_poll(std::function<void()> poll) { poll_ = std::move(poll); }

  // Call before any read. Waits for the first byte; may be called again if that wait is abandoned.
  void detect_gzip();

  // The next bytes, left unread; fewer only at the end. Valid until the next call.
  std::string_view peek(size_t bytes);
  // Unlike peek(), this waits for no byte past the first that differs.
  bool next_is(std::string_view bytes);
  // Reads fewer than `bytes` only at the end of the file.
  size_t read_some(void* out, size_t bytes);
  // Appends up to `most` bytes: from a pipe, those that have arrived, waiting only for the first.
  // Returns false if it met the end.
  bool append_arrived(std::string& text, size_t most);
  // `what` names the part of the file for the message, such as "the header".
  void read(void* out, int64_t bytes, std::string_view what);
  std::string read_string(int64_t bytes, std::string_view what);
  std::string read_rest(int64_t limit);
  // Fails early, before anything is allocated for them, if that many bytes cannot follow.
  void expect(int64_t bytes, std::string_view what) const;
  // Refuses compressed content whose size is past the limit for this file.
  void check_expansion(int64_t content) const;
  // Also verifies a gzip checksum.
  void expect_end();
  void seek(int64_t offset);

  [[noreturn]] void refuse(std::string_view cause) const;
  // Throws with `context` followed by the error's message. An OutOfMemory keeps its type.
  [[noreturn]] void refuse_for(const std::exception& error, std::string_view context = "") const;
  [[noreturn]] void refuse_at(int64_t offset, std::string_view cause) const;

 private:
  struct Gunzip;

  // These return the number of bytes read, which is 0 at the end. Without `wait`, a pipe may also
  // give 0 earlier.
  size_t read_content(char* out, size_t bytes, bool wait = true);
  size_t read_stored(void* out, size_t bytes, bool wait);
  size_t read_pipe(void* out, size_t bytes, bool wait);
  size_t inflate(char* out, size_t bytes, bool wait);

  bool starts_like_gzip();
  bool read_compressed(bool wait);
  bool begin_gzip_member(bool wait);
  [[noreturn]] void refuse_read() const;
  [[noreturn]] void refuse_cut(int64_t end, int64_t needed, std::string_view what) const;

  std::string name_;
  FileHandle stream_;
  Source source_;  // Used instead of `stream_`.
  int64_t size_ = -1;
  bool pipe_closed_ = false;

  int64_t offset_ = 0;
  std::string peeked_;
  std::unique_ptr<Gunzip> gunzip_;
  std::function<void()> poll_;
};

}  // namespace sluice
