#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "sluice/float16.h"

#pragma GCC visibility push(default)
namespace sluice {

/// The type of a tensor's elements. The numbers are those of the program format.
enum class DType {
  kBool = 1,
  kUint8,
  kInt32,
  kInt64,
  kFloat32,
  kFloat64,
  kString,
  kInt8,
  kFloat16,
  kBFloat16,
};

/// The format's spelling, such as "FLOAT32".
std::string_view to_string(DType dtype);

namespace detail {

/// In the order of DType.
using Elements = std::tuple<bool, uint8_t, int32_t, int64_t, float, double, std::string, int8_t,
                            Float16, BFloat16>;

/// Counting from 1; 0 if T is not there.
template <class T, class... All>
constexpr int place_among(const std::tuple<All...>* /*types*/) {
  int place = 0;
  return ((++place, std::same_as<T, All>) || ...) ? place : 0;
}

template <class T>
inline constexpr int kElementPlace = place_among<T>(static_cast<const Elements*>(nullptr));

}  // namespace detail

/// The C++ types that a tensor can hold: bool, uint8_t, int8_t, int32_t, int64_t, Float16,
/// BFloat16, float, double and std::string.
template <class T>
concept Element = detail::kElementPlace<T> != 0;

template <Element T>
inline constexpr DType kDTypeOf = static_cast<DType>(detail::kElementPlace<T>);

/// The sizes of a tensor's dimensions; none for a scalar. In a Type, -1 is a size that is known
/// only at run time. Growing past kMaxRank throws Error.
class Shape {
 public:
  static constexpr int kMaxRank = 12;

  Shape() = default;
  Shape(std::initializer_list<int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}
  explicit Shape(std::span<const int64_t> sizes);

  int rank() const { return rank_; }
  int64_t operator[](int axis) const { return sizes_[axis]; }
  int64_t& operator[](int axis) { return sizes_[axis]; }
  const int64_t* begin() const { return sizes_.data(); }
  const int64_t* end() const { return sizes_.data() + rank_; }
  void push_back(int64_t size);

  /// The product of the sizes, or -1 if one is unknown. Throws Error if it overflows.
  int64_t count() const;

  friend bool operator==(const Shape& a, const Shape& b);

 private:
  std::array<int64_t, kMaxRank> sizes_{};
  int rank_ = 0;
};

// GCC exports a friend only if it is declared outside its class too.
bool operator==(const Shape& a, const Shape& b);

/// As "[2, 3]".
std::string to_string(const Shape& shape);

/// What a variable holds: a tensor, a channel, a list or a resource.
class Type {
 public:
  enum class Kind { kTensor, kChannel, kList, kResource };

  /// A tensor; a scalar when there is no shape.
  Type(DType dtype, const Shape& shape = {}) : dtype_(dtype), shape_(shape) {}
  /// A channel whose messages hold one value per element.
  static Type channel(std::vector<Type> elements);
  /// Any number of tensors, or of channels, of one type.
  static Type list(Type element);
  /// State with one owner, by its registered kind.
  static Type resource(std::string kind);

  Kind kind() const { return kind_; }
  bool is_tensor() const { return kind_ == Kind::kTensor; }
  bool is_scalar() const { return is_tensor() && shape_.rank() == 0; }

  /// Of a tensor.
  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  /// Of a channel; a list has exactly one.
  const std::vector<Type>& elements() const { return elements_; }
  /// Of a resource.
  const std::string& resource_kind() const { return resource_kind_; }

  friend bool operator==(const Type& a, const Type& b);

 private:
  explicit Type(Kind kind) : kind_(kind) {}

  Kind kind_ = Kind::kTensor;
  DType dtype_ = DType::kBool;
  Shape shape_;
  std::vector<Type> elements_;
  std::string resource_kind_;
};

bool operator==(const Type& a, const Type& b);

/// As "INT64", "FLOAT32[-1, 3]", "channel<INT64, BOOL>", "list<STRING>" or "resource<csv_reader>".
std::string to_string(const Type& type);

}  // namespace sluice
#pragma GCC visibility pop
