#include "io/input.h"

#include <isa-l/igzip_lib.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <system_error>
#include <tuple>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"

namespace sluice {

// ISA-L inflates two to three times as fast as zlib and, unlike libdeflate, can do it piecewise.
struct InputFile::Gunzip {
  inflate_state state;
  std::vector<uint8_t> compressed = std::vector<uint8_t>(size_t{1} << 18);
  bool between_members = true;
  int64_t stored_read = 0;
};

InputFile::InputFile(const std::filesystem::path& file)
    : InputFile(file.string(), open_to_read(file)) {
  if (is_pipe() && next_is(kLfsPointerStart)) refuse_lfs_pointer(file);
  detect_gzip();
}

InputFile::InputFile(std::string name, FileHandle stream)
    : name_(std::move(name)), stream_(std::move(stream)) {
  struct stat status{};
  if (::fstat(::fileno(stream_.get()), &status) == 0 && S_ISREG(status.st_mode)) {
    size_ = status.st_size;
  }
}

void InputFile::detect_gzip() {
  if (gunzip_ || !starts_like_gzip()) return;
  gunzip_ = std::make_unique<Gunzip>();
  isal_inflate_init(&gunzip_->state);
  std::ranges::copy(peeked_, gunzip_->compressed.begin());
  gunzip_->state.next_in = gunzip_->compressed.data();
  gunzip_->state.avail_in = peeked_.size();
  peeked_.clear();
}

InputFile::InputFile(const InputFile& archive, std::string_view member, int64_t size, Source source)
    : name_(fmt::format("{}: {}", archive.name_, quote(member))),
      source_(std::move(source)),
      size_(size),
      poll_(archive.poll_) {}

InputFile::InputFile(InputFile&&) noexcept = default;
InputFile::~InputFile() = default;

bool InputFile::starts_like_gzip() {
  return next_is("\x1F\x8B") && !starts_like_safetensors(peek(9));
}

size_t InputFile::read_stored(void* out, size_t bytes, bool wait) {
  if (poll_) poll_();
  if (source_) return source_(static_cast<char*>(out), bytes);
  if (is_pipe()) return read_pipe(out, bytes, wait);
  const size_t got = std::fread(out, 1, bytes, stream_.get());
  if (std::ferror(stream_.get()) != 0) refuse_read();
  return got;
}

// Bypasses stdio, which would block until it had all the bytes.
size_t InputFile::read_pipe(void* out, size_t bytes, bool wait) {
  constexpr int kMillisecondsBetweenPolls = 100;
  pollfd pipe{.fd = ::fileno(stream_.get()), .events = POLLIN};
  while (!pipe_closed_) {
    const int ready = ::poll(&pipe, 1, wait ? kMillisecondsBetweenPolls : 0);
    if (ready == 0 && !wait) break;
    const ssize_t got = ready > 0 ? ::read(pipe.fd, out, bytes) : -1;
    if (got > 0) return got;
    if (got < 0 && ready != 0 && errno != EINTR && errno != EAGAIN) refuse_read();
    pipe_closed_ = got == 0;
    if (poll_) poll_();
  }
  return 0;
}

// Returns whether any new compressed bytes were read.
bool InputFile::read_compressed(bool wait) {
  inflate_state& state = gunzip_->state;
  std::vector<uint8_t>& buffer = gunzip_->compressed;
  std::memmove(buffer.data(), state.next_in, state.avail_in);
  state.next_in = buffer.data();
  if (state.avail_in == buffer.size()) refuse_at(offset_, "the gzip data is damaged");
  const size_t got =
      read_stored(buffer.data() + state.avail_in, buffer.size() - state.avail_in, wait);
  state.avail_in += got;
  gunzip_->stored_read += static_cast<int64_t>(got);
  return got > 0;
}

// ISA-L needs a member's header in one piece, so parsing is retried until the header is complete.
// Returns false if no member follows, or none yet.
bool InputFile::begin_gzip_member(bool wait) {
  inflate_state& state = gunzip_->state;
  bool whole = false;
  do {
    // Padding, as tape and block devices add.
    for (; state.avail_in > 0 && *state.next_in == 0; --state.avail_in) ++state.next_in;
    const std::pair start(state.next_in, state.avail_in);
    isal_gzip_header header{};
    isal_inflate_reset(&state);
    whole = state.avail_in > 0 && isal_read_gzip_header(&state, &header) != ISAL_END_INPUT;
    std::tie(state.next_in, state.avail_in) = start;
  } while (!whole && read_compressed(wait));
  if (!whole && (state.avail_in == 0 || (is_pipe() && !pipe_closed_))) return false;
  isal_inflate_reset(&state);
  state.crc_flag = ISAL_GZIP;
  gunzip_->between_members = false;
  return true;
}

size_t InputFile::inflate(char* out, size_t bytes, bool wait) {
  inflate_state& state = gunzip_->state;
  if (poll_) poll_();
  while (!gunzip_->between_members || begin_gzip_member(wait)) {
    state.next_out = reinterpret_cast<uint8_t*>(out);
    state.avail_out = bytes;
    const int status = isal_inflate(&state);
    const size_t produced = bytes - state.avail_out;
    const int64_t reached = offset_ + static_cast<int64_t>(produced);
    if (status == ISAL_INCORRECT_CHECKSUM) refuse_at(reached, "the gzip checksum is wrong");
    if (status != ISAL_DECOMP_OK) refuse_at(reached, "the gzip data is damaged");
    check_expansion(reached);
    gunzip_->between_members = state.block_state == ISAL_BLOCK_FINISH;
    if (produced > 0) return produced;
    if (gunzip_->between_members || state.avail_in > 0 || read_compressed(wait)) continue;
    if (is_pipe() && !pipe_closed_) break;
    refuse_at(reached, "the gzip data is cut short");
  }
  return 0;
}

void InputFile::check_expansion(int64_t content) const {
  const int64_t stored = std::max(size_, gunzip_ ? gunzip_->stored_read : offset_);
  if (content <= limits::kGzipFreeBytes || content / limits::kGzipExpansion <= stored) return;
  refuse(
      fmt::format("it unzips to over {} and over {} times its size, which is the limit; "
                  "if it is sound, unzip it first",
                  byte_size(limits::kGzipFreeBytes), limits::kGzipExpansion));
}

size_t InputFile::read_content(char* out, size_t bytes, bool wait) {
  return gunzip_ ? inflate(out, bytes, wait) : read_stored(out, bytes, wait);
}

std::string_view InputFile::peek(size_t bytes) {
  while (peeked_.size() < bytes) {
    std::string piece(bytes - peeked_.size(), '\0');
    const size_t got = read_content(piece.data(), piece.size());
    if (got == 0) break;
    peeked_.append(piece, 0, got);
  }
  return std::string_view(peeked_).substr(0, bytes);
}

bool InputFile::next_is(std::string_view bytes) {
  for (size_t length = 1; length <= bytes.size(); ++length) {
    if (peek(length) != bytes.substr(0, length)) return false;
  }
  return true;
}

bool InputFile::append_arrived(std::string& text, size_t most) {
  constexpr size_t kPiece = size_t{1} << 16;
  const size_t held = text.size();
  if (!is_pipe()) {
    text.resize(held + most);
    text.resize(held + read_some(text.data() + held, most));
    return text.size() == held + most;
  }
  text += std::exchange(peeked_, {});
  offset_ += static_cast<int64_t>(text.size() - held);
  std::array<char, kPiece> piece;
  while (text.size() < held + most) {
    const size_t room = std::min(piece.size(), held + most - text.size());
    const size_t got = read_content(piece.data(), room, text.size() == held);
    if (got == 0) return !pipe_closed_;
    text.append(piece.data(), got);
    offset_ += static_cast<int64_t>(got);
  }
  return true;
}

size_t InputFile::read_some(void* out, size_t bytes) {
  constexpr size_t kBetweenPolls = size_t{1} << 24;
  if (bytes == 0) return 0;
  char* const start = static_cast<char*>(out);
  size_t done = peeked_.copy(start, bytes);
  peeked_.erase(0, done);
  offset_ += static_cast<int64_t>(done);
  while (done < bytes) {
    const size_t got = read_content(start + done, std::min(bytes - done, kBetweenPolls));
    if (got == 0) break;
    done += got;
    offset_ += static_cast<int64_t>(got);
  }
  return done;
}

void InputFile::read(void* out, int64_t bytes, std::string_view what) {
  const int64_t end = offset_ + bytes;
  read_some(out, bytes);
  if (offset_ < end) refuse_cut(offset_, end, what);
}

std::string InputFile::read_string(int64_t bytes, std::string_view what) {
  expect(bytes, what);
  MemoryCharge charge;
  charge.set(bytes);
  std::string text(bytes, '\0');
  read(text.data(), bytes, what);
  return text;
}

std::string InputFile::read_rest(int64_t limit) {
  const std::string too_large = "larger than the limit of " + byte_size(limit);
  if (size_ > limit) refuse(too_large);
  std::string bytes;
  MemoryCharge charge;
  for (size_t piece = std::max<int64_t>(size_, 1 << 12); !peek(1).empty(); piece = 1 << 20) {
    const size_t held = bytes.size();
    // Charged twice, since the string is copied as it grows, and again into its destination.
    charge.set(static_cast<int64_t>(2 * (held + piece)));
    bytes.resize(held + piece);
    bytes.resize(held + read_some(bytes.data() + held, piece));
    if (std::ssize(bytes) > limit) refuse(too_large);
  }
  return bytes;
}

void InputFile::expect(int64_t bytes, std::string_view what) const {
  if (!gunzip_ && !is_pipe() && bytes > size_ - offset_) refuse_cut(size_, offset_ + bytes, what);
  if (gunzip_ && size_ >= 0 && bytes / kGreatestDeflateRatio > size_) {
    refuse_at(offset_, fmt::format("the file is cut short: {} needs {}, more than it can hold",
                                   what, counted(bytes, "byte")));
  }
  if (gunzip_ && size_ >= 0) check_expansion(offset_ + bytes);
}

void InputFile::expect_end() {
  if (!peek(1).empty())
    refuse_at(offset_, "the file goes on after the data that its header declares");
}

void InputFile::seek(int64_t offset) {
  if (offset == offset_) return;
  if (seekable()) {
    if (offset > size_) refuse_cut(size_, offset, "the data");
    if (::fseeko(stream_.get(), offset, SEEK_SET) != 0) refuse_at(offset, "cannot seek");
    peeked_.clear();
    offset_ = offset;
    return;
  }
  if (offset < offset_) refuse_at(offset, "cannot go back in a pipe or a gzipped file");
  std::vector<char> passed(size_t{1} << 16);
  while (offset_ < offset) {
    read(passed.data(), std::min(offset - offset_, std::ssize(passed)), "the data");
  }
}

void InputFile::refuse(std::string_view cause) const { fail<InvalidInput>("{}: {}", name_, cause); }

void InputFile::refuse_read() const {
  refuse("cannot read: " + std::generic_category().message(errno));
}

void InputFile::refuse_for(const std::exception& error, std::string_view context) const {
  if (is_out_of_memory(error)) fail<OutOfMemory>("{}: {}", name_, error.what());
  refuse(std::string(context) + error.what());
}

void InputFile::refuse_at(int64_t offset, std::string_view cause) const {
  refuse(fmt::format("offset {}: {}", offset, cause));
}

void InputFile::refuse_cut(int64_t end, int64_t needed, std::string_view what) const {
  if (end == 0) refuse("the file is empty");
  refuse_at(end, fmt::format("the file is cut short: {} needs {}", what,
                             counted(needed - end, "more byte")));
}

}  // namespace sluice
