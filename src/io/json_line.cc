#include "io/json_line.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"

namespace sluice::json_line {
namespace {

using Kind = Field::Kind;

// Follows a path through the parser's events.
class FieldFinder final : public nlohmann::json_sax<nlohmann::json> {
 public:
  explicit FieldFinder(std::span<const std::string> path) : path_(path) {}

  bool null() override { return scalar(Kind::kNull, "null"); }
  bool boolean(bool value) override { return scalar(Kind::kBool, value ? "true" : "false"); }
  bool number_integer(int64_t value) override {
    return scalar(Kind::kNumber, std::to_string(value));
  }
  bool number_unsigned(uint64_t value) override {
    return scalar(Kind::kNumber, std::to_string(value));
  }
  bool number_float(double /*value*/, const std::string& text) override {
    // The parser has put in the decimal mark of the process's locale.
    std::string plain = text;
    if (const size_t mark = plain.find_first_not_of("+-0123456789eE"); mark != plain.npos) {
      plain[mark] = '.';
    }
    return scalar(Kind::kNumber, plain);
  }
  bool string(std::string& text) override { return scalar(Kind::kString, text); }
  bool binary(binary_t& /*bytes*/) override { return false; }
  bool start_object(size_t /*size*/) override { return open('{'); }
  bool start_array(size_t /*size*/) override { return open('['); }
  bool end_object() override { return close('}'); }
  bool end_array() override { return close(']'); }

  bool key(std::string& name) override {
    if (is_copying()) {
      separate();
      append_string(field.text, name);
      field.text += ':';
    } else if (depth_ == on_path_.size()) {
      key_is_on_path_ = name == path_[depth_ - 1];
    }
    return true;
  }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const nlohmann::json::exception& error) override {
    // The parser's message has a code and a position before the cause, and text of any length after
    // it.
    constexpr size_t kMostShown = 120;
    std::string_view cause = error.what();
    const size_t dash = cause.find(" - ");
    cause.remove_prefix(dash != cause.npos ? dash + 3 : cause.find(']') + 2);
    fail("not JSON at byte {}: {}", position - 1,
         cause.substr(0, std::min(cause.find("; last read"), kMostShown)));
  }

  Field field;

 private:
  static constexpr int64_t kInObject = -1;

  bool is_copying() const { return on_path_.size() > path_.size(); }

  void separate() {
    if (std::string_view("{[:").find(field.text.back()) == std::string_view::npos) {
      field.text += ',';
    }
  }

  // Whether the value that begins now is the field or may hold it.
  bool begins_on_path() {
    if (depth_ != on_path_.size()) return false;
    if (depth_ == 0) return true;
    int64_t& index = on_path_.back();
    const bool is_on_path =
        index == kInObject ? key_is_on_path_ : std::to_string(index++) == path_[depth_ - 1];
    if (is_on_path) field = {};
    return is_on_path;
  }

  bool scalar(Kind kind, const std::string& text) {
    if (is_copying()) {
      separate();
      kind == Kind::kString ? append_string(field.text, text) : void(field.text += text);
    } else if (begins_on_path() && depth_ == path_.size()) {
      field = {kind, text};
    }
    return true;
  }

  bool open(char bracket) {
    if (is_copying()) {
      separate();
      field.text += bracket;
    } else if (begins_on_path()) {
      on_path_.push_back(bracket == '{' ? kInObject : 0);
      if (is_copying()) field = {Kind::kNested, {bracket}};
    }
    ++depth_;
    return true;
  }

  bool close(char bracket) {
    if (is_copying()) field.text += bracket;
    if (depth_-- == on_path_.size()) on_path_.pop_back();
    return true;
  }

  std::span<const std::string> path_;
  size_t depth_ = 0;
  // The open objects and arrays that lead to the field or are it, with each array's next index.
  std::vector<int64_t> on_path_;
  bool key_is_on_path_ = false;
};

}  // namespace

std::vector<std::string> parse_path(std::string_view path) {
  if (!path.starts_with('/')) return {std::string(path)};
  std::vector<std::string> steps;
  for (size_t i = 0; i < path.size(); ++i) {
    if (path[i] == '/') {
      steps.emplace_back();
    } else if (path[i] != '~') {
      steps.back() += path[i];
    } else if (++i < path.size() && (path[i] == '0' || path[i] == '1')) {
      steps.back() += path[i] == '0' ? '~' : '/';
    } else {
      fail("in the path {}, a tilde must be written ~0", quote(path));
    }
  }
  return steps;
}

Field find(std::string_view document, std::span<const std::string> path) {
  // The parser would treat a zero byte as the end of the input.
  if (const size_t nul = document.find('\0'); nul != document.npos) {
    fail("not JSON at byte {}: a zero byte", nul);
  }
  FieldFinder finder(path);
  nlohmann::json::sax_parse(document.begin(), document.end(), &finder);
  return std::move(finder.field);
}

void append_string(std::string& out, const std::string& text) {
  const auto is_bare = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::ranges::all_of(text, is_bare)) {
    out.append(1, '"').append(text).append(1, '"');
  } else {
    out += nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  }
}

}  // namespace sluice::json_line
