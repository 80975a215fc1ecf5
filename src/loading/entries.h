// An entry stands in for a function of a library that is loaded later, and jumps to it.
// libsluice.so has one for each public function, and the core has one for each function of the file
// formats' libraries that it calls. cmake/write_entries.cmake writes the entries and these tables.
#pragma once

#include <span>

#pragma GCC visibility push(hidden)

namespace sluice::entries {

extern const std::span<const char* const> kNames;
// In the same order as kNames.
extern void* targets[] asm("sluice_entry_targets");  // NOLINT(modernize-avoid-c-arrays)
// The dependencies of the library that the names were read from.
extern const std::span<const char* const> kDependencies;

}  // namespace sluice::entries

#pragma GCC visibility pop

// A jump leaves the arguments and the stack as the caller made them, whatever the signature.
#if defined(__x86_64__)
#define SLUICE_JUMP(slot) "endbr64\n jmp *" slot "(%rip)\n"
#elif defined(__aarch64__)
#define SLUICE_JUMP(slot) "hint 34\n adrp x16, " slot "\n ldr x16, [x16, :lo12:" slot "]\n br x16\n"
#else
#error "sluice needs a jump through a pointer for this processor"
#endif

#define SLUICE_ENTRY(index, name)                                                            \
  asm(".pushsection .text\n .balign 16\n .globl " name "\n .type " name ", %function\n" name \
      ":\n" SLUICE_JUMP("sluice_entry_targets+8*" #index) ".size " name ", .-" name          \
                                                          "\n .popsection");
