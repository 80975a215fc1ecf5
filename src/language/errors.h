#pragma once

#include <string>
#include <utility>
#include <vector>

#include "program/body.h"

namespace sluice::language {

using Position = Source::Position;

// Thrown to give up on one statement or declaration, and go on with the next.
struct Mistake {
  Position position;
  std::string cause;
};

// What is wrong with a file before any type is known.
class Errors {
 public:
  explicit Errors(const Source& source) : source_(source) {}

  // Past a screenful it throws them all.
  void add(Position position, const std::string& cause);
  void add(Position position, const std::string& cause, Position noted, const std::string& note);
  [[noreturn]] void give_up(Position position, const std::string& cause);
  // Throws InvalidProgram with all of them, in the order of the file.
  void throw_any();

 private:
  [[noreturn]] void throw_all(std::string_view ending = "");

  const Source& source_;
  std::vector<std::pair<int, std::string>> found_;  // With their offsets.
};

}  // namespace sluice::language
