#include "base/cores.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <string>
#include <thread>
#include <vector>

namespace sluice {
namespace {

// The handles of the loaded OpenMP runtimes, if they were asked to bind threads.
std::vector<void*> binding_openmp_runtimes() {
  constexpr std::array kSettings{"OMP_PROC_BIND", "OMP_PLACES", "GOMP_CPU_AFFINITY",
                                 "KMP_AFFINITY"};
  if (std::ranges::none_of(kSettings, std::getenv)) return {};
  // Searches by file name, since the symbols of a runtime that a plugin or a Python package loaded
  // are not visible to us.
  std::vector<std::string> files;
  const auto note = [](dl_phdr_info* library, size_t /*size*/, void* found) {
    const std::string name = std::filesystem::path(library->dlpi_name).filename();
    if (name.starts_with("libgomp") || name.starts_with("libomp") || name.starts_with("libiomp")) {
      static_cast<std::vector<std::string>*>(found)->emplace_back(library->dlpi_name);
    }
    return 0;
  };
  dl_iterate_phdr(note, &files);
  std::vector<void*> runtimes;
  for (const std::string& file : files) {
    void* runtime = dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (runtime != nullptr && dlsym(runtime, "omp_get_num_places") != nullptr) {
      runtimes.push_back(runtime);
    }
  }
  return runtimes;
}

template <class Result, class... Args>
Result call_openmp(void* runtime, const char* function, Args... args) {
  return reinterpret_cast<Result (*)(Args...)>(dlsym(runtime, function))(args...);
}

}  // namespace

Cores Cores::of_this_thread() {
  Cores cores;
  sched_getaffinity(0, sizeof(cores.mask_), &cores.mask_);
  return cores;
}

Cores Cores::of_process() {
  const Cores before = of_this_thread();
  Cores cores = before;
  for (void* runtime : binding_openmp_runtimes()) {
    for (int place = 0; place < call_openmp<int>(runtime, "omp_get_num_places"); ++place) {
      std::vector<int> ids(call_openmp<int>(runtime, "omp_get_place_num_procs", place));
      call_openmp<void>(runtime, "omp_get_place_proc_ids", place, ids.data());
      for (const int id : ids) CPU_SET(id, &cores.mask_);
    }
    // Restores the affinity: LLVM's runtime binds a thread that merely queries it.
    sched_setaffinity(0, sizeof(before.mask_), &before.mask_);
  }
  return cores;
}

int Cores::count() const {
  const int count = CPU_COUNT(&mask_);
  return count > 0 ? count : static_cast<int>(std::thread::hardware_concurrency());
}

void Cores::run_this_thread_on() const {
  // A runtime binds each thread once, at its first parallel region, so run an empty region now.
  void (*const nothing)(void*) = [](void* /*data*/) {};
  for (void* runtime : binding_openmp_runtimes()) {
    call_openmp<int>(runtime, "omp_get_num_places");
    call_openmp<void>(runtime, "GOMP_parallel", nothing, nullptr, /*threads=*/1U, /*flags=*/0U);
  }
  sched_setaffinity(0, sizeof(mask_), &mask_);
}

}  // namespace sluice
