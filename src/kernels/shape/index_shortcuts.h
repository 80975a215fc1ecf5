// Reading and writing one element or one row of a tensor, at scalar indices on its first axes.
#pragma once

#include "kernels/shape/scatter.h"
#include "kernels/shortcut.h"

namespace sluice {

// For a use that takes the tensor and then its indices.
Shortcut read_shortcut(const ShortcutUse& use, bool counts_from_end);

// For a use that takes the tensor, its indices and then the update.
Shortcut write_shortcut(const ShortcutUse& use, Scatter how);

// For a use that takes the tensor and its indices, and gives the flat index of that element or row.
Shortcut check_shortcut();

}  // namespace sluice
