// A program's message to and from protobuf's three encodings.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "program/body.h"

namespace sluice {

// Fills in the message and the positions of a source that has its name. Throws InvalidProgram.
void decode(std::string_view bytes, Program::Format format, Source& source);

// Throws InvalidProgram for anything that some encoding would lose or refuse: a newer version, an
// unknown field or enum value, a string that is not UTF-8, or nesting beyond the parsers' limit.
void check_portable(const Source& source);

// The same checks, except the version, for any message. Returns the flaw and its location, if any.
std::optional<std::string> find_unportable(const google::protobuf::Message& message);

// Removes what does not affect the program's identity: origins, layers, and an explicit version 1.
proto::ProgramDesc canonical(proto::ProgramDesc desc);

// The bytes of an encoding determine both the message and its positions.
std::array<uint64_t, 2> fingerprint_of(std::string_view bytes, Program::Format format,
                                       std::string_view name);

// Equal messages give equal bytes.
std::string encode(const proto::ProgramDesc& desc, Program::Format format);

}  // namespace sluice
