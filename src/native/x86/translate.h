#pragma once

#include "native/code.h"
#include "native/outline.h"

namespace sluice::native {

// For a processor with AVX2, and the System V calling convention.
Translation translate_for_x86(const Plan& plan, const Outline& outline);

}  // namespace sluice::native
