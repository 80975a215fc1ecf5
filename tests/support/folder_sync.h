// Lets a test see and fail the syncing of folders. Its target also compiles folder_sync.cc, whose
// fsync takes the place of the C library's.
#pragma once

#include <functional>

namespace sluice {

// If set, gives the errno of a folder's fsync, or 0.
inline std::function<int()> on_folder_sync;

}  // namespace sluice
