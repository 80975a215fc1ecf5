#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace sluice {

// The paths of a folder's files, sorted by their bytes. Names that begin with a dot are left out,
// as are the "__MACOSX" folders of zip archives. `extensions`, such as ".png", match
// case-insensitively and also before a ".gz"; an empty list matches every file. Links are followed.
// Throws InvalidInput.
std::vector<std::string> list_files(const std::filesystem::path& folder,
                                    std::span<const std::string> extensions, bool recursive);

}  // namespace sluice
