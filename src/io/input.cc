#include "io/input.h"

#include <isa-l/igzip_lib.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>
#include <vector>

#include "base/fail.h"
#include "base/limits.h"
#include "base/memory.h"
#include "base/text.h"

namespace sluice {
namespace {

constexpr std::string_view kGzipMagic = "\x1F\x8B";
constexpr int64_t kGreatestGzipRatio = 1032;

}  // namespace

// ISA-L inflates two to three times as fast as zlib and, unlike libdeflate, can do it piecewise.
struct InputFile::Gunzip {
  inflate_state state;
  std::vector<uint8_t> compressed = std::vector<uint8_t>(size_t{1} << 18);
  bool between_members = true;
  int64_t stored_read = 0;
};

InputFile::InputFile(const std::filesystem::path& file)
    : name_(file.string()), stream_(open_to_read(file)) {
  struct stat status{};
  if (::fstat(::fileno(stream_.get()), &status) == 0 && S_ISREG(status.st_mode)) {
    size_ = status.st_size;
  }
  if (peek(kGzipMagic.size()) != kGzipMagic) return;
  gunzip_ = std::make_unique<Gunzip>();
  isal_inflate_init(&gunzip_->state);
  std::ranges::copy(peeked_, gunzip_->compressed.begin());
  gunzip_->state.next_in = gunzip_->compressed.data();
  gunzip_->state.avail_in = peeked_.size();
  peeked_.clear();
}

InputFile::InputFile(InputFile&&) noexcept = default;
InputFile::~InputFile() = default;

size_t InputFile::read_stored(void* out, size_t bytes) {
  const size_t got = std::fread(out, 1, bytes, stream_.get());
  if (std::ferror(stream_.get()) != 0) {
    refuse("cannot read: " + std::generic_category().message(errno));
  }
  return got;
}

// Returns how many compressed bytes are then at hand.
size_t InputFile::refill_compressed() {
  inflate_state& state = gunzip_->state;
  std::vector<uint8_t>& buffer = gunzip_->compressed;
  // ISA-L needs a member's header in one piece, and half the buffer holds any real one.
  if (state.avail_in < (gunzip_->between_members ? buffer.size() / 2 : 1)) {
    std::memmove(buffer.data(), state.next_in, state.avail_in);
    state.next_in = buffer.data();
    const size_t got = read_stored(buffer.data() + state.avail_in, buffer.size() - state.avail_in);
    state.avail_in += got;
    gunzip_->stored_read += static_cast<int64_t>(got);
  }
  return state.avail_in;
}

size_t InputFile::inflate(char* out, size_t bytes) {
  inflate_state& state = gunzip_->state;
  size_t done = 0;
  while (done < bytes) {
    const size_t at_hand = refill_compressed();
    if (gunzip_->between_members) {
      if (at_hand == 0) break;
      if (*state.next_in == 0) {  // Padding, as tape and block devices add.
        ++state.next_in;
        --state.avail_in;
        continue;
      }
      isal_inflate_reset(&state);
      state.crc_flag = ISAL_GZIP;
    }
    state.next_out = reinterpret_cast<uint8_t*>(out + done);
    state.avail_out = bytes - done;
    const int status = isal_inflate(&state);
    const size_t produced = bytes - done - state.avail_out;
    done += produced;
    const int64_t reached = offset_ + static_cast<int64_t>(done);
    if (status == ISAL_INCORRECT_CHECKSUM) refuse_at(reached, "the gzip checksum is wrong");
    if (status != ISAL_DECOMP_OK) refuse_at(reached, "the gzip data is damaged");
    check_expansion(reached, std::max(size_, gunzip_->stored_read));
    gunzip_->between_members = state.block_state == ISAL_BLOCK_FINISH;
    if (at_hand == 0 && produced == 0 && !gunzip_->between_members) {
      refuse_at(reached, "the gzip data is cut short");
    }
  }
  return done;
}

void InputFile::check_expansion(int64_t content, int64_t stored) const {
  if (content <= limits::kGzipFreeBytes || content / limits::kGzipExpansion <= stored) return;
  refuse(
      fmt::format("it unzips to over {} and over {} times its size, which is the limit; "
                  "if it is sound, unzip it first",
                  byte_size(limits::kGzipFreeBytes), limits::kGzipExpansion));
}

size_t InputFile::read_content(char* out, size_t bytes) {
  if (poll_) poll_();
  return gunzip_ ? inflate(out, bytes) : read_stored(out, bytes);
}

std::string_view InputFile::peek(size_t bytes) {
  if (const size_t held = peeked_.size(); held < bytes) {
    peeked_.resize(bytes);
    peeked_.resize(held + read_content(peeked_.data() + held, bytes - held));
  }
  return std::string_view(peeked_).substr(0, bytes);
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
    // Twice, since it is copied as it grows, and then into whatever it is read for.
    charge.set(static_cast<int64_t>(2 * (held + piece)));
    bytes.resize(held + piece);
    bytes.resize(held + read_some(bytes.data() + held, piece));
    if (std::ssize(bytes) > limit) refuse(too_large);
  }
  return bytes;
}

void InputFile::expect(int64_t bytes, std::string_view what) const {
  if (seekable() && bytes > size_ - offset_) refuse_cut(size_, offset_ + bytes, what);
  if (gunzip_ && size_ >= 0 && bytes / kGreatestGzipRatio > size_) {
    refuse_at(offset_, fmt::format("the file is cut short: {} needs {}, more than it can hold",
                                   what, counted(bytes, "byte")));
  }
  if (gunzip_ && size_ >= 0) check_expansion(offset_ + bytes, size_);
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
