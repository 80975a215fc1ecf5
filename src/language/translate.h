// From the text of a .sl file to the message that every other encoding holds.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "language/unit.h"

namespace sluice::language {

// Throws InvalidProgram for what is wrong whatever the kernels are. Other errors are kept in the
// source, since the user may yet give it more kernels.
std::shared_ptr<Source> translate(std::string_view text, std::string name,
                                  const std::shared_ptr<const Registry>& kernels,
                                  Importing& importing);

// Reads a program in any encoding.
std::shared_ptr<Source> read_program(std::string_view bytes, Program::Format format,
                                     std::string name,
                                     const std::shared_ptr<const Registry>& kernels,
                                     Importing& importing);

// Decides by the file's extension, and by its first bytes if that is ambiguous.
Program::Format format_of_file(const std::filesystem::path& file, std::string_view bytes = "");

}  // namespace sluice::language
