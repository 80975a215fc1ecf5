// A host without the C++ library, as Python is. It calls main() of the library that it is given.
#include <dlfcn.h>

int main(int argc, char** argv) {
  void* plugin = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  if (plugin == nullptr) return 2;
  return reinterpret_cast<int (*)(int, char**)>(dlsym(plugin, "main"))(argc - 1, argv + 1);
}
