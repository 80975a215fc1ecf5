// A fused program of elementwise kernels on small tensors, as one loop. Each of the program's
// places is the vector register of that number.
#include <algorithm>
#include <bit>

#include "native/chain.h"
#include "native/x86/translator.h"

namespace sluice::native {
namespace {

// The last three are callee-saved, so they are taken from the register cache only if needed.
constexpr std::array<int, kChainStreams> kStreamRegisters{Reg64::RSI, Reg64::RDI, Reg64::R8,
                                                          Reg64::R9,  Reg64::R10, Reg64::R11,
                                                          Reg64::R13, Reg64::R14, Reg64::R15};
constexpr size_t kFreeStreams = 6;

// Allocates each result whose bit is set in `wanted`. On failure, allocates none and returns false.
bool make_results(Context* context, const TensorBody* like, uint32_t wanted, DType dtype) noexcept {
  const ShortcutCaller& host = context->shortcuts;
  uint32_t left = wanted;
  try {
    for (; left != 0; left &= left - 1) {
      context->results[std::countr_zero(left)] = host.spares->make(
          dtype, like->shape, like->count, like->count * element_bytes(dtype), host.pool);
    }
    return true;
  } catch (const std::exception&) {
    for (uint32_t made = wanted & ~left; made != 0; made &= made - 1) {
      host.spares->release(context->results[std::countr_zero(made)]);
    }
    return false;
  }
}

size_t result_offset(size_t result) { return offsetof(Context, results) + result * sizeof(void*); }

}  // namespace

struct Translator::Chain {
  static constexpr int kNew = -1;

  struct Stream {
    ElementProgram::Place place;
    Reg64 elements;
  };

  Chain(const Plan& plan, const KernelCall& call)
      : call(call),
        program(*call.shortcut.program),
        dtype(program.results[0].type.dtype()),
        like(*std::ranges::find_if(call.args, [](const auto& arg) { return arg.type.is_object; })),
        literals(program.first_slot() + program.slots) {
    for (const ElementProgram::Result& result : program.results) {
      const auto taken = std::ranges::find_if(result.overwrites, [&](int arg) {
        return is_moved(plan, call.args[arg]) && !is_overwritten(arg);
      });
      buffers.push_back(taken == result.overwrites.end() ? kNew : *taken);
    }
    for (int place = 0; place < program.first_constant(); ++place) {
      const bool is_stream = place >= program.first_result() ||
                             (program.arguments[place].is_read && call.args[place].type.is_object);
      if (is_stream) streams.push_back({place, Reg64(kStreamRegisters[streams.size()])});
    }
    ElementProgram::Place place = program.first_constant();
    for (const Tensor& constant : program.constants) {
      literals[place++] = load_word(dtype, elements(constant)).real;
    }
  }

  bool is_overwritten(int arg) const { return std::ranges::count(buffers, arg) > 0; }

  const KernelCall& call;
  const ElementProgram& program;
  DType dtype;
  const Argument& like;      // The first non-scalar argument. The others must match its shape.
  std::vector<int> buffers;  // For each result, the argument whose buffer it reuses, or kNew.
  std::vector<Stream> streams;
  std::vector<std::optional<double>> literals;  // By place.
};

void Translator::chain(const KernelCall& call) {
  Chain chain(plan_, call);
  for (size_t arg = 0; arg < call.args.size(); ++arg) {
    if (call.args[arg].type.is_object) continue;
    const std::optional<Word> literal = cache_.literal(field_of(plan_, call.args[arg]).slot);
    if (literal) chain.literals[arg] = literal->real;
  }
  chain.streams.size() > kFreeStreams ? cache_.clear() : cache_.prepare_for_call();
  check_chain(chain);
  place_results(chain);
  chain_loops(chain);
  finish_chain(chain);
}

// Leaves the first tensor in rsi.
void Translator::check_chain(const Chain& chain) {
  exit_if_kernels_are_timed();
  load_tensor(rsi, chain.like);
  cmp(qword[rsi + body.count], ShortCall::kMostElements);
  jg(exit());
  const int rank = chain.program.results[0].type.shape().rank();
  for (int arg = 0; arg < std::ssize(chain.call.args); ++arg) {
    const Argument& argument = chain.call.args[arg];
    if (!argument.type.is_object) continue;
    const bool is_first = &argument == &chain.like;
    if (!is_first) load_tensor(rdx, argument);
    if (chain.is_overwritten(arg)) exit_unless_exclusive(is_first ? rsi : rdx);
    for (int axis = 0; axis < rank && !is_first; ++axis) {
      mov(rax, size_of(rdx, axis));
      cmp(rax, size_of(rsi, axis));
      jne(exit());
    }
  }
}

void Translator::place_results(const Chain& chain) {
  uint32_t wanted = 0;
  for (size_t i = 0; i < chain.buffers.size(); ++i) {
    if (chain.buffers[i] == Chain::kNew) wanted |= 1U << i;
  }
  if (wanted != 0) {
    mov(rdi, context);
    mov(edx, wanted);
    mov(ecx, static_cast<int>(chain.dtype));
    call_function(make_results);
    test(al, al);
    jz(exit());
  }
  for (size_t i = 0; i < chain.buffers.size(); ++i) {
    if (chain.buffers[i] == Chain::kNew) continue;
    load_tensor(rax, chain.call.args[chain.buffers[i]]);
    mov(qword[context + result_offset(i)], rax);
  }
}

// rcx counts the bytes that are done, and rdx those that are left.
void Translator::chain_loops(const Chain& chain) {
  constexpr int kWidest = 32;
  const ElementProgram& program = chain.program;
  const auto bytes = static_cast<int>(element_bytes(chain.dtype));
  load_tensor(rdx, chain.like);
  imul(rdx, qword[rdx + body.count], bytes);
  imul(rax, rdx, static_cast<int>(program.steps.size()));
  shr(rax, 6);
  sub(budget, rax);
  for (const auto& [place, elements] : chain.streams) {
    place < program.first_result()
        ? load_tensor(elements, chain.call.args[place])
        : mov(elements, qword[context + result_offset(place - program.first_result())]);
    mov(elements, qword[elements + body.data]);
  }
  RealOps widest(*this, chain.dtype, kWidest);
  for (int place = 0; place < program.first_slot(); ++place) {
    if (chain.literals[place]) {
      widest.load_constant(place, *chain.literals[place]);
    } else if (place < program.first_result() && !chain.call.args[place].type.is_object) {
      const Address number = slot(field_of(plan_, chain.call.args[place]).slot);
      chain.dtype == DType::kFloat32 ? vcvtsd2ss(Xmm(place), idle, number)
                                     : vmovsd(Xmm(place), number);
      widest.spread(place);
    }
  }

  xor_(ecx, ecx);
  for (const int width : {kWidest, kWidest / 2, bytes}) {
    Label again, done;
    cmp(rdx, width);
    jb(done);
    L(again);
    chain_step(chain, width == bytes ? 0 : width);
    add(rcx, width);
    sub(rdx, width);
    cmp(rdx, width);
    jae(again);
    L(done);
  }
  // Avoids the penalty for switching from AVX to SSE code.
  vzeroupper();
}

// Loads everything before storing anything, since a result may reuse an argument's buffer.
void Translator::chain_step(const Chain& chain, int vector_bytes) {
  RealOps ops(*this, chain.dtype, vector_bytes);
  const ElementProgram::Place first_result = chain.program.first_result();
  for (const auto& [place, elements] : chain.streams) {
    if (place < first_result) ops.load(place, ptr[elements + rcx]);
  }
  for (const ElementProgram::Step& step : chain.program.steps) {
    std::array<RealOps::Operand, ElementRow::kMaxOperands> in{};
    for (int i = 0; i < step.arity; ++i) in[i] = {step.in[i], chain.literals[step.in[i]]};
    ops.emit(step.primitive, step.out, std::span(in).first(step.arity));
  }
  for (const auto& [place, elements] : chain.streams) {
    if (place >= first_result) ops.store(ptr[elements + rcx], place);
  }
}

void Translator::finish_chain(const Chain& chain) {
  for (int arg = 0; arg < std::ssize(chain.call.args); ++arg) {
    if (!is_moved(plan_, chain.call.args[arg])) continue;
    const Slot moved = field_of(plan_, chain.call.args[arg]).slot;
    chain.is_overwritten(arg) ? mov(slot(moved), 0) : drop(moved);
  }
  for (size_t i = 0; i < chain.buffers.size(); ++i) {
    mov(rax, qword[context + result_offset(i)]);
    mov(slot(chain.call.results[i].slot), rax);
  }
}

}  // namespace sluice::native
