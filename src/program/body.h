// The inside of a Program.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>

#include "program/schema.h"
#include "program/weights.h"
#include "sluice/program.h"

namespace sluice {

class Registry;

// A program's message, with the source positions of its parts. It never moves, so its parts can be
// identified by address.
struct Source {
  struct Position {
    int line;    // From 1.
    int column;  // From 1.
    // The bytes of `text` that a message marks.
    int offset = 0;
    int length = 0;
  };

  proto::ProgramDesc desc;  // Its `weights_file` is cleared once that is mapped.
  HeldWeights weights;
  // The file, or what stands for it in messages; empty for a program from a builder.
  std::string name;
  // For text, each BlockDesc, VarDesc, OpDesc and SelectCase that has a position of its own.
  std::unordered_map<const void*, Position> positions;
  // A hash of the name, the positions and the message: what a compiled plan depends on.
  std::array<uint64_t, 2> fingerprint{};

  // The rest is for the source language, whose translation depends on the kernels.
  std::string text;
  std::string errors;         // What the verifier found with the kernels that it was given.
  bool is_unsettled = false;  // Errors have left some overloaded ops unresolved.
  std::function<std::shared_ptr<const Source>(const Source&,
                                              const std::shared_ptr<const Registry>&)>
      translate_again;  // Set if there are errors.
};

namespace detail {

struct ProgramBody {
  static Program make(proto::ProgramDesc desc, std::shared_ptr<const Registry> kernels = nullptr,
                      HeldWeights weights = {});
  static Program wrap(ProgramBody body) {
    return Program(std::make_shared<const ProgramBody>(std::move(body)));
  }
  static const ProgramBody& of(const Program& program) { return *program.body_; }

  ProgramBody with_kernels(const std::shared_ptr<const Registry>& others) const {
    return {source->translate_again ? source->translate_again(*source, others) : source, others};
  }

  std::shared_ptr<const Source> source;
  std::shared_ptr<const Registry> kernels;  // The user's with the built-in ones; null if none.
};

}  // namespace detail

using detail::ProgramBody;

}  // namespace sluice
