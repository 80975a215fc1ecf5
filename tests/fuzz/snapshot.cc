// Snapshots. An input is a snapshot file without its checksum, so that every change gets past that.
// The program inside is what resumes from it.

#include "fuzz/mutate.h"
#include "fuzz/random_program.h"
#include "fuzz/targets.h"
#include "fuzz/trial.h"
#include "program/body.h"
#include "support/snapshot_file.h"

namespace sluice::fuzz {
namespace {

// Of a random program, at a random step.
std::optional<std::string> fresh_snapshot(Chance& chance) {
  const Scratch folder;
  const Program program = Program::parse(random_program(chance()));
  run_trial(program, {}, {.checkpoint = {folder.folder()}}, 0, static_cast<int64_t>(chance() % 60));
  if (folder.names().empty()) return {};
  return without_checksum(file_bytes(folder / kFirstSnapshot));
}

}  // namespace

void fuzz_snapshot(std::string_view bytes) {
  const Scratch folder;
  folder.write(kFirstSnapshot, with_checksum(bytes));
  const std::optional<SnapshotFile> file = SnapshotFile::parse(bytes);
  const Program program = file ? ProgramBody::make(file->message.program())
                               : Program::parse(R"(blocks { name: "main" })");
  try {
    // Saving again reads the whole of the resumed state.
    run_trial(
        without_files(program), {},
        {.stats = bytes.size() % 5 == 0, .checkpoint = {.folder = folder.folder(), .resume = true}},
        2 * bytes.size(), bytes.size() % 3 == 0 ? 3 : -1);
  } catch (const InvalidProgram&) {
    return;
  } catch (const InvalidInput&) {
    return;
  }
}

std::optional<std::string> mutate_snapshot(std::string_view bytes, uint64_t seed) {
  Chance chance(seed);
  if (chance() % 40 == 0) return fresh_snapshot(chance);
  std::optional<SnapshotFile> file = SnapshotFile::parse(bytes);
  if (!file || chance() % 10 == 0) return {};
  // The program is most of the message, and is the verifier target's concern.
  const std::unique_ptr<proto::ProgramDesc> program(file->message.release_program());
  mutate(file->message, proto::Snapshot(), chance);
  if (program) *file->message.mutable_program() = *program;
  return file->bytes();
}

}  // namespace sluice::fuzz
