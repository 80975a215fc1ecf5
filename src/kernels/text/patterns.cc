#include "kernels/text/patterns.h"

#include <dlfcn.h>

#include <unordered_map>

#include "base/fail.h"
#include "base/fork.h"
#include "base/text.h"
#include "loading/library.h"

namespace sluice::strings {
namespace {

CompileRegex* load_regex_component() {
  // The host may have another version of RE2 or Abseil.
  const Binding binding = host_exports_cxx_library() ? Binding::kProcessFirst : Binding::kOwnFirst;
  void* library = load_library(SLUICE_REGEX, binding);
  void* entry = library == nullptr ? nullptr : dlsym(library, kCompileRegex);
  if (entry == nullptr) {
    fail("sluice's component for regular expressions cannot be loaded: {}", dlerror());
  }
  return reinterpret_cast<CompileRegex*>(entry);
}

struct RegexCache {
  std::unordered_map<std::string, std::unique_ptr<const Regex>> by_pattern;
};

}  // namespace

std::unique_ptr<const Regex> compile_regex(const std::string& pattern) {
  constexpr size_t kMostShown = 200;
  const ForkDelay delay;
  static CompileRegex* const kCompile = load_regex_component();
  std::unique_ptr<const Regex> regex(kCompile(pattern));
  if (regex->fault().empty()) return regex;
  fail("{} is not a regular expression: {}", quote(pattern.substr(0, kMostShown)),
       regex->fault().substr(0, kMostShown));
}

const Regex& cached_regex(Workspace& workspace, const std::string& pattern) {
  constexpr size_t kMostKept = 256;
  auto& kept = workspace.get<RegexCache>().by_pattern;
  if (const auto found = kept.find(pattern); found != kept.end()) return *found->second;
  // Evicts only one: clearing the cache would make a loop over one pattern too many recompile them
  // all every time.
  if (kept.size() == kMostKept) kept.erase(kept.begin());
  return *kept.emplace(pattern, compile_regex(pattern)).first->second;
}

}  // namespace sluice::strings
