// The work of programs/workloads/worker_pool.pbtxt in plain oneDNN: `onednn_matmul N` shares N
// products of 256 x 256 matrices between two threads.
#include <oneapi/dnnl/dnnl.h>

#include <atomic>
#include <cstdlib>
#include <iostream>
#include <thread>
#include <vector>

extern "C" void omp_set_num_threads(int threads);  // Clang has omp.h only in a separate package.

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: onednn_matmul N\n";
    return 2;
  }
  constexpr int64_t kSide = 256;
  std::atomic<int64_t> left{std::strtoll(argv[1], nullptr, 10)};
  std::atomic<int64_t> sum{0};
  const auto work = [&] {
    omp_set_num_threads(1);
    const std::vector<float> a(kSide * kSide, 0.0625F);
    std::vector<float> product(a.size());
    while (left-- > 0) {
      dnnl_sgemm('N', 'N', kSide, kSide, kSide, 1, a.data(), kSide, a.data(), kSide, 0,
                 product.data(), kSide);
      sum += static_cast<int64_t>(product.back());
    }
  };
  std::thread other(work);
  work();
  other.join();
  std::cout << "result = " << sum << '\n';
}
