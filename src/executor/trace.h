// A finished recorder's events, for a trace viewer or for a person.
#pragma once

#include <string>
#include <vector>

#include "executor/recorder.h"
#include "io/file.h"

namespace sluice {

// As Chrome trace JSON.
void write_trace(const Recorder& recorder, AtomicFile& file);

// A line for each of the last `most` starts, ends, transfers, closes and timeouts.
std::vector<std::string> describe_events(const Recorder& recorder, size_t most);

}  // namespace sluice
