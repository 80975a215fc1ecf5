// Facts about dtypes, and dispatch from a dtype to its C++ type.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>

#include "base/fail.h"
#include "sluice/type.h"

namespace sluice {

// With its size, this is how files and other libraries name a dtype.
enum class Encoding { kBool, kUnsigned, kSigned, kFloat, kBrainFloat, kText };

struct DTypeRow {
  std::string_view name;
  Encoding encoding;
  size_t bytes;
  // The dtype used for arithmetic. A dtype is "narrow" if this is a different one, which holds all
  // of its values.
  DType computed_as;
};

// In the order of DType and of detail::Elements.
inline constexpr auto kDTypeRows = std::to_array<DTypeRow>({
    {"BOOL", Encoding::kBool, 1, DType::kBool},
    {"UINT8", Encoding::kUnsigned, 1, DType::kUint8},
    {"INT32", Encoding::kSigned, 4, DType::kInt32},
    {"INT64", Encoding::kSigned, 8, DType::kInt64},
    {"FLOAT32", Encoding::kFloat, 4, DType::kFloat32},
    {"FLOAT64", Encoding::kFloat, 8, DType::kFloat64},
    {"STRING", Encoding::kText, sizeof(std::string), DType::kString},
    {"INT8", Encoding::kSigned, 1, DType::kInt32},
    {"FLOAT16", Encoding::kFloat, 2, DType::kFloat32},
    {"BFLOAT16", Encoding::kBrainFloat, 2, DType::kFloat32},
});
static_assert(kDTypeRows.size() == std::tuple_size_v<detail::Elements>);

inline constexpr auto kDTypes = []<size_t... kIndex>(std::index_sequence<kIndex...>) {
  return std::array{static_cast<DType>(kIndex + 1)...};
}(std::make_index_sequence<kDTypeRows.size()>());

constexpr size_t index_of(DType dtype) { return static_cast<size_t>(dtype) - 1; }
constexpr bool is_dtype(DType dtype) { return index_of(dtype) < kDTypes.size(); }

// Checks the value, since a host can cast any number to a DType.
constexpr const DTypeRow& row_of(DType dtype) {
  if (!is_dtype(dtype)) fail("{} is not a dtype", static_cast<int>(dtype));
  return kDTypeRows[index_of(dtype)];
}

constexpr size_t element_bytes(DType dtype) { return row_of(dtype).bytes; }
constexpr DType computed_as(DType dtype) { return row_of(dtype).computed_as; }
constexpr bool is_narrow(DType dtype) { return computed_as(dtype) != dtype; }
constexpr bool is_plain(DType dtype) { return row_of(dtype).encoding != Encoding::kText; }
constexpr bool is_float(DType dtype) {
  const Encoding encoding = row_of(dtype).encoding;
  return encoding == Encoding::kFloat || encoding == Encoding::kBrainFloat;
}
constexpr bool is_integer(DType dtype) {
  const Encoding encoding = row_of(dtype).encoding;
  return encoding == Encoding::kSigned || encoding == Encoding::kUnsigned;
}
constexpr bool is_number(DType dtype) { return is_float(dtype) || is_integer(dtype); }

template <class T>
concept FloatElement = Element<T> && is_float(kDTypeOf<T>);
template <class T>
concept NarrowFloat = FloatElement<T> && is_narrow(kDTypeOf<T>);

template <DType kDType>
using ElementOf = std::tuple_element_t<index_of(kDType), detail::Elements>;

using DTypeFilter = bool (*)(DType);

constexpr size_t next_admitted(DTypeFilter admits, size_t index) {
  while (index < kDTypes.size() && !admits(kDTypes[index])) ++index;
  return index;
}

// Calls `body.operator()<T>()` with the C++ type of `dtype`, as in
// visit_if<is_float>(dtype, [&]<class T>() { ... }). Throws for a dtype that is not admitted.
template <DTypeFilter kAdmits, size_t kIndex = next_admitted(kAdmits, 0), class Body>
[[gnu::always_inline]] inline decltype(auto) visit_if(DType dtype, Body&& body) {
  constexpr size_t kNext = next_admitted(kAdmits, kIndex + 1);
  if (dtype != kDTypes[kIndex]) {
    if constexpr (kNext < kDTypes.size()) {
      return visit_if<kAdmits, kNext>(dtype, body);
    } else {
      fail("{} is not supported here", to_string(dtype));
    }
  }
  return body.template operator()<ElementOf<kDTypes[kIndex]>>();
}

template <class Body>
decltype(auto) visit_any(DType dtype, Body&& body) {
  return visit_if<is_dtype>(dtype, body);
}

template <class Body>
decltype(auto) visit_plain(DType dtype, Body&& body) {
  return visit_if<is_plain>(dtype, body);
}

// The three visitors below are for a kernel's arithmetic, which sees no narrow dtype: see
// kernels/widened.h.
constexpr bool is_wide_float(DType dtype) { return is_float(dtype) && !is_narrow(dtype); }
constexpr bool is_wide_integer(DType dtype) { return is_integer(dtype) && !is_narrow(dtype); }
constexpr bool is_wide_number(DType dtype) { return is_number(dtype) && !is_narrow(dtype); }

template <class Body>
decltype(auto) visit_float(DType dtype, Body&& body) {
  return visit_if<is_wide_float>(dtype, body);
}

template <class Body>
decltype(auto) visit_integer(DType dtype, Body&& body) {
  return visit_if<is_wide_integer>(dtype, body);
}

template <class Body>
decltype(auto) visit_number(DType dtype, Body&& body) {
  return visit_if<is_wide_number>(dtype, body);
}

}  // namespace sluice
