#include "native/x86/real_ops.h"

#include <bit>
#include <cmath>

#include "base/assert.h"

namespace sluice::native {
namespace {

constexpr int kFirstScratch = 13;
constexpr int kSecondScratch = 14;

bool is_never_nan(const RealOps::Operand& operand) {
  return operand.literal && !std::isnan(*operand.literal);
}

}  // namespace

// The four forms of an instruction: for singles and doubles, packed and scalar.
#define SLUICE_FOR_LANES(name, ...)                                                     \
  (vector_bytes_ > 0 ? (doubles_ ? x_.name##pd(__VA_ARGS__) : x_.name##ps(__VA_ARGS__)) \
                     : (doubles_ ? x_.name##sd(__VA_ARGS__) : x_.name##ss(__VA_ARGS__)))

void RealOps::arithmetic(Primitive primitive, int out, int a, int b) {
  switch (primitive) {
    case Primitive::kAdd:
      return SLUICE_FOR_LANES(vadd, at(out), at(a), at(b));
    case Primitive::kSub:
      return SLUICE_FOR_LANES(vsub, at(out), at(a), at(b));
    case Primitive::kMul:
      return SLUICE_FOR_LANES(vmul, at(out), at(a), at(b));
    case Primitive::kDiv:
      return SLUICE_FOR_LANES(vdiv, at(out), at(a), at(b));
    // vmin and vmax return b unless a is strictly beyond it, so also if either is NaN.
    case Primitive::kMin:
      return SLUICE_FOR_LANES(vmin, at(out), at(a), at(b));
    default:
      SLUICE_ASSERT(primitive == Primitive::kMax, "only primitives on floats come here");
      return SLUICE_FOR_LANES(vmax, at(out), at(a), at(b));
  }
}

void RealOps::compare(Comparison comparison, int out, int a, int b) {
  SLUICE_FOR_LANES(vcmp, at(out), at(a), at(b), comparison);
}

#undef SLUICE_FOR_LANES

void RealOps::emit(Primitive primitive, int out, std::span<const Operand> in) {
  const int a = in.front().number, b = in.back().number;
  const uint64_t sign = uint64_t{1} << (doubles_ ? 63 : 31);
  // The rounding modes, with no exception for an inexact result.
  constexpr uint8_t kDown = 9, kUp = 10, kAsSet = 12;
  switch (primitive) {
    case Primitive::kMin:
    case Primitive::kMax:
      return extreme(primitive, out, in[0], in[1]);
    case Primitive::kClip:
      return clip(out, in);
    case Primitive::kRelu:
      x_.vxorps(at(kSecondScratch), at(kSecondScratch), at(kSecondScratch));
      compare(kLessEqual, kFirstScratch, a, kSecondScratch);
      return x_.vandnps(at(out), at(kFirstScratch), at(a));
    case Primitive::kNeg:
      load_bits(kFirstScratch, sign);
      return x_.vxorps(at(out), at(kFirstScratch), at(a));
    case Primitive::kAbs:
      load_bits(kFirstScratch, sign);
      return x_.vandnps(at(out), at(kFirstScratch), at(a));
    case Primitive::kSqrt:
      if (vector_bytes_ > 0)
        return doubles_ ? x_.vsqrtpd(at(out), at(a)) : x_.vsqrtps(at(out), at(a));
      return doubles_ ? x_.vsqrtsd(at(out), at(a), at(a)) : x_.vsqrtss(at(out), at(a), at(a));
    case Primitive::kReciprocal:
      load_constant(kFirstScratch, 1);
      return arithmetic(Primitive::kDiv, out, kFirstScratch, a);
    case Primitive::kFloor:
      return round(out, a, kDown);
    case Primitive::kCeil:
      return round(out, a, kUp);
    case Primitive::kRound:
      return round(out, a, kAsSet);
    case Primitive::kEqual:
      return compare(kEqual, out, a, b);
    case Primitive::kNotEqual:
      return compare(kNotEqual, out, a, b);
    case Primitive::kLess:
      return compare(kLess, out, a, b);
    case Primitive::kLessEqual:
      return compare(kLessEqual, out, a, b);
    case Primitive::kGreater:
      return compare(kLess, out, b, a);
    case Primitive::kGreaterEqual:
      return compare(kLessEqual, out, b, a);
    case Primitive::kIsNan:
      return compare(kUnordered, out, a, a);
    case Primitive::kAnd:
      return x_.vandps(at(out), at(a), at(b));
    case Primitive::kOr:
      return x_.vorps(at(out), at(a), at(b));
    case Primitive::kNot:
      x_.vpcmpeqd(at(kFirstScratch), at(kFirstScratch), at(kFirstScratch));
      return x_.vxorps(at(out), at(kFirstScratch), at(a));
    case Primitive::kSelect:
      return blend(out, a, in[1].number, b);
    default:
      return arithmetic(primitive, out, a, b);
  }
}

void RealOps::load(int to, const Address& from) {
  if (vector_bytes_ > 0) return x_.vmovups(at(to), from);
  doubles_ ? x_.vmovsd(at(to), from) : x_.vmovss(at(to), from);
}

void RealOps::store(const Address& to, int from) {
  if (vector_bytes_ > 0) return x_.vmovups(to, at(from));
  doubles_ ? x_.vmovsd(to, at(from)) : x_.vmovss(to, at(from));
}

void RealOps::load_constant(int to, double value) {
  load_bits(to, doubles_ ? std::bit_cast<uint64_t>(value)
                         : std::bit_cast<uint32_t>(static_cast<float>(value)));
}

void RealOps::spread(int number) {
  if (vector_bytes_ == 0) return;
  doubles_ ? x_.vpbroadcastq(at(number), Xmm(number)) : x_.vpbroadcastd(at(number), Xmm(number));
}

void RealOps::load_bits(int to, uint64_t bits) {
  x_.mov(x_.rax, bits);
  x_.vmovq(Xmm(to), x_.rax);
  spread(to);
}

void RealOps::blend(int out, int mask, int if_true, int if_false) {
  doubles_ ? x_.vblendvpd(at(out), at(if_false), at(if_true), at(mask))
           : x_.vblendvps(at(out), at(if_false), at(if_true), at(mask));
}

void RealOps::round(int out, int x, uint8_t mode) {
  if (vector_bytes_ > 0) {
    return doubles_ ? x_.vroundpd(at(out), at(x), mode) : x_.vroundps(at(out), at(x), mode);
  }
  doubles_ ? x_.vroundsd(at(out), at(x), at(x), mode) : x_.vroundss(at(out), at(x), at(x), mode);
}

// As max_or_nan() and min_or_nan(): a if it is NaN, and otherwise what the instruction gives.
void RealOps::extreme(Primitive primitive, int out, const Operand& a, const Operand& b) {
  if (is_never_nan(a)) return arithmetic(primitive, out, a.number, b.number);
  // Of equal operands either will do, unless they are zeros, whose signs may differ.
  if (is_never_nan(b) && *b.literal != 0) return arithmetic(primitive, out, b.number, a.number);
  compare(kUnordered, kFirstScratch, a.number, a.number);
  arithmetic(primitive, kSecondScratch, a.number, b.number);
  blend(out, kFirstScratch, a.number, kSecondScratch);
}

void RealOps::clip(int out, std::span<const Operand> in) {
  const Operand &low = in[1], &high = in[2];
  arithmetic(Primitive::kMax, kSecondScratch, low.number, in[0].number);
  arithmetic(Primitive::kMin, kSecondScratch, high.number, kSecondScratch);
  for (const Operand& bound : {high, low}) {
    if (is_never_nan(bound)) continue;
    compare(kUnordered, kFirstScratch, bound.number, bound.number);
    blend(kSecondScratch, kFirstScratch, bound.number, kSecondScratch);
  }
  x_.vmovaps(at(out), at(kSecondScratch));
}

}  // namespace sluice::native
