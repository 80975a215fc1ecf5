// The inside of a Program.
#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "program/schema.h"
#include "sluice/program.h"

namespace sluice {

class Registry;

// A message with the places that its parts came from. It never moves, so its parts can be known by
// their addresses.
struct Source {
  struct Position {
    int line;    // From 1.
    int column;  // From 1.
  };

  proto::ProgramDesc desc;
  // The file, or what stands for it in messages; empty for a program from a builder.
  std::string name;
  // For text, each BlockDesc, VarDesc, OpDesc and SelectCase that has a position of its own.
  std::unordered_map<const void*, Position> positions;
  // A hash of the name, the positions and the message: what a compiled plan depends on.
  std::array<uint64_t, 2> fingerprint{};
};

namespace detail {

struct ProgramBody {
  static Program make(proto::ProgramDesc desc, std::shared_ptr<const Registry> kernels = nullptr);
  static Program wrap(ProgramBody body) {
    return Program(std::make_shared<const ProgramBody>(std::move(body)));
  }
  static const ProgramBody& of(const Program& program) { return *program.body_; }

  std::shared_ptr<const Source> source;
  std::shared_ptr<const Registry> kernels;  // The user's with the built-in ones; null if none.
};

}  // namespace detail

using detail::ProgramBody;

}  // namespace sluice
