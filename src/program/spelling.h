// How the source language spells names and numbers: what its reader and its writer must agree on.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "sluice/type.h"

namespace sluice {

inline bool continues_character(char byte) { return (byte & 0xC0) == 0x80; }
int count_characters(std::string_view text);
bool continues_name(char byte);

// How many bytes at the start of `text` make a name without backticks, or a decimal number without
// a sign. 0 if there is none.
size_t name_length(std::string_view text);
size_t number_length(std::string_view text);

std::optional<DType> dtype_spelled(std::string_view word);
// A word that names nothing, unless it is in backticks.
bool is_keyword(std::string_view word);
// A word such as "close", which is neither a func nor a kernel when it is called.
bool is_built_in(std::string_view word);

std::string in_backticks(std::string_view name);
// Each adds backticks if the name would otherwise be read as something else.
std::string spelled_operand(std::string_view operand);
std::string spelled_callee(std::string_view name);
std::string spelled_label(std::string_view name);  // Of an argument.

}  // namespace sluice
