#pragma once

#include <cstdint>
#include <string>

namespace sluice::fuzz {

// The text of a valid program that needs no feed. It always ends: mostly well, but sometimes in a
// failure or a deadlock.
std::string random_program(uint64_t seed);

// The same without the blocks "give_numbers" and "take_numbers", which are left to C++.
std::string random_program_without_partners(uint64_t seed);

}  // namespace sluice::fuzz
