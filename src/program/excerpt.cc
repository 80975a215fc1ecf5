#include "program/excerpt.h"

#include <fmt/format.h>

#include <algorithm>

#include "io/file.h"
#include "io/utf8.h"
#include "program/spelling.h"

namespace sluice {
namespace {

constexpr std::string_view kLineEnds = "\r\n";
constexpr size_t kShownAround = 100;  // Bytes on each side of the mark's start.

// Replaces control characters and tabs, which a terminal would interpret.
std::string printable(std::string_view text) {
  const bool is_text = is_utf8(text);
  std::string shown;
  for (const unsigned char c : text) {
    if (c == '\t') {
      shown += "    ";
    } else {
      shown += c < ' ' || c == 0x7F || (c >= 0x80 && !is_text) ? '?' : static_cast<char>(c);
    }
  }
  return shown;
}

// fmt pads by the columns that a terminal gives each character.
size_t columns_of(const std::string& text) {
  const size_t room = 2 * text.size() + 1;
  return room - (fmt::formatted_size("{:<{}}", text, room) - text.size());
}

size_t find_whole(std::string_view text, std::string_view name) {
  const auto is_in_name = [&](size_t at) { return at < text.size() && continues_name(text[at]); };
  size_t at = text.find(name);
  while (at != std::string_view::npos && (is_in_name(at - 1) || is_in_name(at + name.size()))) {
    at = text.find(name, at + 1);
  }
  return at;
}

}  // namespace

std::string place_text(const Source& source, Source::Position position) {
  return fmt::format("{}:{}:{}", source.name, position.line, position.column);
}

Source::Position narrowed(const Source& source, Source::Position position,
                          std::string_view message) {
  if (source.text.empty()) return position;
  std::string_view marked = std::string_view(source.text).substr(position.offset, position.length);
  marked = marked.substr(0, std::min(marked.find_first_of(kLineEnds), kShownAround));
  message = message.substr(0, message.find("; did you mean"));
  for (size_t open = message.find('"'); open != std::string_view::npos;) {
    const size_t close = message.find('"', open + 1);
    if (close == std::string_view::npos) break;
    const std::string_view name = message.substr(open + 1, close - open - 1);
    // What an op reads is more often at fault than what it assigns.
    const size_t assigned = marked.find("= ");
    const size_t start = assigned == std::string_view::npos ? 0 : assigned + 1;
    size_t at = find_whole(marked.substr(start), name);
    at = at == std::string_view::npos ? find_whole(marked, name) : at + start;
    if (!name.empty() && at != std::string_view::npos) {
      return {position.line, position.column + count_characters(marked.substr(0, at)),
              position.offset + static_cast<int>(at), static_cast<int>(name.size())};
    }
    open = message.find('"', close + 1);
  }
  return position;
}

std::string excerpt(const Source& source, Source::Position position) {
  if (source.text.empty()) return "";
  const std::string_view text = source.text;
  const size_t at = position.offset;
  size_t start = at - std::min(at, kShownAround);
  while (start < at && continues_character(text[start])) ++start;
  size_t end = std::min(text.size(), at + kShownAround);
  while (end < text.size() && end > at && continues_character(text[end])) --end;

  std::string_view before = text.substr(start, at - start);
  std::string_view after = text.substr(at, end - at);
  const size_t line_start = before.find_last_of(kLineEnds);
  const size_t line_end = after.find_first_of(kLineEnds);
  before = without_bom(before.substr(line_start + 1));
  after = after.substr(0, line_end);
  const bool is_cut_before = line_start == std::string_view::npos && start > 0;
  const bool is_cut_after = line_end == std::string_view::npos && end < text.size();

  const std::string left = (is_cut_before ? "..." : "") + printable(before);
  const size_t marked = columns_of(printable(after.substr(0, position.length)));
  const std::string number = fmt::format("{:5}", position.line);
  return fmt::format("\n{} | {}{}{}\n{} | {}^{}", number, left, printable(after),
                     is_cut_after ? "..." : "", std::string(number.size(), ' '),
                     std::string(columns_of(left), ' '),
                     std::string(std::max<size_t>(marked, 1) - 1, '~'));
}

std::string marked_message(const Source& source, Source::Position position,
                           std::string_view severity, std::string_view message) {
  return fmt::format("{}: {}: {}{}", place_text(source, position), severity, message,
                     excerpt(source, position));
}

}  // namespace sluice
