#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/memory.h"
#include "io/input.h"

namespace sluice {

// The lines of a file, a gzipped file or a pipe, as they arrive. A byte-order mark is dropped, and
// every line ends in a bare "\n". Throws InvalidInput; after a failure, every later read throws
// too.
class LineReader {
 public:
  struct Position {
    int64_t offset = 0;  // In bytes of the decompressed content.
    int64_t lines = 0;   // Lines returned so far.
  };
  struct Request {
    int64_t bytes;  // At most, unless a single line is longer.
    int64_t lines = INT64_MAX;
    bool may_end_at_space = false;
  };

  // "-" is standard input. Never blocks, not even for the writer of a named pipe.
  explicit LineReader(const std::string& path);
  // Resumes at the position of an earlier reader of this file.
  void skip_to(Position position);

  // Waits only until one line is complete, and returns an empty string only at the end. While it
  // waits for a pipe it calls `poll`, which may throw to abandon the read without losing a line.
  std::string read(const Request& request, const std::function<void()>& poll);

  const InputFile& input() const { return input_; }
  // Whether another process could open the input and read the same content.
  bool can_reopen() const { return can_reopen_ && failure_.empty(); }
  Position position() const { return {input_.offset() - std::ssize(unread()), lines_}; }

 private:
  std::string_view unread() const { return std::string_view(buffer_).substr(start_); }
  void begin();
  void read_more(size_t bytes);
  // Both count bytes from the start of unread().
  size_t await_first_line(const Request& request);
  size_t extend(size_t first_line, const Request& request) const;

  InputFile input_;
  bool can_reopen_;
  bool has_begun_ = false;
  bool has_ended_ = false;
  std::string failure_;
  std::string buffer_;
  size_t start_ = 0;
  int64_t lines_ = 0;
  MemoryCharge charge_;
};

}  // namespace sluice
