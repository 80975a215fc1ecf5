#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "io/file.h"

struct z_stream_s;

namespace sluice {

// An AtomicFile that is gzipped if its name ends in .gz.
class OutputFile {
 public:
  explicit OutputFile(const std::filesystem::path& file);
  ~OutputFile();

  void write(std::string_view bytes);
  void commit();

 private:
  void deflate(std::string_view bytes, int flush);

  AtomicFile file_;
  std::unique_ptr<z_stream_s> gzip_;
};

}  // namespace sluice
