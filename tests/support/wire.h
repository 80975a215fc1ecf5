// Protobuf fields, written by hand.
#pragma once

#include <cstdint>
#include <string>

namespace sluice::wire_bytes {

inline std::string varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

template <class T>
std::string raw(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

inline std::string number_field(int id, int64_t value) { return varint(id << 3) + varint(value); }
inline std::string float_field(int id, double value) {
  return varint(id << 3 | 5) + raw(static_cast<float>(value));
}
inline std::string bytes_field(int id, const std::string& bytes) {
  return varint(id << 3 | 2) + varint(bytes.size()) + bytes;
}

}  // namespace sluice::wire_bytes
