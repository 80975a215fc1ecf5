// Runs a program under the real mpirun, on this machine alone.
#pragma once

#include <string>

#include "cli/command.h"

namespace sluice {

enum class Fabric { kSharedMemory, kLoopbackTcp };

class Mpirun {
 public:
  // `command` is the program and its arguments.
  Mpirun(const Scratch& folder, int ranks, const Arguments& command,
         Fabric fabric = Fabric::kSharedMemory)
      : process(folder, with_flags(ranks, command, fabric), {}, SLUICE_MPIRUN) {}

 private:
  Arguments with_flags(int ranks, const Arguments& command, Fabric fabric) const {
    Arguments all{"--allow-run-as-root", "--oversubscribe", "--timeout", "600"};
    const auto set = [&](const std::string& name, const std::string& value) {
      all.insert(all.end(), {"--mca", name, value});
    };
    set("pml", "ob1");
    set("btl", fabric == Fabric::kSharedMemory ? "self,vader" : "self,tcp");
    set("btl_tcp_if_include", "lo");
    // Otherwise it sleeps twice for a second whenever a rank exits badly.
    set("odls_base_sigkill_timeout", "0");
    // Launchers that start together race to make and remove the folder that they would share.
    set("orte_tmpdir_base", session_.folder());
    // Each would bind its first rank to the first core.
    all.insert(all.end(), {"--bind-to", "none", "-n", std::to_string(ranks)});
    all.insert(all.end(), command.begin(), command.end());
    return all;
  }

  Scratch session_;

 public:
  Process process;
};

// `sluice ARGUMENTS` on each of `ranks`. Name the test's suite Slow: Open MPI leaks, so it cannot
// run under the address sanitizer.
inline Ended sluice_on_ranks(const Scratch& folder, int ranks, Arguments arguments,
                             Fabric fabric = Fabric::kSharedMemory) {
  arguments.insert(arguments.begin(), SLUICE_COMMAND);
  return Mpirun(folder, ranks, arguments, fabric).process.wait();
}

}  // namespace sluice
