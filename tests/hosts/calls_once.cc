// A host that uses std::call_once, as oneDNN does. Its state is in the C++ library's variables.
#include <mutex>

void use_other_libraries() {
  static std::once_flag once;
  std::call_once(once, [] {});
}
