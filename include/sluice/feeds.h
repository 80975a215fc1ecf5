// Feeds from text and files, and results to files, as the command line's --feed and --fetch.
//
// A name stands for the variable that has it, or else for its dotted group: "weights" is
// "weights.0.bias" and the like, which a file holds as "0.bias". A list is the group of its items.
// An unknown name throws InvalidInput, suggesting the nearest.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/executor.h"
#include "sluice/tensor_files.h"

#pragma GCC visibility push(default)
namespace sluice {

/// Reads `text` as the type of the param `name`: "3", "true", "[[1, 2], [3, 4]]", or for a STRING
/// scalar the text itself. Throws InvalidInput.
Value parse_feed(const std::vector<Program::Variable>& params, const std::string& name,
                 std::string_view text);

/// Reads `file` as the types of the params that `name` stands for, which replace `options.type`.
/// Throws InvalidInput.
Feeds load_feeds(const std::vector<Program::Variable>& params, const std::string& name,
                 const std::filesystem::path& file, const LoadOptions& options = {});

/// Throws InvalidInput for what would make save_results() fail after the run: the name, the format
/// or a folder that cannot be written to. It leaves `file` as it is.
void check_fetch(const std::vector<Program::Variable>& results, const std::string& name,
                 const std::filesystem::path& file);

/// Replaces `file` atomically with the results that `name` stands for. Throws Error.
void save_results(const Results& results, const std::string& name,
                  const std::filesystem::path& file);

}  // namespace sluice
#pragma GCC visibility pop
