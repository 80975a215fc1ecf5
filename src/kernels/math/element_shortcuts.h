// The shortcuts of elementwise kernels, single and fused. They run the kernels' own loops.
#pragma once

#include <memory>

#include "kernels/math/element_program.h"
#include "kernels/shortcut.h"

namespace sluice {

// For a kernel that has `elementwise`.
Shortcut elementwise_shortcut(const ShortcutUse& use);

// The shortcut handles calls whose non-scalar arguments all have the same small shape.
Shortcut program_shortcut(std::shared_ptr<const ElementProgram> program);

}  // namespace sluice
