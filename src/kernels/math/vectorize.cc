#include "kernels/math/vectorize.h"

#include <algorithm>
#include <cstdlib>
#include <string>

#include "base/fail.h"
#include "base/text.h"

namespace sluice {
namespace {

int cpu_vector_bits() {
#if defined(__x86_64__)
  __builtin_cpu_init();
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 128;
  const bool wide = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                    __builtin_cpu_supports("avx512vl");
  return wide ? 512 : 256;
#else
  return 128;
#endif
}

VectorWidth chosen_vector_width() {
  const int widest = cpu_vector_bits();
  const char* variable = std::getenv("SLUICE_VECTOR_BITS");
  const std::string text = variable == nullptr ? "" : variable;
  if (text.empty()) return {widest, widest};
  if (text != "128" && text != "256" && text != "512") {
    fail("SLUICE_VECTOR_BITS is {}, but must be 128, 256 or 512", quote(text));
  }
  const int bits = std::stoi(text);
  return {bits, std::min(bits, widest)};
}

}  // namespace

const VectorWidth& vector_width() {
  static const VectorWidth kWidth = chosen_vector_width();
  return kWidth;
}

bool has_bfloat16_products() {
#if defined(__x86_64__)
  return vector_width().instruction_bits == 512 && __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

bool has_byte_products() {
#if defined(__x86_64__)
  return vector_width().instruction_bits == 512 && __builtin_cpu_supports("avx512vnni");
#else
  return false;
#endif
}

}  // namespace sluice
