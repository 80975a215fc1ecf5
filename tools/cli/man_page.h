#pragma once

#include <CLI/CLI.hpp>

#include <string>

namespace sluice::cli {

// sluice(1) as roff. The commands and flags are read from `app`, so they are those of --help.
std::string man_page(const CLI::App& app);

}  // namespace sluice::cli
