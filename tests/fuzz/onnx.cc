// ONNX models: whatever is imported runs.
#include "fuzz/foreign.h"
#include "fuzz/targets.h"
#include "onnx/import.h"

namespace sluice::fuzz {

void fuzz_onnx(std::string_view bytes) {
  try_imported([&] { return onnx::import_bytes(bytes); });
}

std::optional<std::string> mutate_onnx(std::string_view bytes, uint64_t seed) {
  static const auto kDonor = new_foreign_message("sluice.onnx.wire.Model");
  Chance chance(seed);
  return mutate_foreign(std::string(bytes), *kDonor, chance);
}

}  // namespace sluice::fuzz
