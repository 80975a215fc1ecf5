#pragma once

namespace sluice {

// Comes before any call of libzip or of an image library. They are slow to load and few programs
// need them, so the core loads them here. Throws Error.
void load_format_libraries();

}  // namespace sluice
