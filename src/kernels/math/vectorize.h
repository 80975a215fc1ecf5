// Compiles a loop once for each vector instruction set, and picks among them at run time.
// The attribute target_clones would do the same, but Clang refuses it on templates.
#pragma once

namespace sluice {

// Each is 512, 256 or 128 bits.
struct VectorWidth {
  // The vector width that loops are written for: the CPU's, unless SLUICE_VECTOR_BITS overrides it.
  int bits;
  // The width of the instructions that run those loops; less than `bits` if the CPU is narrower.
  int instruction_bits;
};

// Throws Error if SLUICE_VECTOR_BITS holds any other value.
const VectorWidth& vector_width();

// Whether vectors are 512 bits wide, and the CPU multiplies pairs of BFLOAT16 in them.
bool has_bfloat16_products();
// Likewise for groups of four bytes.
bool has_byte_products();

#if defined(__x86_64__)

template <auto kLoop, class Result, class... Args>
[[gnu::target("avx512f,avx512bw,avx512dq,avx512vl,fma"), gnu::flatten]] Result with_avx512(
    Args... args) {
  return kLoop(args...);
}

template <auto kLoop, class Result, class... Args>
[[gnu::target("avx2,fma"), gnu::flatten]] Result with_avx2(Args... args) {
  return kLoop(args...);
}

// The version of the function `kLoop` that suits this CPU. All that it calls is inlined into it.
template <auto kLoop>
auto vectorized() {
  return []<class Result, class... Args>(Result (*plain)(Args...)) {
    const int bits = vector_width().instruction_bits;
    if (bits == 512) return &with_avx512<kLoop, Result, Args...>;
    return bits == 256 ? &with_avx2<kLoop, Result, Args...> : plain;
  }(kLoop);
}

#else

template <auto kLoop>
auto vectorized() {
  return kLoop;
}

#endif

// Vectorizes only if kWorthIt, since the extra versions cost compile time.
template <bool kWorthIt, auto kLoop>
auto vectorized_if() {
  if constexpr (kWorthIt) {
    return vectorized<kLoop>();
  } else {
    return kLoop;
  }
}

}  // namespace sluice
