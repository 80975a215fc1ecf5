// Running a program that nobody has read: briefly, in little memory, and without touching a file.
#pragma once

#include <exception>

#include "sluice/executor.h"

namespace sluice::fuzz {

inline constexpr int64_t kTrialMemory = 2 << 20;

// The same program, in which every kernel that could open a file fails instead. A reader that it
// resumes reads a small file of the test's.
Program without_files(const Program& program);

// For each param without an initial value. `size` stands for any that its type leaves open.
Feeds zero_feeds(const Program& program, int64_t size);

// Runs one simulated schedule, and returns how it failed, if it did. `save_at` is the step at which
// to ask for a last snapshot. Throws as Executor::start() does, and std::logic_error for a leak.
// Under an odd schedule, an endless loop may keep the run from stopping for seconds.
std::exception_ptr run_trial(const Program& program, Feeds feeds, RunOptions options,
                             uint64_t schedule, int64_t save_at = -1);

}  // namespace sluice::fuzz
