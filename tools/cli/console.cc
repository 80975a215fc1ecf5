#include "console.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <system_error>

namespace sluice::cli {
namespace {

constexpr std::string_view kClearLine = "\r\x1B[K";

// Returns errno, or 0.
int write_all(int descriptor, std::string_view text) {
  while (!text.empty()) {
    const ssize_t written = ::write(descriptor, text.data(), text.size());
    if (written >= 0) {
      text.remove_prefix(written);
    } else if (errno == EAGAIN) {  // A parent may hand over a pipe that does not block.
      pollfd writable{descriptor, POLLOUT, 0};
      ::poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

// Truncates to the terminal's width, since a wrapped line cannot be rewritten in place.
std::string_view fit_terminal(std::string_view line) {
  winsize size{};
  if (::ioctl(STDERR_FILENO, TIOCGWINSZ, &size) != 0 || line.size() < size.ws_col ||
      size.ws_col == 0)
    return line;
  size_t end = size.ws_col - 1;
  while (end > 0 && (line[end] & 0xC0) == 0x80) --end;  // Not inside a UTF-8 character.
  return line.substr(0, end);
}

bool can_rewrite_lines() {
  const char* terminal = std::getenv("TERM");
  return ::isatty(STDERR_FILENO) == 1 &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

}  // namespace

void write_output(std::string_view text) {
  const int error = write_all(STDOUT_FILENO, text);
  if (error == EPIPE) throw OutputClosed();
  if (error == 0) return;
  throw Error("cannot write to standard output: " + std::generic_category().message(error));
}

void write_diagnostic(std::string_view text) { write_all(STDERR_FILENO, text); }

void report_error(std::string_view message) {
  const std::string_view first_line = message.substr(0, message.find('\n'));
  const bool labelled =
      first_line.starts_with("error: ") || first_line.find(": error: ") != std::string_view::npos;
  write_diagnostic((labelled ? "" : "sluice: error: ") + std::string(message) +
                   (message.ends_with('\n') ? "" : "\n"));
}

ProgressLine::ProgressLine() : in_place_(can_rewrite_lines()) {}

void ProgressLine::update(std::string_view line) {
  const std::lock_guard lock(mutex_);
  line_ = line;
  std::ranges::replace_if(line_, [](unsigned char c) { return c < ' '; }, ' ');
  shown_ = false;
  const auto now = std::chrono::steady_clock::now();
  if (now < next_show_) return;
  next_show_ = now + std::chrono::milliseconds(in_place_ ? 100 : 1000);
  show();
}

void ProgressLine::show() {
  write_diagnostic(in_place_ ? std::string(kClearLine).append(fit_terminal(line_)) : line_ + '\n');
  shown_ = true;
  on_screen_ = in_place_;
}

void ProgressLine::hide() {
  const std::lock_guard lock(mutex_);
  if (!on_screen_) return;
  write_diagnostic(kClearLine);
  on_screen_ = false;
  next_show_ = {};
}

void ProgressLine::finish() {
  const std::lock_guard lock(mutex_);
  if (!shown_) show();
  if (on_screen_) write_diagnostic("\n");
  on_screen_ = false;
}

}  // namespace sluice::cli
