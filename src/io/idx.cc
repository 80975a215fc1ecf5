// IDX, the format of MNIST: two zeros, a code for the type, the rank, the sizes in 32 bits, and the
// elements, all big-endian.
#include <endian.h>

#include "base/fail.h"
#include "io/array.h"

namespace sluice {
namespace {

std::optional<StoredType> idx_type(char code) {
  using Kind = StoredType::Kind;
  switch (code) {
    case 0x08:
      return StoredType{Kind::kUnsigned, 1, true};
    case 0x09:
      return StoredType{Kind::kSigned, 1, true};
    case 0x0B:
      return StoredType{Kind::kSigned, 2, true};
    case 0x0C:
      return StoredType{Kind::kSigned, 4, true};
    case 0x0D:
      return StoredType{Kind::kFloat, 4, true};
    case 0x0E:
      return StoredType{Kind::kFloat, 8, true};
    default:
      return {};
  }
}

}  // namespace

bool starts_like_idx(std::string_view bytes) {
  return bytes.size() >= 3 && bytes[0] == 0 && bytes[1] == 0 && idx_type(bytes[2]);
}

ArrayHeader read_idx_header(InputFile& input) {
  const std::string magic = input.read_string(4, "the header");
  if (!starts_like_idx(magic)) input.refuse_at(0, "not an IDX file");
  const int rank = static_cast<unsigned char>(magic[3]);
  if (rank > Shape::kMaxRank) {
    input.refuse_at(3, fmt::format("{} dimensions, past the limit of {}", rank, Shape::kMaxRank));
  }
  ArrayHeader header{.type = *idx_type(magic[2])};
  for (int axis = 0; axis < rank; ++axis) {
    uint32_t size = 0;
    input.read(&size, sizeof size, "the header");
    header.shape.push_back(be32toh(size));
  }
  return header;
}

}  // namespace sluice
