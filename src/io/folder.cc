#include "io/folder.h"

#include <algorithm>
#include <set>

#include "base/fail.h"
#include "io/file.h"
#include "io/utf8.h"

namespace sluice {
namespace {

struct FolderWalk {
  void visit(const std::filesystem::path& folder) {
    // A link back to a folder that is being listed would repeat its files without end.
    const auto [entered, is_new] = open_folders.insert(std::filesystem::canonical(folder));
    if (!is_new) return;
    for (const auto& entry : std::filesystem::directory_iterator(folder)) {
      const std::string name = entry.path().filename();
      if (name.starts_with('.') || name == "__MACOSX") continue;
      std::error_code broken_link;
      if (entry.is_directory(broken_link)) {
        if (recursive) visit(entry.path());
      } else if (extensions.empty() || extensions.contains(lower_extension(name)) ||
                 extensions.contains(content_extension(name))) {
        files.push_back(entry.path());
      }
    }
    open_folders.erase(entered);
  }

  bool recursive;
  std::set<std::string> extensions;
  std::set<std::filesystem::path> open_folders;
  std::vector<std::string> files;
};

}  // namespace

std::vector<std::string> list_files(const std::filesystem::path& folder,
                                    std::span<const std::string> extensions, bool recursive) {
  FolderWalk walk{recursive};
  for (const std::string& extension : extensions) {
    walk.extensions.insert(lower_case(extension.starts_with('.') ? extension : "." + extension));
  }
  try {
    walk.visit(folder);
  } catch (const std::filesystem::filesystem_error& error) {
    fail<InvalidInput>("{}: cannot list the folder: {}", error.path1().string(),
                       error.code().message());
  }
  std::ranges::sort(walk.files);
  return std::move(walk.files);
}

}  // namespace sluice
