// Fluid models: whatever is imported runs. An input is the program's length in two bytes, the
// program, and its combined parameters. Without those, it gets zeros of the declared types.
#include "fluid/import.h"
#include "fluid/model.h"
#include "fuzz/foreign.h"
#include "fuzz/targets.h"
#include "support/fluid_writer.h"

namespace sluice::fuzz {
namespace {

struct ModelFiles {
  explicit ModelFiles(std::string_view bytes) {
    uint16_t length = 0;
    bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&length), sizeof(length)));
    program = bytes.substr(0, length);
    parameters = bytes.substr(program.size());
  }
  std::string bytes() const {
    return fluid_file::raw(static_cast<uint16_t>(program.size())) + program + parameters;
  }

  std::string program;
  std::string parameters;
};

std::string zero_parameters(const std::string& program) {
  std::string records;
  try {
    for (const auto& [name, variable] : fluid::Model::parse(program).variables) {
      const std::optional<DType> dtype = fluid::dtype_of(variable.type.element);
      if (!variable.is_saved || !dtype) continue;
      records += fluid_file::record(Tensor::zeros(*dtype, Shape(variable.type.sizes)));
    }
  } catch (const Error&) {
    return "";
  }
  return records;
}

}  // namespace

void fuzz_fluid(std::string_view bytes) {
  try_imported([&] {
    const auto [program, parameters] = ModelFiles(bytes);
    return fluid::import_bytes(program, parameters.empty() ? zero_parameters(program) : parameters);
  });
}

std::optional<std::string> mutate_fluid(std::string_view bytes, uint64_t seed) {
  static const auto kDonor = new_foreign_message("sluice.fluid.wire.Program");
  Chance chance(seed);
  ModelFiles files(bytes);
  const std::optional<std::string> changed = mutate_foreign(files.program, *kDonor, chance);
  if (!changed) return {};
  files.program = *changed;
  return files.bytes();
}

}  // namespace sluice::fuzz
