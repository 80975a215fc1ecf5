#pragma once

#include <cstdint>

#include "sluice/kernels/descriptor.h"

namespace sluice {

// Operations that a processor has instructions for. A kernel that declares one needs no call. Each
// has exactly the semantics of the built-in kernel that declares it.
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
  kSize,
  // These take a tensor and scalar indices for its first axes; the last two then take a scalar.
  kCheckIndices,
  kReadElement,
  kWriteElement,
  kAddToElement,
};

using detail::Primitive;

inline Kernel as_primitive(Primitive primitive, Kernel kernel) {
  kernel.primitive = primitive;
  return kernel;
}

}  // namespace sluice
