#include "io/output.h"

#include <zlib.h>

#include <new>
#include <string>

namespace sluice {

OutputFile::OutputFile(const std::filesystem::path& file) : file_(file) {
  if (lower_extension(file) != ".gz") return;
  constexpr int kGzipWrapper = 16;
  constexpr int kMemoryLevel = 8;
  gzip_ = std::make_unique<z_stream>();
  if (deflateInit2(gzip_.get(), Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + kGzipWrapper, kMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
}

OutputFile::~OutputFile() {
  if (gzip_) deflateEnd(gzip_.get());
}

void OutputFile::deflate(std::string_view bytes, int flush) {
  gzip_->next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  gzip_->avail_in = bytes.size();
  std::string buffer(size_t{1} << 16, '\0');
  do {
    gzip_->next_out = reinterpret_cast<Bytef*>(buffer.data());
    gzip_->avail_out = buffer.size();
    ::deflate(gzip_.get(), flush);
    file_.write({buffer.data(), buffer.size() - gzip_->avail_out});
  } while (gzip_->avail_out == 0);
}

void OutputFile::write(std::string_view bytes) {
  if (!gzip_) return file_.write(bytes);
  constexpr size_t kPiece = size_t{1} << 30;  // zlib counts in 32 bits.
  for (size_t at = 0; at < bytes.size(); at += kPiece)
    deflate(bytes.substr(at, kPiece), Z_NO_FLUSH);
}

void OutputFile::commit() {
  if (gzip_) deflate({}, Z_FINISH);
  file_.commit();
}

}  // namespace sluice
