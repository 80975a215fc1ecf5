#pragma once

#include <sluice/error.h>
#include <sluice/executor.h>

#include <iostream>
#include <string_view>

/// The body of an example's main(): writes the program if given `--save FILE`, and otherwise runs
/// it with its defaults and prints its scalar results. `sluice run` on the file takes feeds.
inline int run_or_save(const sluice::Program& program, int argc, char** argv) {
  try {
    if (argc == 3 && std::string_view(argv[1]) == "--save") {
      program.save(argv[2]);
      return 0;
    }
    if (argc != 1) {
      std::cerr << "usage: " << argv[0] << " [--save FILE]\n";
      return 2;
    }
    for (const auto& [name, value] : sluice::Executor().run(program)) {
      if (value.kind() == sluice::Type::Kind::kTensor && value.tensor().shape().rank() == 0) {
        std::cout << name << " = " << to_string(value) << '\n';
      }
    }
    return 0;
  } catch (const sluice::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
