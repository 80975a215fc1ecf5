// Facts about dtypes, and dispatch from a dtype to its C++ type.
#pragma once

#include <cstddef>
#include <string>

#include "base/fail.h"
#include "sluice/type.h"

namespace sluice {

constexpr bool is_float(DType dtype) {
  return dtype == DType::kFloat32 || dtype == DType::kFloat64;
}
constexpr bool is_integer(DType dtype) {
  return dtype == DType::kUint8 || dtype == DType::kInt32 || dtype == DType::kInt64;
}
constexpr bool is_number(DType dtype) { return is_float(dtype) || is_integer(dtype); }

// Each visitor calls `body.operator()<T>()`, as in visit_float(dtype, [&]<class T>() { ... }),
// and throws for a dtype outside its family.
template <class Body>
decltype(auto) visit_float(DType dtype, Body&& body) {
  if (dtype == DType::kFloat32) return body.template operator()<float>();
  if (dtype != DType::kFloat64) fail("{} is not supported here", to_string(dtype));
  return body.template operator()<double>();
}

template <class Body>
decltype(auto) visit_integer(DType dtype, Body&& body) {
  if (dtype == DType::kInt64) return body.template operator()<int64_t>();
  if (dtype == DType::kInt32) return body.template operator()<int32_t>();
  if (dtype != DType::kUint8) fail("{} is not supported here", to_string(dtype));
  return body.template operator()<uint8_t>();
}

template <class Body>
decltype(auto) visit_number(DType dtype, Body&& body) {
  return is_float(dtype) ? visit_float(dtype, body) : visit_integer(dtype, body);
}

// Every dtype but STRING.
template <class Body>
decltype(auto) visit_plain(DType dtype, Body&& body) {
  return dtype == DType::kBool ? body.template operator()<bool>() : visit_number(dtype, body);
}

template <class Body>
decltype(auto) visit_any(DType dtype, Body&& body) {
  return dtype == DType::kString ? body.template operator()<std::string>()
                                 : visit_plain(dtype, body);
}

inline size_t element_bytes(DType dtype) {
  return visit_any(dtype, []<class T>() { return sizeof(T); });
}

}  // namespace sluice
