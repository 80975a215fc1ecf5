#include "executor/snapshot/folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <bit>
#include <cstring>

#include "base/fail.h"
#include "base/hash.h"
#include "base/limits.h"
#include "io/file.h"
#include "program/codec.h"
#include "tensor/body.h"

namespace sluice {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kSnapshotMagic = "sluice\x1aS";
constexpr std::string_view kSnapshotPrefix = "snapshot-";

std::string snapshot_name(uint64_t number) {
  return fmt::format("{}{:06}.sluice", kSnapshotPrefix, number);
}

std::optional<uint64_t> snapshot_number(const std::string& name) {
  if (!name.starts_with(kSnapshotPrefix)) return std::nullopt;
  const uint64_t number = std::strtoull(&name[kSnapshotPrefix.size()], nullptr, 10);
  return name == snapshot_name(number) ? std::optional(number) : std::nullopt;
}

std::string_view bytes_of(const uint64_t& number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

std::string_view cut(std::string_view& rest, uint64_t count) {
  if (count > rest.size()) fail("it is cut short");
  return std::exchange(rest, rest.substr(count)).substr(0, count);
}

Tensor read_buffer(const proto::Snapshot::Buffer& buffer, std::string_view& rest) {
  if (buffer.dtype() < proto::BOOL || buffer.dtype() > proto::STRING) fail("a dtype is unknown");
  const auto dtype = static_cast<DType>(buffer.dtype());
  if (dtype == DType::kString) {
    return {{buffer.count()},
            std::vector<std::string>(buffer.strings().begin(), buffer.strings().end())};
  }
  const std::string_view bytes = cut(rest, checked_bytes(dtype, {buffer.count()}));
  if (dtype == DType::kBool && bytes.find_first_not_of("\0\1", 0, 2) != bytes.npos) {
    fail("a BOOL is neither 0 nor 1");
  }
  Tensor tensor = uninitialized(dtype, {buffer.count()});
  std::memcpy(writable_elements(tensor), bytes.data(), bytes.size());
  return tensor;
}

// One that is whole but not understood must not be passed over, and later deleted, as damaged.
void check_understood(const proto::Snapshot& message, const std::filesystem::path& file) {
  if (message.version() > kSnapshotVersion) {
    fail<InvalidInput>("{}: its format is version {}, and this release reads up to {}",
                       file.string(), message.version(), kSnapshotVersion);
  }
  if (const std::optional<std::string> flaw = find_unportable(message)) {
    fail<InvalidInput>("{}: this release cannot resume from it: {}", file.string(), *flaw);
  }
}

// Throws InvalidInput or OutOfMemory if it may be whole, and otherwise Error with the damage.
SnapshotData read_snapshot(const std::filesystem::path& file) {
  const std::string content = read_file(file, INT64_MAX - 1);
  std::string_view rest = content;
  if (cut(rest, kSnapshotMagic.size()) != kSnapshotMagic) fail("it is not a snapshot");
  uint64_t length = 0;
  std::memcpy(&length, cut(rest, sizeof(length)).data(), sizeof(length));
  Hasher hasher;
  hasher.add(std::string_view(content).substr(0, content.size() - sizeof(uint64_t)));
  if (!rest.ends_with(bytes_of(hasher.digest()))) fail("its checksum is wrong");
  rest.remove_suffix(sizeof(uint64_t));

  SnapshotData snapshot;
  const google::protobuf::LogSilencer quiet;
  const std::string_view message = cut(rest, length);
  if (length > limits::kSnapshotStateBytes ||
      !snapshot.message.ParseFromArray(message.data(), static_cast<int>(length))) {
    fail("it does not parse");
  }
  check_understood(snapshot.message, file);
  for (const auto& buffer : snapshot.message.buffers()) {
    snapshot.buffers.push_back(read_buffer(buffer, rest));
  }
  if (!rest.empty()) fail("it goes on after its last buffer");
  return snapshot;
}

}  // namespace

SnapshotFolder::SnapshotFolder(std::filesystem::path folder) : folder_(std::move(folder)) {
  std::error_code error;
  std::filesystem::create_directories(folder_, error);
  if (!error) descriptor_ = open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor_ < 0 || access(folder_.c_str(), W_OK) != 0) {
    const std::string cause = error ? error.message() : std::strerror(errno);
    close(descriptor_);
    fail<InvalidInput>("{}: cannot keep snapshots there: {}", folder_.string(), cause);
  }
  // Some network file systems have no locks, which is no reason to refuse them.
  if (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    close(descriptor_);
    fail<InvalidInput>("{}: another run is keeping its snapshots there", folder_.string());
  }
  for (const auto& entry : std::filesystem::directory_iterator(folder_, error)) {
    const std::string name = entry.path().filename();
    // What a run that was killed during a save left behind.
    if (snapshot_number(AtomicFile::target_of(name).value_or(""))) {
      std::filesystem::remove(entry.path(), error);
    }
    if (const std::optional<uint64_t> number = snapshot_number(name))
      files_[*number] = entry.path();
  }
}

SnapshotFolder::~SnapshotFolder() { close(descriptor_); }

void SnapshotFolder::unlock() const { flock(descriptor_, LOCK_UN); }

std::optional<SnapshotData> SnapshotFolder::read_newest(
    const std::function<void(const std::string&)>& warn) {
  for (auto file = files_.rbegin(); file != files_.rend(); ++file) {
    std::optional<SnapshotData> snapshot;
    try {
      snapshot = read_snapshot(file->second);
    } catch (const InvalidInput&) {
      throw;  // It could not be read, and may be whole: starting afresh would lose it.
    } catch (const OutOfMemory& error) {
      fail<InvalidInput>("{}: cannot resume from it: {}", file->second.string(), error.what());
    } catch (const Error& error) {
      warn(fmt::format("{}: warning: passing over a damaged snapshot: {}", file->second.string(),
                       error.what()));
      continue;
    }
    last_good_ = file->first;
    return snapshot;
  }
  return std::nullopt;
}

void SnapshotFolder::write(const SnapshotData& snapshot) {
  const uint64_t number = files_.empty() ? 1 : files_.rbegin()->first + 1;
  const std::filesystem::path path = folder_ / snapshot_name(number);
  if (snapshot.message.ByteSizeLong() > limits::kSnapshotStateBytes) {
    fail("{}: the state, not counting tensors of numbers, is over 2 GiB", path.string());
  }
  AtomicFile file(path);
  Hasher hasher;
  const auto put = [&](std::string_view bytes) {
    hasher.add(bytes);
    file.write(bytes);
  };
  const std::string message = snapshot.message.SerializeAsString();
  put(kSnapshotMagic);
  put(bytes_of(message.size()));
  put(message);
  for (const Tensor& buffer : snapshot.buffers) {
    if (buffer.dtype() != DType::kString) put({elements<char>(buffer), byte_count(buffer)});
  }
  file.write(bytes_of(hasher.digest()));
  file.commit();
  // The new name must be on the disk before an old one goes.
  fsync(descriptor_);

  std::erase_if(files_, [&](const auto& old) {
    std::error_code ignored;
    return old.first != last_good_ && std::filesystem::remove(old.second, ignored);
  });
  files_[last_good_ = number] = path;
}

}  // namespace sluice
