// The source language: whatever parses can be laid out, and whatever verifies converted and run.
#include <random>

#include "base/memory.h"
#include "fuzz/random_program.h"
#include "fuzz/round_trip.h"
#include "fuzz/targets.h"
#include "fuzz/trial.h"
#include "language/translate.h"
#include "sluice/inspect.h"

namespace sluice::fuzz {
namespace {

Program without_imports(std::string_view text) {
  language::Importing importing{.is_allowed = false};
  return ProgramBody::wrap({language::translate(text, "f.sl", Registry::builtin(), importing)});
}

}  // namespace

void fuzz_source(std::string_view bytes) {
  std::string laid_out;
  try {
    laid_out = format_source(bytes);
  } catch (const InvalidProgram& error) {
    return require(
        std::string_view(error.what()).find('^') != std::string_view::npos || bytes.empty(),
        "a syntax error has a mark");
  }
  require(format_source(laid_out) == laid_out, "laying out twice changes nothing");
  const auto small = detail::Ref<MemoryBudget>::make(kTrialMemory);
  std::optional<Program> program;
  try {
    const UnderBudget counted(small.get());
    program = without_imports(bytes);
    to_pseudocode(*program);
    program->check();
  } catch (const Error&) {
    return;
  }
  require(without_imports(laid_out).serialize() == program->serialize(),
          "laying out keeps the program");
  require(changes_through_source(*program).empty(), "a conversion changes nothing");
  try {
    run_trial(without_files(*program), zero_feeds(*program, 2), {}, 2 * bytes.size());
  } catch (const InvalidProgram&) {
    return;
  } catch (const InvalidInput&) {
    return;
  }
}

// Puts one line or word in the place of another, which keeps most programs readable.
std::optional<std::string> mutate_source(std::string_view bytes, uint64_t seed) {
  std::mt19937_64 chance(seed);
  if (chance() % 300 == 0) {
    return Program::parse(random_program(seed)).serialize(Program::Format::kSource);
  }
  if (bytes.empty() || chance() % 3 == 0) return {};
  const std::string_view ends = chance() % 2 == 0 ? "\n" : " \n(),[]";
  const auto piece = [&] {
    const size_t start = bytes.find_last_of(ends, chance() % bytes.size()) + 1;
    return bytes.substr(start, bytes.find_first_of(ends, start) - start);
  };
  const std::string_view replaced = piece();
  return std::string(bytes).replace(replaced.data() - bytes.data(), replaced.size(), piece());
}

}  // namespace sluice::fuzz
