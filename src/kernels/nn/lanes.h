// Loops that are written in vectors of floats, for each width that a CPU may have.
#pragma once

#include <cstdint>

#include "kernels/math/vectorize.h"

namespace sluice::dense {

template <int kLanes>
struct Floats {
  // NOLINTNEXTLINE(modernize-use-using): GCC drops the attribute from a dependent alias.
  typedef float Vector __attribute__((vector_size(kLanes * sizeof(float)), aligned(4), may_alias));

  static const Vector& at(const float* place) { return *reinterpret_cast<const Vector*>(place); }
  static Vector& at(float* place) { return *reinterpret_cast<Vector*>(place); }
};

inline int64_t float_lanes() {
#if defined(__x86_64__)
  return vector_bits() / 32;
#else
  return 4;
#endif
}

template <class Job, int kLanes>
void run_job(const Job* job) {
  job->template run<kLanes>();
}

// Calls job.run<lanes>(), compiled for vectors of that width: 4, 8 or 16, up to float_lanes().
template <class Job>
void run_in_lanes(const Job& job, [[maybe_unused]] int64_t lanes = float_lanes()) {
#if defined(__x86_64__)
  if (lanes == 16) return with_avx512<run_job<Job, 16>, void>(&job);
  if (lanes == 8) return with_avx2<run_job<Job, 8>, void>(&job);
#endif
  run_job<Job, 4>(&job);
}

}  // namespace sluice::dense
