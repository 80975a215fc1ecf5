// The primitives on floats in registers, for one element or a vector of them. A BOOL is a lane of
// all ones or all zeros.
#pragma once

#include <optional>
#include <span>

#include "native/x86/assembler.h"

namespace sluice::native {

// It uses rax, xmm13 and xmm14.
class RealOps {
 public:
  struct Operand {
    int number;  // Of its register.
    std::optional<double> literal;
  };

  // A `vector_bytes` of 0 means one element.
  RealOps(Assembler& assembler, DType dtype, int vector_bytes = 0)
      : x_(assembler), doubles_(dtype != DType::kFloat32), vector_bytes_(vector_bytes) {}

  // `out` may be an operand's register.
  void emit(Primitive primitive, int out, std::span<const Operand> in);

  void load(int to, const Address& from);
  void store(const Address& to, int from);
  // To every lane.
  void load_constant(int to, double value);
  void spread(int number);

 private:
  enum Comparison : uint8_t { kEqual, kLess, kLessEqual, kUnordered, kNotEqual };

  Xmm at(int number) const { return vector_bytes_ == 32 ? Xbyak::Ymm(number) : Xmm(number); }
  void load_bits(int to, uint64_t bits);
  void arithmetic(Primitive primitive, int out, int a, int b);
  void compare(Comparison comparison, int out, int a, int b);
  void blend(int out, int mask, int if_true, int if_false);
  void round(int out, int x, uint8_t mode);
  void extreme(Primitive primitive, int out, const Operand& a, const Operand& b);
  void clip(int out, std::span<const Operand> in);

  Assembler& x_;
  bool doubles_;
  int vector_bytes_;
};

}  // namespace sluice::native
