#include "executor/snapshot/file.h"

#include <google/protobuf/io/zero_copy_stream_impl.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstring>

#include "base/fail.h"
#include "base/hash.h"
#include "base/limits.h"
#include "io/file.h"
#include "program/codec.h"
#include "program/protobuf_versions.h"
#include "tensor/body.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view kSnapshotMagic = "sluice\x1aS";

std::string_view bytes_of(const uint64_t& number) {
  return {reinterpret_cast<const char*>(&number), sizeof(number)};
}

// An intact snapshot that is not understood must not be skipped, and later deleted, as damaged.
void check_understood(const proto::Snapshot& message, const std::string& file) {
  if (message.version() > kSnapshotVersion) {
    fail<InvalidInput>("{}: its format is version {}, and this release reads up to {}", file,
                       message.version(), kSnapshotVersion);
  }
  if (const std::optional<std::string> flaw = find_unportable(message)) {
    fail<InvalidInput>("{}: this release cannot resume from it: {}", file, *flaw);
  }
}

}  // namespace

void write_snapshot(const std::filesystem::path& file, const proto::Snapshot& header,
                    const SnapshotData& snapshot) {
  const uint64_t length = header.ByteSizeLong() + snapshot.message.ByteSizeLong();
  if (length > limits::kSnapshotStateBytes) {
    fail("{}: the state, not counting the elements of tensors, is over 2 GiB", file.string());
  }
  AtomicFile output(file);
  Hasher hasher;
  const auto put = [&](std::string_view bytes) {
    hasher.add(bytes);
    output.write(bytes);
  };
  put(kSnapshotMagic);
  put(bytes_of(length));
  // Protobuf reads two messages in a row as one.
  put(header.SerializeAsString());
  put(snapshot.message.SerializeAsString());
  for (const Tensor& buffer : snapshot.buffers) {
    if (buffer.dtype() != DType::kString) {
      put({elements<char>(buffer), byte_count(buffer)});
      continue;
    }
    for (const std::string& text : buffer.values<std::string>()) {
      put(bytes_of(text.size()));
      put(text);
    }
  }
  output.write(bytes_of(hasher.digest()));
  output.commit();
}

SnapshotReader::SnapshotReader(const std::filesystem::path& file)
    : name_(file.string()), stream_(file, std::ios::binary | std::ios::ate) {
  const std::streamoff size = stream_.tellg();
  if (size < 0) fail<InvalidInput>("{}: cannot read it: {}", name_, std::strerror(errno));
  if (std::cmp_less(size, sizeof(uint64_t))) fail("it is cut short");
  left_ = size - sizeof(uint64_t);
  stream_.seekg(0);
  verify_checksum();
  left_ = size - sizeof(uint64_t) - kSnapshotMagic.size();
  stream_.seekg(kSnapshotMagic.size());
  read_message();
}

void SnapshotReader::verify_checksum() {
  constexpr uint64_t kPieceBytes = 1 << 18;
  Hasher hasher;
  std::string piece(kSnapshotMagic.size(), '\0');
  read(piece.data(), piece.size());
  if (piece != kSnapshotMagic) fail("it is not a snapshot");
  for (hasher.add(piece); left_ > 0; hasher.add(piece)) {
    piece.resize(std::min(left_, kPieceBytes));
    read(piece.data(), piece.size());
  }
  left_ = sizeof(uint64_t);
  if (read_number() != hasher.digest()) fail("its checksum is wrong");
}

void SnapshotReader::read_message() {
  const uint64_t length = read_number();
  expect(length);
  const std::streamoff start = stream_.tellg();
  const QuietProtobuf quiet;
  google::protobuf::io::IstreamInputStream input(&stream_);
  const bool parsed = length <= limits::kSnapshotStateBytes &&
                      data.message.ParseFromBoundedZeroCopyStream(&input, static_cast<int>(length));
  if (stream_.bad()) fail<InvalidInput>("{}: cannot read it: {}", name_, std::strerror(errno));
  if (!parsed) fail("it does not parse");
  check_understood(data.message, name_);
  // The parser reads ahead, maybe to the end.
  stream_.clear();
  stream_.seekg(start + static_cast<std::streamoff>(length));
  left_ -= length;
}

void SnapshotReader::read_buffers() {
  data.buffers.reserve(data.message.buffers_size());
  for (const auto& buffer : data.message.buffers()) data.buffers.push_back(read_buffer(buffer));
  if (left_ > 0) fail("it goes on after its last buffer");
}

Tensor SnapshotReader::read_buffer(const proto::Snapshot::Buffer& buffer) {
  const auto dtype = static_cast<DType>(buffer.dtype());
  if (!is_dtype(dtype)) fail("a dtype is unknown");
  const size_t bytes = checked_bytes(dtype, {buffer.count()});
  if (dtype == DType::kString) {
    if (buffer.strings().empty()) return read_strings(buffer.count());
    return {{buffer.count()},
            std::vector<std::string>(buffer.strings().begin(), buffer.strings().end())};
  }
  expect(bytes);
  Tensor tensor = uninitialized(dtype, {buffer.count()});
  read(writable_elements(tensor), bytes);
  const std::span<const uint8_t> content(elements<uint8_t>(tensor), bytes);
  if (dtype == DType::kBool && std::ranges::any_of(content, [](uint8_t b) { return b > 1; })) {
    fail("a BOOL is neither 0 nor 1");
  }
  return tensor;
}

Tensor SnapshotReader::read_strings(int64_t count) {
  expect(count * sizeof(uint64_t));
  Tensor tensor = uninitialized(DType::kString, {count});
  for (std::string& text : tensor.mutable_values<std::string>()) {
    const uint64_t length = read_number();
    expect(length);
    text.resize(length);
    read(text.data(), length);
  }
  charge_text(tensor, text_bytes(tensor));
  return tensor;
}

uint64_t SnapshotReader::read_number() {
  uint64_t number = 0;
  read(&number, sizeof(number));
  return number;
}

void SnapshotReader::read(void* to, uint64_t bytes) {
  expect(bytes);
  if (!stream_.read(static_cast<char*>(to), static_cast<std::streamsize>(bytes))) {
    fail<InvalidInput>("{}: cannot read it: {}", name_,
                       stream_.bad() ? std::strerror(errno) : "it became shorter");
  }
  left_ -= bytes;
}

void SnapshotReader::expect(uint64_t bytes) const {
  if (bytes > left_) fail("it is cut short");
}

}  // namespace sluice
