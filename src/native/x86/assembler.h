// The assembler, and what each register is for. rax, rcx, rdx, xmm13 and xmm14 are scratch
// registers; RegisterCache allocates the others that are not named here.
#pragma once

#include <xbyak/xbyak.h>

#include <cstddef>

#include "native/code.h"
#include "runtime/channel.h"

namespace sluice::native {

using Xbyak::Address;
using Xbyak::Label;
using Xbyak::Reg64;
using Xbyak::Xmm;

// Where native code finds the members of a tensor.
struct BodyLayout {
  BodyLayout();

  int references;
  int storage;
  int count;
  int data;
  int owner;
  int sizes;
};

// Xbyak would make its own buffer writable and executable at once.
struct PlainMemory : Xbyak::Allocator {
  bool useProtect() const override { return false; }
};

class Assembler : private PlainMemory, public Xbyak::CodeGenerator {
 public:
  Assembler();

  Address slot(Slot slot) const { return qword[frame + size_t{slot} * sizeof(Word)]; }
  Address size_of(const Reg64& tensor, int axis) const {
    return qword[tensor + (body.sizes + axis * sizeof(int64_t))];
  }

  void load_address(const Reg64& to, const void* address) {
    mov(to, reinterpret_cast<uintptr_t>(address));
  }
  // Nothing may be thrown through native code, which has no tables for unwinding.
  template <class Result, class... Args>
  void call_function(Result (*function)(Args...)) {
    mov(rax, reinterpret_cast<uintptr_t>(function));
    call(rax);
  }

  const Reg64 frame = rbx;
  const Reg64 context = rbp;
  const Reg64 budget = r12;
  // Never written. It supplies the upper lanes of scalar conversions, to avoid a false dependency.
  const Xmm idle = xmm15;
  const BodyLayout body;
  const runtime::Channel::Layout channel = runtime::Channel::layout();
};

}  // namespace sluice::native
