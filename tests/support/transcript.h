#pragma once

#include <sys/wait.h>

#include <cstdlib>
#include <string>

#include "support/scratch.h"

namespace sluice {

// What a command line writes to both outputs, followed by its exit status.
inline std::string transcript_of(const std::string& command) {
  const Scratch folder;
  const int status = std::system(("(" + command + ") >'" + folder / "out" + "' 2>&1").c_str());
  return file_bytes(folder / "out") + "exit " + std::to_string(WEXITSTATUS(status));
}

}  // namespace sluice
