// Compiles a loop once for each vector instruction set, and picks among them at run time.
// The attribute target_clones would do the same, but Clang refuses it on templates.
#pragma once

namespace sluice {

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

// 512, 256 or 128.
inline int vector_bits() {
  static const int kBits = [] {
    __builtin_cpu_init();
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 128;
    const bool wide = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512vl");
    return wide ? 512 : 256;
  }();
  return kBits;
}

// The version of the function `kLoop` that suits this CPU. All that it calls is inlined into it.
template <auto kLoop>
auto vectorized() {
  return []<class Result, class... Args>(Result (*plain)(Args...)) {
    if (vector_bits() == 512) return &with_avx512<kLoop, Result, Args...>;
    return vector_bits() == 256 ? &with_avx2<kLoop, Result, Args...> : plain;
  }(kLoop);
}

#else

template <auto kLoop>
auto vectorized() {
  return kLoop;
}

#endif

// Only where the speed is worth the time to compile it.
template <bool kWorthIt, auto kLoop>
auto vectorized_if() {
  if constexpr (kWorthIt) {
    return vectorized<kLoop>();
  } else {
    return kLoop;
  }
}

}  // namespace sluice
