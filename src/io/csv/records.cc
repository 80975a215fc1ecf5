#include "io/csv/records.h"

#include <algorithm>

#include "io/number.h"

namespace sluice::csv {
namespace {

class Splitter {
 public:
  Splitter(std::string_view text, char separator, Record& record)
      : text_(text), separator_(separator), record_(record) {}

  // Returns whether it came to a line end that more text could not change.
  bool split() {
    do {
      skip_spaces();
      record_.cells.push_back(accept('"') ? quoted_cell() : plain_cell());
    } while (accept(separator_));
    const bool ended = at_ + 1 < text_.size() || (at_ < text_.size() && text_[at_] == '\n');
    accept('\r');
    accept('\n');
    record_.bytes = at_;
    ++record_.line_ends;
    return ended;
  }

 private:
  bool accept(char c) {
    if (at_ == text_.size() || text_[at_] != c) return false;
    ++at_;
    return true;
  }

  bool is_space(char c) const { return (c == ' ' || c == '\t') && c != separator_; }

  void skip_spaces() {
    while (at_ < text_.size() && is_space(text_[at_])) ++at_;
  }

  Cell plain_cell() {
    const size_t start = at_;
    size_t end = start;
    while (end < text_.size() && text_[end] != separator_ && text_[end] != '\n' &&
           text_[end] != '\r') {
      ++end;
    }
    at_ = end;
    while (end > start && is_space(text_[end - 1])) --end;
    return {text_.substr(start, end - start)};
  }

  Cell quoted_cell() {
    const size_t start = at_;
    size_t end = 0;
    do {
      end = text_.find('"', at_);
      at_ = std::min(end, text_.size() - 1) + 1;
    } while (end != std::string_view::npos && accept('"'));
    const std::string_view inside = text_.substr(start, end - start);
    for (size_t i = 0; i < inside.size(); ++i) {
      const bool lone_return = inside[i] == '\r' && !inside.substr(i).starts_with("\r\n");
      record_.line_ends += inside[i] == '\n' || lone_return;
    }
    if (end == std::string_view::npos) note_flaw("a quote opens here and never closes");
    if (!plain_cell().empty()) {
      note_flaw("text follows a closing quote; a quote inside a cell must be doubled");
    }
    return {inside, true};
  }

  void note_flaw(const char* flaw) {
    if (record_.flaw != nullptr) return;
    record_.flaw = flaw;
    record_.flawed_cell = record_.cells.size();
  }

  std::string_view text_;
  size_t at_ = 0;
  char separator_;
  Record& record_;
};

}  // namespace

std::string Cell::unescaped() const {
  if (!quoted) return std::string(text);
  std::string result;
  for (size_t i = text.starts_with('\'') && needs_apostrophe(text); i < text.size(); ++i) {
    result += text[i];
    i += text[i] == '"';
  }
  return result;
}

size_t Record::used() const {
  size_t count = cells.size();
  while (count > 0 && cells[count - 1].text.empty()) --count;
  return count;
}

bool split_record(std::string_view text, bool is_all, char separator, Record& record) {
  record.cells.clear();
  record.line_ends = 0;
  record.flaw = nullptr;
  return !text.empty() && (Splitter(text, separator, record).split() || is_all);
}

bool needs_apostrophe(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of('\''), text.size()));
  double number = 0;
  return text.find_first_of("=+-@\t\r") == 0 && parse_value(text, number) != Parsed::kOk;
}

}  // namespace sluice::csv
