#pragma once

#include "kernels/context.h"

namespace sluice {

// For calling kernels without effects outside a run, on the calling thread.
class OfflineHost final : public KernelHost {
 public:
  uint64_t seed() const override { return 0; }
  double now_ms() const override { return 0; }
  int workers() const override { return 1; }
  void progress(std::string_view /*line*/) override {}
  void warn(std::string_view /*message*/) override {}
  bool stopping() const override { return false; }
  BufferPool* pool() override { return nullptr; }
  Workspace& workspace() override { return workspace_; }
  void charge(int64_t /*work*/) override {}
  void parallel_for(int64_t pieces, Piece piece) override {
    for (int64_t i = 0; i < pieces; ++i) piece(i, workspace_);
  }

 private:
  Workspace workspace_;
};

}  // namespace sluice
