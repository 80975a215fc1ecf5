// Fluid models: whatever is imported runs. An input is the program's length in two bytes, the
// program, and its combined parameters. Without those, it gets zeros of the declared types.
#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/dynamic_message.h>

#include "base/memory.h"
#include "fluid/import.h"
#include "fluid/model.h"
#include "fuzz/mutate.h"
#include "fuzz/targets.h"
#include "fuzz/trial.h"
#include "support/fluid_writer.h"
#include "support/scratch.h"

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

// The importer's own classes have no reflection.
const google::protobuf::Message& empty_fluid_program() {
  namespace protobuf = google::protobuf;
  static protobuf::DescriptorPool pool;
  static protobuf::DynamicMessageFactory factory;
  static const protobuf::Message* const kEmpty = [] {
    protobuf::FileDescriptorSet schema;
    require(schema.ParseFromString(file_bytes(SLUICE_FLUID_SCHEMA)), "the schema was built");
    return factory.GetPrototype(pool.BuildFile(schema.file(0))->FindMessageTypeByName("Program"));
  }();
  return *kEmpty;
}

}  // namespace

void fuzz_fluid(std::string_view bytes) {
  const auto small = Ref<MemoryBudget>::make(kTrialMemory);
  const UnderBudget counted(small.get());
  const auto [program, parameters] = ModelFiles(bytes);
  std::optional<Program> imported;
  try {
    imported =
        fluid::import_bytes(program, parameters.empty() ? zero_parameters(program) : parameters);
  } catch (const InvalidInput&) {
    return;
  }
  imported->serialize(Program::Format::kBinary);
  try {
    run_trial(without_files(*imported), zero_feeds(*imported, 4), {}, 0);
  } catch (const InvalidInput&) {
    return;  // Its feeds are too large for a trial.
  }
}

std::optional<std::string> mutate_fluid(std::string_view bytes, uint64_t seed) {
  static const std::unique_ptr<google::protobuf::Message> kDonor(empty_fluid_program().New());
  Chance chance(seed);
  ModelFiles files(bytes);
  const std::unique_ptr<google::protobuf::Message> program(empty_fluid_program().New());
  if (chance() % 6 == 0 || !program->ParseFromString(files.program)) return {};
  if (chance() % 10 == 0) kDonor->CopyFrom(*program);
  mutate(*program, *kDonor, chance);
  files.program = program->SerializeAsString();
  return files.bytes();
}

}  // namespace sluice::fuzz
