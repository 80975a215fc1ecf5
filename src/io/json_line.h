// Reads and writes single JSON values in files with one document per line.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace sluice::json_line {

// The steps to a field: one key, or those of a JSON Pointer if `path` begins with a slash.
std::vector<std::string> parse_path(std::string_view path);

struct Field {
  enum class Kind { kMissing, kNull, kBool, kNumber, kString, kNested };

  Kind kind = Kind::kMissing;
  std::string text;  // A string's content, and anything else as JSON.
};

// Checks the whole document, and throws Error with the position of any error. For duplicate keys
// the last one wins. Nothing recurses, so any depth is safe.
Field find(std::string_view document, std::span<const std::string> path);

// Appends `text` as a JSON string, with U+FFFD in place of bytes that are not UTF-8.
void append_string(std::string& out, const std::string& text);

}  // namespace sluice::json_line
