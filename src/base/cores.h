// Which cores a thread may run on. OMP_PROC_BIND and similar settings make an OpenMP runtime bind
// the main thread, and each thread that calls it, to its first core. New threads inherit that
// binding.
#pragma once

#include <sched.h>

namespace sluice {

class Cores {
 public:
  static Cores of_this_thread();
  // The calling thread's cores, plus all that the process's OpenMP runtimes bind threads to.
  static Cores of_process();

  int count() const;
  // Lets the calling thread use all these cores. OpenMP runtimes that are already loaded will not
  // rebind it later.
  void run_this_thread_on() const;

 private:
  cpu_set_t mask_{};  // Empty on a machine with more cores than this can hold.
};

}  // namespace sluice
