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

inline int64_t float_lanes() { return vector_width().bits / 32; }

template <class Job, int kLanes>
void run_job(const Job* job) {
  job->template run<kLanes>();
}

// Calls job.run<lanes>(), compiled for vectors of that width: 4, 8 or 16, up to float_lanes(). If
// the CPU's vectors are narrower, the compiler emulates each wide vector with several.
template <class Job>
void run_in_lanes(const Job& job, int64_t lanes = float_lanes()) {
#if defined(__x86_64__)
  const int bits = vector_width().instruction_bits;
  if (lanes == 16 && bits >= 512) return with_avx512<run_job<Job, 16>, void>(&job);
  if (lanes == 8 && bits >= 256) return with_avx2<run_job<Job, 8>, void>(&job);
#endif
  if (lanes == 16) return run_job<Job, 16>(&job);
  lanes == 8 ? run_job<Job, 8>(&job) : run_job<Job, 4>(&job);
}

}  // namespace sluice::dense
