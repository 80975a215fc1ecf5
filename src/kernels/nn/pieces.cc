#include "kernels/nn/pieces.h"

#include <algorithm>

#include "base/fail.h"

namespace sluice::dense {

void run_pieces(KernelHost& host, int64_t pieces, double work, KernelHost::Piece piece) {
  constexpr double kWorkBetweenPolls = 1 << 30;
  host.charge(static_cast<int64_t>(std::min(work * static_cast<double>(pieces), 1e15)));
  if (pieces == 1) return piece(0, host.workspace());
  const int64_t wave = std::max(static_cast<int64_t>(kWorkBetweenPolls / std::max(work, 1.0)),
                                int64_t{4} * host.workers());
  for (int64_t first = 0; first < pieces; first += wave) {
    if (first > 0 && host.stopping()) fail<Cancelled>("it was stopped");
    host.parallel_for(std::min(wave, pieces - first),
                      [&](int64_t i, Workspace& workspace) { piece(first + i, workspace); });
  }
}

void run_ranges(KernelHost& host, int64_t count, double work,
                FunctionRef<void(int64_t, int64_t)> range) {
  run_ranges(host, count, work, [&](int64_t begin, int64_t end, Workspace&) { range(begin, end); });
}

void run_ranges(KernelHost& host, int64_t count, double work,
                FunctionRef<void(int64_t, int64_t, Workspace&)> range) {
  constexpr double kWorkPerRange = 1 << 16;
  if (count == 0) return;
  const int64_t most = std::max<int64_t>(1, kWorkPerRange / std::max(work, 1.0));
  const int64_t size = ceil_div(count, ceil_div(count, most));
  run_pieces(host, ceil_div(count, size), work * static_cast<double>(size),
             [&](int64_t i, Workspace& workspace) {
               range(i * size, std::min(count, (i + 1) * size), workspace);
             });
}

}  // namespace sluice::dense
