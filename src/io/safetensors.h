// Safetensors: the header's length in 64 bits, a JSON header, and the tensors' bytes end to end.
// The format has no strings, so a STRING tensor is kept in the header's metadata.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "io/group.h"
#include "io/mapped_file.h"
#include "io/output.h"
#include "io/stored.h"
#include "sluice/tensor_files.h"

namespace sluice {

class SafetensorsReader final : public GroupReader {
 public:
  explicit SafetensorsReader(InputFile& input);

  std::vector<std::string> names() const override;
  std::string stored_name(const std::string& name) const override;
  std::vector<Tensor> read_distinct(std::span<const std::string> names) override;

  // Returns every numeric tensor whose dtype sluice has, backed by a mapping of the same file.
  std::map<std::string, Tensor> map_numbers(const MappedFile& file) const;

  struct Entry {
    std::string dtype;
    Shape shape;
    int64_t begin = 0;
    int64_t end = 0;
    Tensor strings;  // The value of a STRING tensor.
  };

 private:
  void parse_header(const std::string& text);
  Tensor read_entry(const std::string& name, const Entry& entry);

  InputFile& input_;
  std::map<std::string, Entry> entries_;
  std::map<std::string, std::string> metadata_;
  int64_t data_offset_ = 0;
  int64_t data_bytes_ = 0;
};

// The data begins at a multiple of `alignment`.
void write_safetensors(OutputFile& output, const NamedTensors& tensors, size_t alignment = 8);

}  // namespace sluice
