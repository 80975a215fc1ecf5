// A source file on its way to being a program. translate.cc has the steps in order.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "kernels/registry.h"
#include "language/syntax.h"

namespace sluice::language {

// Ops whose meaning depends on their operands' types. Until those are known, each is stored as the
// op for a tensor of numbers.
enum class Overload : uint8_t {
  kAdd,
  kEqual,
  kNotEqual,
  kShortCircuit,  // It copies the left side of && or ||, which has to be a scalar.
  kAppend,
  kLength,
  kCast,
  kIndex,
  kOuterIndex,  // More indexes follow.
  kSlice,
  kStore,
  // For `for key, value = range x`: all keys, all values, and the key of one iteration.
  kKeys,
  kValues,
  kKey,
  kReceive,  // Its last target is `ok` if the message has one value fewer.
  kGoBody,   // Its arguments give the block's params their types.
  kGradients,
};

struct Pending {
  Overload overload;
  google::protobuf::Message* message;  // An OpDesc, or a SelectCase.
};

struct Unit {
  std::shared_ptr<Source> source;
  std::shared_ptr<const Registry> kernels;
  std::unordered_map<const void*, Pending> pending;  // By the address of the message.
  std::unordered_set<std::string> go_bodies;         // Those whose params have no types yet.
  int gradients = 0;
};

// The files that are being read, the outermost first.
struct Importing {
  bool is_allowed = true;
  std::vector<std::filesystem::path> open;
  int files = 0;
};

// The variables that stand for `_` begin with this.
inline constexpr std::string_view kUnwanted = "_ #";

// Adds the blocks of the imported programs.
void add_imports(const File& file, Unit& unit, Importing& importing, Errors& errors);

// Adds a block for each func and go body.
void add_funcs(const File& file, Unit& unit, Errors& errors);

// Verifies the program, and makes each pending op what its types ask for. Throws InvalidProgram.
void settle_overloads(Unit& unit);

}  // namespace sluice::language
