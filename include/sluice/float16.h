// The elements of FLOAT16 and BFLOAT16 tensors.
#pragma once

#include <bit>
#include <cstdint>
#include <limits>
#include <type_traits>

#pragma GCC visibility push(default)
namespace sluice {
namespace detail {

/// A float of 16 bits. It has no arithmetic of its own: it converts to a float, which is exact, and
/// is made from any number by rounding to the nearest, ties to even. Past its range that gives an
/// infinity.
template <int kExponentBits>
class ShortFloat {
 public:
  /// Indeterminate, as a float would be; `Float16{}` is zero.
  ShortFloat() = default;
  template <class Number>
    requires std::is_arithmetic_v<Number>
  constexpr explicit ShortFloat(Number number) : bits_(rounded(to_float(number))) {}

  static constexpr ShortFloat from_bits(uint16_t bits) { return std::bit_cast<ShortFloat>(bits); }
  constexpr uint16_t bits() const { return bits_; }

  // This and rounded() work out every case and then choose, so that loops over them vectorize.
  constexpr operator float() const {
    if constexpr (kRebias == 0) return std::bit_cast<float>(uint32_t{bits_} << kDropped);
    const uint32_t size = bits_ & 0x7FFFU;
    const auto subnormal =
        std::bit_cast<uint32_t>(static_cast<float>(static_cast<int32_t>(size)) * 0x1p-24F);
    const uint32_t normal = (size << kDropped) + (size < kInfinity ? kRebias : 2 * kRebias);
    const uint32_t magnitude = size >> kFractionBits == 0 ? subnormal : normal;
    return std::bit_cast<float>((bits_ & 0x8000U) << 16 | magnitude);
  }

  // Without this, comparing them as tensors would be as good a match.
  template <int kOther>
  constexpr bool operator==(ShortFloat<kOther> other) const {
    return static_cast<float>(*this) == static_cast<float>(other);
  }

 private:
  friend class std::numeric_limits<ShortFloat>;

  static constexpr int kFractionBits = 15 - kExponentBits;
  static constexpr int kDropped = 23 - kFractionBits;
  static constexpr uint32_t kBias = (1U << (kExponentBits - 1)) - 1;
  static constexpr uint32_t kRebias = (127 - kBias) << 23;
  static constexpr uint32_t kInfinity = (2 * kBias + 1) << kFractionBits;
  static constexpr uint32_t kNan = kInfinity | 1U << (kFractionBits - 1);

  // Truncates, and sets the last bit if that was inexact (round to odd). Rounding it instead could
  // land on a tie, which rounded() would then break the wrong way.
  template <class Number>
  static constexpr float to_float(Number number) {
    constexpr int kDigits = std::numeric_limits<Number>::digits;
    if constexpr (kDigits <= std::numeric_limits<float>::digits) {
      return static_cast<float>(number);
    } else {
      using Wide =
          std::conditional_t<kDigits <= std::numeric_limits<double>::digits, double, long double>;
      const auto wide = static_cast<Wide>(number);
      const auto near = static_cast<float>(wide);
      const uint32_t went_outwards = wide < 0 ? near < wide : near > wide;
      const uint32_t inexact = near < wide || near > wide;
      return std::bit_cast<float>((std::bit_cast<uint32_t>(near) - went_outwards) | inexact);
    }
  }

  static constexpr uint16_t rounded(float number) {
    const auto all = std::bit_cast<uint32_t>(number);
    const uint32_t size = all & 0x7FFFFFFFU;
    const uint32_t below_half = (1U << (kDropped - 1)) - 1;
    uint32_t result = (size - kRebias + below_half + (size >> kDropped & 1)) >> kDropped;
    if constexpr (kRebias != 0) {
      // The floats just above 0.5 are as far apart as FLOAT16's subnormals.
      const uint32_t subnormal = std::bit_cast<uint32_t>(std::bit_cast<float>(size) + 0.5F) -
                                 std::bit_cast<uint32_t>(0.5F);
      result = size < kRebias + (1U << 23) ? subnormal : result < kInfinity ? result : kInfinity;
    }
    return static_cast<uint16_t>((all >> 16 & 0x8000U) | (size > 0x7F800000U ? kNan : result));
  }

  uint16_t bits_;
};

}  // namespace detail

/// IEEE 754's binary16: three decimal digits, up to 65,504.
using Float16 = detail::ShortFloat<5>;
/// The upper half of a float: two decimal digits, and a float's range.
using BFloat16 = detail::ShortFloat<8>;

}  // namespace sluice

template <int kExponentBits>
// NOLINTNEXTLINE(bugprone-std-namespace-modification): the standard invites this specialization.
class std::numeric_limits<sluice::detail::ShortFloat<kExponentBits>> {
  using T = sluice::detail::ShortFloat<kExponentBits>;

 public:
  // NOLINTBEGIN(readability-identifier-naming): the standard's names.
  static constexpr bool is_specialized = true;
  static constexpr bool is_signed = true;
  static constexpr bool is_integer = false;
  static constexpr bool has_infinity = true;
  static constexpr bool has_quiet_NaN = true;
  static constexpr int digits = T::kFractionBits + 1;

  static constexpr T min() { return T::from_bits(1U << T::kFractionBits); }
  static constexpr T denorm_min() { return T::from_bits(1); }
  static constexpr T max() { return T::from_bits(T::kInfinity - 1); }
  static constexpr T lowest() { return T(-max()); }
  static constexpr T epsilon() { return T(1.0F / (1U << T::kFractionBits)); }
  static constexpr T infinity() { return T::from_bits(T::kInfinity); }
  static constexpr T quiet_NaN() { return T::from_bits(T::kNan); }
  // NOLINTEND(readability-identifier-naming)
};
#pragma GCC visibility pop
