#pragma once

#include <cstdint>

#include "sluice/kernel.h"

namespace sluice {

// What a processor has instructions for. A kernel that is one of these says so, and then needs no
// call. Each means exactly what the built-in kernel that claims it computes.
enum class detail::Primitive : uint8_t {
  kNone,
  kCopy,
  kAdd,
  kSub,
  kMul,
  kDiv,
  kMod,
  kNeg,
  kMin,
  kMax,
  kClip,
  kRelu,
  kAbs,
  kSqrt,
  kReciprocal,
  kFloor,
  kCeil,
  kRound,
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
  kIsNan,
  kAnd,
  kOr,
  kNot,
  kSelect,
  kCast,
  kNow,
  // These take a tensor and a scalar index for each of its axes; the last two then take a scalar.
  kReadElement,
  kWriteElement,
  kAddToElement,
  kSize,
};

using detail::Primitive;

inline Kernel as_primitive(Primitive primitive, Kernel kernel) {
  kernel.primitive = primitive;
  return kernel;
}

}  // namespace sluice
