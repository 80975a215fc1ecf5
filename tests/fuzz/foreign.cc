#include "fuzz/foreign.h"

#include <google/protobuf/descriptor.pb.h>
#include <google/protobuf/dynamic_message.h>

#include "base/memory.h"
#include "fuzz/targets.h"
#include "fuzz/trial.h"
#include "support/scratch.h"

namespace sluice::fuzz {

void try_imported(FunctionRef<Program()> import) {
  const auto small = Ref<MemoryBudget>::make(kTrialMemory);
  const UnderBudget counted(small.get());
  std::optional<Program> imported;
  try {
    imported = import();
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

std::unique_ptr<google::protobuf::Message> new_foreign_message(const std::string& type) {
  namespace protobuf = google::protobuf;
  static protobuf::DescriptorPool pool;
  static protobuf::DynamicMessageFactory factory;
  if (pool.FindMessageTypeByName(type) == nullptr) {
    protobuf::FileDescriptorSet schemas;
    require(schemas.ParseFromString(file_bytes(SLUICE_FOREIGN_SCHEMAS)), "the schemas were built");
    for (const auto& schema : schemas.file()) pool.BuildFile(schema);
  }
  return std::unique_ptr<protobuf::Message>(
      factory.GetPrototype(pool.FindMessageTypeByName(type))->New());
}

std::optional<std::string> mutate_foreign(const std::string& bytes,
                                          google::protobuf::Message& donor, Chance& chance) {
  const std::unique_ptr<google::protobuf::Message> message(donor.New());
  if (chance() % 6 == 0 || !message->ParseFromString(bytes)) return {};
  if (chance() % 10 == 0) donor.CopyFrom(*message);
  mutate(*message, donor, chance);
  return message->SerializeAsString();
}

}  // namespace sluice::fuzz
