// Elements as binary files store them.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "io/input.h"
#include "sluice/tensor.h"

namespace sluice {

struct StoredType {
  // NumPy's letters, where it has one.
  enum class Kind : char {
    kBool = 'b',
    kSigned = 'i',
    kUnsigned = 'u',
    kFloat = 'f',
    kBrainFloat = 'E',
    kBytes = 'S',
    kUtf32 = 'U',
  };

  static StoredType of(DType plain_dtype);
  // The narrowest dtype of the same family that holds its values, if there is one.
  std::optional<DType> dtype() const;
  friend bool operator==(const StoredType&, const StoredType&) = default;

  Kind kind = Kind::kUnsigned;
  int64_t bytes = 1;
  bool big_endian = false;
};

// The bytes of an array that a header declares. Refuses negative sizes and overflow.
int64_t stored_bytes(const InputFile& input, StoredType type, const Shape& shape);

// An uninitialized tensor. If it is too large, the error names the file.
Tensor allocate_for_file(const InputFile& input, DType dtype, const Shape& shape);

// Reads contiguous elements. Any byte but 0 is a true BOOL.
Tensor read_stored(InputFile& input, StoredType type, const Shape& shape);

std::string_view bytes_of(const Tensor& plain);

}  // namespace sluice
