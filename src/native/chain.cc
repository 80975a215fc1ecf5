#include "native/chain.h"

#include <algorithm>

#include "tensor/dtype.h"

namespace sluice::native {
namespace {

bool is_vector_step(const ElementProgram::Step& step, DType dtype) {
  using enum Primitive;
  if (step.primitive == kAnd || step.primitive == kOr || step.primitive == kNot) return true;
  return step.operand == dtype && step.primitive != kNone && step.primitive != kMod &&
         step.primitive != kCast;
}

}  // namespace

bool fits_vector_registers(const ElementProgram& program) {
  const DType dtype = program.results[0].type.dtype();
  if (!is_wide_float(dtype) || program.first_slot() + program.slots > kChainVectors) return false;
  auto streams = std::ssize(program.results);
  for (const ElementProgram::Argument& argument : program.arguments) {
    if (!argument.is_read) continue;
    if (argument.type.dtype() != dtype) return false;
    if (!argument.type.is_scalar()) ++streams;
  }
  return streams <= kChainStreams &&
         std::ranges::all_of(program.results,
                             [&](const auto& result) { return result.type.dtype() == dtype; }) &&
         std::ranges::all_of(program.constants,
                             [&](const Tensor& constant) { return constant.dtype() == dtype; }) &&
         std::ranges::all_of(program.steps,
                             [&](const auto& step) { return is_vector_step(step, dtype); });
}

}  // namespace sluice::native
