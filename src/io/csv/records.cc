#include "io/csv/records.h"

#include <algorithm>

#include "base/text.h"
#include "io/number.h"

namespace sluice::csv {
namespace {

class Splitter {
 public:
  Splitter(std::string_view text, Dialect dialect, Record& record)
      : text_(text), separator_(dialect.separator), quotes_(dialect.quotes), record_(record) {}

  // Returns whether the record ended at a line end that more text could not change (a final CR
  // might become CRLF).
  bool split() {
    do {
      skip_spaces();
      record_.cells.push_back(quotes_ && accept('"') ? quoted_cell() : plain_cell());
    } while (accept_separator());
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

  bool ends_line(size_t at) const {
    return at == text_.size() || text_[at] == '\n' || text_[at] == '\r';
  }

  bool accept_separator() {
    if (separator_ != kAligned) return accept(separator_);
    skip_spaces();
    return !ends_line(at_);
  }

  Cell plain_cell() {
    const size_t start = at_;
    size_t end = start;
    if (separator_ == kAligned) {
      while (!ends_line(end) && !is_space(text_[end])) ++end;
    } else {
      while (!ends_line(end) && text_[end] != separator_) ++end;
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
    if (end == std::string_view::npos) {
      note_flaw(
          "a quote opens here and never closes; if quotes are plain text in this file, set the "
          "option quotes to no");
    }
    if (!plain_cell().empty()) {
      note_flaw(
          "text follows a closing quote; a quote inside a cell must be doubled, or if quotes are "
          "plain text in this file, set the option quotes to no");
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
  bool quotes_;
  Record& record_;
};

}  // namespace

std::string describe_separator(char separator) {
  if (separator == kAligned) return "runs of spaces as the separator";
  if (separator == ' ') return "each space as a separator (the option aligned allows runs of them)";
  return quote({&separator, 1}) + " as the separator";
}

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

bool split_record(std::string_view text, bool is_all, Dialect dialect, Record& record) {
  record.cells.clear();
  record.line_ends = 0;
  record.flaw = nullptr;
  return !text.empty() && (Splitter(text, dialect, record).split() || is_all);
}

bool needs_apostrophe(std::string_view text) {
  text.remove_prefix(std::min(text.find_first_not_of('\''), text.size()));
  double number = 0;
  return text.find_first_of("=+-@\t\r") == 0 && parse_value(text, number) != Parsed::kOk;
}

}  // namespace sluice::csv
