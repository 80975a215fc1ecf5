#include "io/line_reader.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "base/fail.h"
#include "base/limits.h"
#include "base/text.h"

namespace sluice {
namespace {

constexpr std::string_view kWordEnds = "\n \t";

InputFile open_without_waiting(const std::string& path) {
  std::error_code ignored;
  const bool is_fifo = path.find('\0') == path.npos && std::filesystem::is_fifo(path, ignored);
  if (path != "-" && !is_fifo) return {path, open_to_read(path)};
  const std::string name = path == "-" ? "standard input" : path;
  const int descriptor = path == "-" ? ::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                     : ::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  FileHandle stream(descriptor < 0 ? nullptr : ::fdopen(descriptor, "rb"));
  if (stream) return {name, std::move(stream)};
  const std::string cause = std::generic_category().message(errno);
  if (descriptor >= 0) ::close(descriptor);
  fail<InvalidInput>("{}: cannot read: {}", name, cause);
}

}  // namespace

LineReader::LineReader(const std::string& path)
    : input_(open_without_waiting(path)), can_reopen_(path != "-" && !input_.is_pipe()) {}

void LineReader::skip_to(Position position) {
  if (position.offset == 0) return;
  input_.detect_gzip();
  input_.seek(position.offset);
  lines_ = position.lines;
  has_begun_ = true;
}

void LineReader::begin() {
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  input_.detect_gzip();
  if (input_.next_is(kByteOrderMark)) input_.read_string(kByteOrderMark.size(), "the mark");
  has_begun_ = true;
}

void LineReader::read_more(size_t bytes) {
  buffer_.erase(0, std::exchange(start_, 0));
  charge_.set(static_cast<int64_t>(std::max(buffer_.capacity(), buffer_.size() + bytes)));
  has_ended_ = !input_.append_arrived(buffer_, bytes);
}

size_t LineReader::await_first_line(const Request& request) {
  constexpr int64_t kLeastRead = 1 << 16;
  constexpr int64_t kMostRead = 1 << 24;
  for (size_t searched = 0;;) {
    const std::string_view text = unread();
    const size_t end = request.may_end_at_space ? text.find_first_of(kWordEnds, searched)
                                                : text.find('\n', searched);
    const std::string_view line = text.substr(0, end);
    if (std::ssize(line) - (line.ends_with('\r') ? 1 : 0) > limits::kLineBytes) {
      input_.refuse(fmt::format("line {} is longer than the limit of {}", lines_ + 1,
                                byte_size(limits::kLineBytes)));
    }
    if (end != text.npos) return end + 1;
    if (has_ended_) return text.size();
    searched = text.size();
    read_more(std::clamp(request.bytes, kLeastRead, kMostRead));
  }
}

size_t LineReader::extend(size_t first_line, const Request& request) const {
  const size_t most = std::min(request.bytes, limits::kLineBytes);
  const std::string_view text = unread().substr(0, std::max(first_line, most));
  if (request.lines >= std::ssize(text)) {
    if (has_ended_ && text.size() == unread().size()) return text.size();
    return (request.may_end_at_space ? text.find_last_of(kWordEnds) : text.rfind('\n')) + 1;
  }
  size_t size = first_line;
  for (int64_t lines = 1; lines < request.lines; ++lines) {
    const size_t end = text.find('\n', size);
    if (end == text.npos) break;
    size = end + 1;
  }
  return size;
}

std::string LineReader::read(const Request& request, const std::function<void()>& poll) {
  if (!failure_.empty()) throw InvalidInput(failure_);
  // Only pipes poll: a file read is short anyway, and could not be abandoned half way.
  input_.set_poll(input_.is_pipe() ? poll : nullptr);
  size_t size = 0;
  try {
    if (!has_begun_) begin();
    size = extend(await_first_line(request), request);
  } catch (const InvalidInput& error) {
    failure_ = error.what();
    throw;
  }
  std::string_view text = unread().substr(0, size);
  const bool lacks_end = has_ended_ && size == unread().size() && size > 0 && text.back() != '\n';
  std::string clean;
  clean.reserve(size + 1);
  for (size_t end = 0; (end = text.find('\n')) != text.npos; text.remove_prefix(end + 1)) {
    clean.append(text, 0, end > 0 && text[end - 1] == '\r' ? end - 1 : end) += '\n';
    ++lines_;
  }
  if (lacks_end && text.ends_with('\r')) text.remove_suffix(1);
  clean.append(text).append(lacks_end ? 1 : 0, '\n');
  start_ += size;
  return clean;
}

}  // namespace sluice
