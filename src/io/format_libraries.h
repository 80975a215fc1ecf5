#pragma once

namespace sluice {

// Call this before using libzip or an image library. They are slow to load and few programs need
// them, so the core loads them on demand. Throws Error.
void load_format_libraries();

}  // namespace sluice
