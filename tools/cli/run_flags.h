// The flags that say how a program is fed and run.
#pragma once

#include "flag_kinds.h"

namespace sluice::cli {

void add_feed_flags(CLI::App& app, FeedFlags& flags);
void add_run_flags(CLI::App& app, RunFlags& flags);

}  // namespace sluice::cli
