#include "base/fail.h"
#include "executor/snapshot/folder.h"
#include "program/body.h"
#include "sluice/executor.h"

namespace sluice {

Program saved_program(const std::filesystem::path& folder) {
  std::optional<SnapshotReader> reader;
  // Resuming warns of the same damaged snapshots.
  if (std::error_code ignored; std::filesystem::is_directory(folder, ignored)) {
    reader = SnapshotFolder(folder).open_newest([](const std::string& /*warning*/) {});
  }
  if (!reader) fail<InvalidInput>("{}: there is no complete snapshot there", folder.string());
  return ProgramBody::make(std::move(*reader->data.message.mutable_program()));
}

}  // namespace sluice
