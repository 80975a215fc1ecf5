#include "executor/snapshot/output_files.h"

#include <algorithm>
#include <fstream>
#include <optional>
#include <random>

#include "base/fail.h"
#include "base/hash.h"
#include "base/limits.h"
#include "base/text.h"
#include "io/appended_file.h"
#include "io/file.h"

namespace sluice {
namespace {

constexpr std::string_view kNotePrefix = "output-";
constexpr std::string_view kNoteSuffix = ".start";

std::string note_name(const std::string& path) {
  return fmt::format("{}{:016x}{}", kNotePrefix, xxh64(path), kNoteSuffix);
}

bool is_output_note(std::string_view name) {
  return name.starts_with(kNotePrefix) && name.ends_with(kNoteSuffix);
}

std::optional<uint64_t> output_size(const std::string& path) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  return error ? std::nullopt : std::optional<uint64_t>(size);
}

// Hashes only the bytes just before `end`: enough to detect a different file, and cheap.
uint64_t digest_before(const std::string& path, uint64_t end) {
  constexpr uint64_t kDigestedBytes = 4096;
  std::string bytes(std::min(end, kDigestedBytes), '\0');
  std::ifstream file(path, std::ios::binary);
  file.seekg(static_cast<std::streamoff>(end - bytes.size()));
  file.read(bytes.data(), std::ssize(bytes));
  return xxh64(bytes);
}

void sync_output(OutputFiles::Mark& mark) {
  AppendedFile(mark.path(), AppendedFile::IfMissing::kFail, nullptr).sync();
  mark.set_digest(digest_before(mark.path(), mark.size()));
}

}  // namespace

OutputFiles::OutputFiles(std::filesystem::path folder, uint64_t run, Start start)
    : folder_(std::move(folder)), run_(run) {
  const bool resumes = start != Start::kAfresh;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(folder_, ignored)) {
    const std::string name = entry.path().filename();
    if (is_output_note(AtomicFile::target_of(name).value_or(""))) {
      std::filesystem::remove(entry.path(), ignored);
    }
    if (!is_output_note(name)) continue;
    proto::Snapshot::OutputNote note;
    if (resumes && !note.ParseFromString(read_file(entry.path(), 2 * limits::kPathBytes))) {
      fail<InvalidInput>("{}: cannot resume: this note is damaged", entry.path().string());
    }
    if (start == Start::kFromSnapshot || (resumes && note.run() == run_)) {
      marks_[note.file().path()] = note.file();
    } else {
      stale_notes_.push_back(entry.path());
    }
  }
}

void OutputFiles::restore(const proto::Snapshot& snapshot) {
  const std::lock_guard lock(mutex_);
  for (const Mark& saved : snapshot.outputs()) {
    const auto noted = marks_.find(saved.path());
    if (noted == marks_.end()) {
      fail("its folder lacks the note {} on the output file {}", note_name(saved.path()),
           quote(saved.path()));
    }
    if (noted->second.start() == saved.start()) noted->second = saved;
  }
}

void OutputFiles::check() {
  const std::lock_guard lock(mutex_);
  // A finished file may have been moved away. If one is still open, its writer reports the loss.
  std::erase_if(marks_, [](const auto& entry) { return !output_size(entry.first); });
  for (const auto& [path, mark] : marks_) {
    if (const uint64_t size = output_size(path).value_or(0); size < mark.size()) {
      fail("its output file {} has been shortened from {} to {}", path,
           counted(static_cast<int64_t>(mark.size()), "byte"), size);
    }
    if (digest_before(path, mark.size()) != mark.digest()) {
      fail("its output file {} has changed", path);
    }
  }
}

void OutputFiles::cut_back() {
  const std::lock_guard lock(mutex_);
  for (const std::filesystem::path& note : std::exchange(stale_notes_, {})) {
    std::filesystem::remove(note);
  }
  for (auto& [path, mark] : marks_) {
    if (output_size(path) <= mark.size()) continue;
    std::error_code error;
    std::filesystem::resize_file(path, mark.size(), error);
    if (error) fail("its output file {} cannot be cut back: {}", path, error.message());
  }
}

void OutputFiles::add(const std::string& path, bool empties_it) {
  const std::lock_guard lock(mutex_);
  // A relative path stays relative, so that a job's folder can be moved.
  const std::string key = std::filesystem::path(path).lexically_normal();
  if (marks_.contains(key) && !empties_it) return;
  proto::Snapshot::OutputNote note;
  note.set_run(run_);
  Mark& mark = *note.mutable_file();
  mark.set_path(key);
  std::random_device random;
  mark.set_start(uint64_t{random()} << 32 | random());
  mark.set_size(empties_it ? 0 : output_size(key).value_or(0));
  sync_output(mark);
  write_file(folder_ / note_name(key), note.SerializeAsString());
  marks_[key] = mark;
}

void OutputFiles::save(proto::Snapshot& snapshot) const {
  const std::lock_guard lock(mutex_);
  for (const auto& [path, mark] : marks_) {
    const std::optional<uint64_t> size = output_size(path);
    Mark& saved = *snapshot.add_outputs() = mark;
    if (size) saved.set_size(*size);
  }
}

void OutputFiles::make_durable(proto::Snapshot& snapshot) {
  for (Mark& saved : *snapshot.mutable_outputs()) {
    std::unique_lock lock(mutex_);
    Mark& known = marks_.at(saved.path());
    // If it has been emptied since, its new note counts.
    if (known.start() != saved.start() || known.size() == saved.size()) continue;
    lock.unlock();
    sync_output(saved);
    lock.lock();
    if (known.start() == saved.start()) known = saved;
  }
}

}  // namespace sluice
