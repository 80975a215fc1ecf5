#include "compiler/shortcut_caller.h"

#include <bit>

#include "runtime/worker.h"

namespace sluice {

int64_t ShortcutCaller::run(const KernelCall& call, Word* frame) const noexcept {
  constexpr int64_t kCallCost = 6;
  constexpr int64_t kElementsPerInstruction = 8;
  if (kernels_are_timed && !call.shortcut.is_instruction) return 0;
  ShortCall taken(*spares, pool, seed);
  int count = 0;
  uint32_t moved = 0;
  for (const Argument& argument : call.args) {
    if (argument.literal.has_value()) [[unlikely]] {
      taken.args_[count++].object = Access::object(argument.literal);
      continue;
    }
    const Field field = fields[argument.field];
    moved |= static_cast<uint32_t>(field.mode == Field::Mode::kMove) << count;
    taken.args_[count++] = frame[field.slot];
  }
  taken.arg_count_ = count;
  taken.moved_ = moved;

  bool done = false;
  try {
    done = call.shortcut.run(taken);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the kernel will say why.
  }
  if (!done) {
    for (uint32_t made = taken.made_; made != 0; made &= made - 1) {
      spares->release(taken.results_[std::countr_zero(made)].object);
    }
    return 0;
  }

  for (; moved != 0; moved &= moved - 1) {
    const int arg = std::countr_zero(moved);
    frame[fields[call.args[arg].field].slot].object = nullptr;
    if ((taken.moved_ >> arg & 1) != 0) spares->drop(taken.args_[arg]);
  }
  const Word* result = taken.results_.data();
  for (const KernelCall::Result& each : call.results) frame[each.slot] = *result++;
  if (call.ok) frame[*call.ok].integer = 1;
  if (call.shortcut.time_varies && runtime::coarse_time() > slice_deadline)
    return runtime::Worker::kSlice;
  return kCallCost + taken.work_ / kElementsPerInstruction;
}

}  // namespace sluice
