// What tools/fuzz calls with each input, and the tests with the files under seeds/. A target
// returns if the input is read or properly refused, and throws if a promise about it is broken.
#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

namespace sluice::fuzz {

void fuzz_npy(std::string_view bytes);
void fuzz_idx(std::string_view bytes);
void fuzz_csv(std::string_view bytes);
void fuzz_safetensors(std::string_view bytes);
void fuzz_npz(std::string_view bytes);
void fuzz_image(std::string_view bytes);
void fuzz_text(std::string_view bytes);
void fuzz_verifier(std::string_view bytes);
void fuzz_source(std::string_view bytes);
void fuzz_snapshot(std::string_view bytes);
void fuzz_fluid(std::string_view bytes);
void fuzz_onnx(std::string_view bytes);

// An input with its structure changed; or nothing, which leaves it to libFuzzer to change bytes.
std::optional<std::string> mutate_verifier(std::string_view bytes, uint64_t seed);
std::optional<std::string> mutate_source(std::string_view bytes, uint64_t seed);
std::optional<std::string> mutate_snapshot(std::string_view bytes, uint64_t seed);
std::optional<std::string> mutate_fluid(std::string_view bytes, uint64_t seed);
std::optional<std::string> mutate_onnx(std::string_view bytes, uint64_t seed);

// Not an Error, which would pass for a refusal.
inline void require(bool holds, const char* promise) {
  if (!holds) throw std::logic_error(std::string("broken: ") + promise);
}

}  // namespace sluice::fuzz
