#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "base/memory.h"
#include "io/input.h"

namespace sluice {

// The lines of a file, a gzipped file or a pipe, as they arrive. A byte-order mark is dropped, and
// every line ends in a bare "\n". Throws InvalidInput, and then does so at every later read.
class LineReader {
 public:
  struct Position {
    int64_t offset = 0;  // In the content, as it is stored but unzipped.
    int64_t lines = 0;   // That have been given out.
  };
  struct Request {
    int64_t bytes;  // At most, unless a single line is longer.
    int64_t lines = INT64_MAX;
    bool may_end_at_space = false;
  };

  // "-" is standard input. It waits for nothing, not even for the writer of a named pipe.
  explicit LineReader(const std::string& path);
  // Goes on where an earlier reader of this file stood.
  void skip_to(Position position);

  // Waits only until one line is whole, and gives nothing only at the end. While it waits for a
  // pipe it calls `poll`, which may throw to abandon the read; no line is lost by that.
  std::string read(const Request& request, const std::function<void()>& poll);

  const InputFile& input() const { return input_; }
  // Whether another process could open it and read the same.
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
