// Safetensors: the header's length in 64 bits, a JSON header, and the tensors' bytes end to end.
// The format has no strings, so a STRING tensor is kept in the header's metadata.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "io/output.h"
#include "io/stored.h"
#include "sluice/tensor_files.h"

namespace sluice {

class SafetensorsReader {
 public:
  explicit SafetensorsReader(InputFile& input);

  // Sorted.
  std::vector<std::string> names() const;
  // In the order of `names`. Reads nothing else where the file allows. Call it once.
  std::vector<Tensor> read(std::span<const std::string> names);

  struct Entry {
    std::string dtype;
    Shape shape;
    int64_t begin = 0;
    int64_t end = 0;
    Tensor strings;  // The value of a STRING tensor.
  };

 private:
  Tensor read_entry(const std::string& name, const Entry& entry);

  InputFile& input_;
  std::map<std::string, Entry> entries_;
  int64_t data_offset_ = 0;
  int64_t data_bytes_ = 0;
};

void write_safetensors(OutputFile& output, const NamedTensors& tensors);

}  // namespace sluice
