// Sends and receives that only use a channel's buffer. They mirror Channel::quick_send() and
// quick_recv(), but leave serving a waiting block to the interpreter.
#include "native/x86/translator.h"

namespace sluice::native {

// Leaves the channel in rdx.
void Translator::exit_unless_quick(Slot channel_slot, runtime::Channel::Layout::Waiters others) {
  mov(rdx, slot(channel_slot));
  mov(rax, qword[context + offsetof(Context, owner)]);
  cmp(rax, qword[rdx + channel.holder]);
  jne(exit());
  lea(rax, ptr[rdx + others.end]);
  cmp(rax, qword[rdx + others.first]);
  jne(exit());
}

// Takes the position in ecx, advances that end, and leaves the message's address in rdx.
void Translator::advance_in_ring(int end, size_t counter) {
  lea(eax, ptr[rcx + 1]);
  mov(dword[rdx + end], eax);
  and_(ecx, dword[rdx + channel.mask]);
  mov(rdx, qword[rdx + channel.ring]);
  lea(rdx, ptr[rdx + rcx * sizeof(Word)]);
  inc(qword[context + counter]);
}

void Translator::send(const Instruction& instruction) {
  exit_unless_quick(instruction.a, channel.receivers);
  mov(ecx, dword[rdx + channel.tail]);
  mov(eax, ecx);
  sub(eax, dword[rdx + channel.head]);
  cmp(eax, dword[rdx + channel.room]);
  jae(exit());
  advance_in_ring(channel.tail, offsetof(Context, sends));
  instruction.opcode == Opcode::kSendWord ? cache_.copy_out(qword[rdx], instruction.b)
                                          : take(qword[rdx], plan_.fields[instruction.b]);
}

void Translator::receive(const Instruction& instruction) {
  exit_unless_quick(instruction.a, channel.senders);
  mov(ecx, dword[rdx + channel.head]);
  cmp(ecx, dword[rdx + channel.tail]);
  je(exit());
  advance_in_ring(channel.head, offsetof(Context, receives));
  if (instruction.b != kScratchSlot) copy_in(instruction.b, qword[rdx]);
}

}  // namespace sluice::native
