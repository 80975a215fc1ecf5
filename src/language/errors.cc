#include "language/errors.h"

#include <algorithm>

#include "base/limits.h"
#include "program/excerpt.h"
#include "sluice/error.h"

namespace sluice::language {

void Errors::add(Position position, const std::string& cause) {
  if (std::ssize(found_) == limits::kReportedErrors) {
    throw_all("\nnote: there are more errors than these");
  }
  found_.emplace_back(position.offset, marked_message(source_, position, "error", cause));
}

void Errors::add(Position position, const std::string& cause, Position noted,
                 const std::string& note) {
  add(position, cause);
  found_.back().second += '\n' + marked_message(source_, noted, "note", note);
}

void Errors::give_up(Position position, const std::string& cause) {
  add(position, cause);
  throw_all();
}

void Errors::throw_any() {
  if (!found_.empty()) throw_all();
}

void Errors::throw_all(std::string_view ending) {
  std::ranges::stable_sort(found_, {}, [](const auto& error) { return error.first; });
  std::string text;
  int previous = -1;
  for (const auto& [offset, message] : found_) {
    // A second error at one place follows from the first.
    if (std::exchange(previous, offset) != offset) text += (text.empty() ? "" : "\n") + message;
  }
  throw InvalidProgram(text + std::string(ending));
}

}  // namespace sluice::language
