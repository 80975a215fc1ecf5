// What tools/fuzz calls with each input, and the tests with the files under seeds/. A target
// returns if the input is read or properly refused, and throws if a promise about it is broken.
#pragma once

#include <stdexcept>
#include <string>
#include <string_view>

namespace sluice::fuzz {

void fuzz_npy(std::string_view bytes);
void fuzz_idx(std::string_view bytes);
void fuzz_csv(std::string_view bytes);
void fuzz_safetensors(std::string_view bytes);

// Not an Error, which would pass for a refusal.
inline void require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(std::string("broken: ") + promise);
}

}  // namespace sluice::fuzz
