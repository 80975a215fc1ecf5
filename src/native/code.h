// A plan's blocks as native code. The code works on the interpreter's frames, and never waits or
// fails: before any instruction that might, it updates all live slots and returns that instruction
// to the interpreter. So only the interpreter stops blocks, saves them and reports errors.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "compiler/plan.h"
#include "compiler/shortcut_caller.h"

namespace sluice::native {

// What the code sees of the block that it runs. It changes `frame`, `budget` and the counts.
struct Context {
  Word* frame;
  int64_t budget;   // What is left of the worker's slice.
  uintptr_t owner;  // The address of the worker's Owner.
  // Separate counts, so that their increments do not depend on each other.
  int64_t sends = 0;
  int64_t receives = 0;
  ShortcutCaller shortcuts;
  std::array<TensorBody*, ShortCall::kMostResults> results;  // Of the chain that is running.
};

// Position-independent native code.
struct Translation {
  // The offset of the entry function, which takes a Context and the address to continue at, and
  // returns the index of an instruction. Padding comes first, since sanitizers read the bytes
  // before a function.
  static constexpr size_t kGateOffset = 16;

  std::vector<uint8_t> bytes;
  std::vector<uint32_t> entries;  // Each instruction's entry offset, or 0.
};

// Immutable, so any number of threads may run it.
class Code {
 public:
  // Null if the system refuses executable memory.
  static std::shared_ptr<const Code> load(Translation translation);
  Code(const Code&) = delete;
  Code& operator=(const Code&) = delete;
  ~Code();

  // Runs from an instruction that has an `entry`. Returns the index of the one to interpret next.
  uint32_t run(Context& context, size_t instruction) const {
    using Gate = uint32_t (*)(Context*, const void*) noexcept;
    return reinterpret_cast<Gate>(&memory_[Translation::kGateOffset])(
        &context, &memory_[entries_[instruction]]);
  }

 private:
  Code() = default;

  std::span<uint8_t> memory_;
  std::vector<uint32_t> entries_;
};

// Whether native code can be generated for this processor.
bool is_supported();

// Gives the plan its native code, if that is possible and useful. The code points into the plan,
// which must not change afterwards.
void add_code(Plan& plan);

}  // namespace sluice::native
