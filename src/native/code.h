// A plan's blocks as machine code. It works on the interpreter's frames, and neither waits nor
// fails: before any instruction that might, it returns that instruction to the interpreter, with
// every slot that will be read up to date. So stopping, saving and reporting are the interpreter's
// alone.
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
  uintptr_t owner;  // The address of the worker's identity as an owner of channels.
  // Apart, so that neither count waits for the other.
  int64_t sends = 0;
  int64_t receives = 0;
  ShortcutCaller shortcuts;
  std::array<TensorBody*, ShortCall::kMostResults> results;  // Of the chain that is running.
};

// Machine code that can stand at any address.
struct Translation {
  // It begins with a function that takes a Context and the address to go on at, and returns the
  // index of an instruction. Sanitizers read the bytes before a function, so some come first.
  static constexpr size_t kGateOffset = 16;

  std::vector<uint8_t> bytes;
  std::vector<uint32_t> entries;  // For each instruction, where to go on with it, or 0.
};

// Immutable, so any number of threads may run it.
class Code {
 public:
  // Null if the system refuses executable memory.
  static std::shared_ptr<const Code> load(Translation translation);
  Code(const Code&) = delete;
  Code& operator=(const Code&) = delete;
  ~Code();

  // From an instruction that has an `entry`, up to the one whose index it returns.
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

// Whether this processor is one that code is made for.
bool is_supported();

// Gives the plan its machine code, if that can be had and is of any use. The code points into the
// plan, which must not change afterwards.
void add_code(Plan& plan);

}  // namespace sluice::native
