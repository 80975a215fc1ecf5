#include "io/stored.h"

#include <algorithm>
#include <cstring>
#include <limits>

#include "io/utf8.h"
#include "tensor/body.h"
#include "tensor/dtype.h"

namespace sluice {
namespace {

using StoredKind = StoredType::Kind;

StoredKind stored_kind(Encoding encoding) {
  switch (encoding) {
    case Encoding::kBool:
      return StoredKind::kBool;
    case Encoding::kUnsigned:
      return StoredKind::kUnsigned;
    case Encoding::kSigned:
      return StoredKind::kSigned;
    case Encoding::kFloat:
      return StoredKind::kFloat;
    case Encoding::kBrainFloat:
      return StoredKind::kBrainFloat;
    case Encoding::kText:
      break;
  }
  return StoredKind::kBytes;
}

template <class From, class To>
void widen_stored(const std::string& stored, Tensor& out) {
  To* next = writable_elements<To>(out);
  for (size_t at = 0; at < stored.size(); at += sizeof(From)) {
    From value;
    std::memcpy(&value, stored.data() + at, sizeof value);
    *next++ = value;
  }
}

void widen_numbers(const std::string& stored, StoredType type, Tensor& out) {
  if (type.bytes == 4) {
    widen_stored<uint32_t, int64_t>(stored, out);
  } else if (type.kind == StoredKind::kSigned) {
    widen_stored<int16_t, int32_t>(stored, out);
  } else {
    widen_stored<uint16_t, int32_t>(stored, out);
  }
}

// Strings are padded with zeros to one length.
void unpad_strings(const InputFile& input, std::string_view stored, StoredType type, Tensor& out) {
  for (int64_t i = 0; i < out.count(); ++i) {
    std::optional<std::string> text(stored.substr(i * type.bytes, type.bytes));
    if (type.kind == StoredKind::kUtf32) {
      std::u32string wide(text->size() / sizeof(char32_t), 0);
      std::memcpy(wide.data(), text->data(), text->size());
      text = to_utf8(wide);
    }
    if (!text) {
      input.refuse_at(input.offset() - (out.count() - i) * type.bytes, "a string is not Unicode");
    }
    writable_elements<std::string>(out)[i] = text->substr(0, text->find_last_not_of('\0') + 1);
  }
}

void to_little_endian(char* data, int64_t bytes, StoredType type) {
  const int64_t unit = type.kind == StoredKind::kUtf32 ? 4 : type.bytes;
  if (!type.big_endian || unit == 1 || type.kind == StoredKind::kBytes) return;
  for (int64_t at = 0; at < bytes; at += unit) std::reverse(data + at, data + at + unit);
}

}  // namespace

StoredType StoredType::of(DType plain_dtype) {
  return {stored_kind(row_of(plain_dtype).encoding),
          static_cast<int64_t>(element_bytes(plain_dtype))};
}

std::optional<DType> StoredType::dtype() const {
  if (bytes < 1) return {};
  if (kind == Kind::kBytes || kind == Kind::kUtf32) return DType::kString;
  for (const DType dtype : kDTypes) {
    if (of(dtype) == StoredType{kind, bytes}) return dtype;
  }
  if (bytes == 2 && (kind == Kind::kSigned || kind == Kind::kUnsigned)) return DType::kInt32;
  if ((bytes == 4 || bytes == 8) && kind == Kind::kUnsigned) return DType::kInt64;
  return {};
}

int64_t stored_bytes(const InputFile& input, StoredType type, const Shape& shape) {
  // Far above any file, and low enough that an offset can be added to it.
  constexpr int64_t kMost = std::numeric_limits<int64_t>::max() / 2;
  int64_t bytes = type.bytes;
  for (const int64_t size : shape) {
    if (size < 0 || __builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes) ||
        bytes > kMost) {
      input.refuse(fmt::format("the header declares the impossible shape {}", to_string(shape)));
    }
  }
  return shape.count() == 0 ? 0 : bytes;
}

Tensor allocate_for_file(const InputFile& input, DType dtype, const Shape& shape) {
  try {
    return uninitialized(dtype, shape);
  } catch (const Error& error) {
    input.refuse_for(error);
  }
}

Tensor read_stored(InputFile& input, StoredType type, const Shape& shape) {
  const int64_t start = input.offset();
  const int64_t bytes = stored_bytes(input, type, shape);
  input.expect(bytes, "the data");
  const DType dtype = type.dtype().value();
  Tensor tensor = allocate_for_file(input, dtype, shape);
  if (dtype == DType::kString || type.bytes != StoredType::of(dtype).bytes) {
    std::string stored = input.read_string(bytes, "the data");
    to_little_endian(stored.data(), bytes, type);
    dtype == DType::kString ? unpad_strings(input, stored, type, tensor)
                            : widen_numbers(stored, type, tensor);
    return tensor;
  }
  char* data = writable_elements<char>(tensor);
  input.read(data, bytes, "the data");
  to_little_endian(data, bytes, type);
  if (dtype == DType::kBool) {
    std::replace_if(data, data + bytes, [](char byte) { return byte != 0; }, 1);
  }
  if (type.kind == StoredKind::kUnsigned && type.bytes == 8) {
    const std::span<const int64_t> values = tensor.values<int64_t>();
    const auto wrapped = std::ranges::find_if(values, [](int64_t value) { return value < 0; });
    if (wrapped != values.end()) {
      input.refuse_at(start + (wrapped - values.begin()) * type.bytes,
                      fmt::format("{} is out of range for INT64", static_cast<uint64_t>(*wrapped)));
    }
  }
  return tensor;
}

std::string_view bytes_of(const Tensor& plain) {
  return {elements<char>(plain), byte_count(plain)};
}

}  // namespace sluice
