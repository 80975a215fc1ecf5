#pragma once

#include <memory>
#include <span>
#include <vector>

#include "compiler/plan.h"
#include "runtime/per_worker.h"

namespace sluice {

// Each channel holds a counted reference to its origin. To avoid contention on that one count, a
// worker that makes many channels gets references with their own counts.
class LocalOrigins {
 public:
  using Reference = std::shared_ptr<const ChannelOrigin>;

  LocalOrigins(std::span<const Reference> origins, int workers)
      : origins_(origins), locals_(origins.empty() ? 0 : workers) {}

  const Reference& get(int worker, size_t index) {
    Local& local = locals_[worker];
    if (local.references.empty()) {
      if (++local.uses < kUsesBeforeCopying) return origins_[index];
      local.references.resize(origins_.size());
    }
    Reference& reference = local.references[index];
    if (!reference) {
      reference = Reference(std::make_shared<Reference>(origins_[index]), origins_[index].get());
    }
    return reference;
  }

 private:
  static constexpr int kUsesBeforeCopying = 64;

  struct Local {
    int uses = 0;
    std::vector<Reference> references;
  };

  std::span<const Reference> origins_;
  runtime::PerWorker<Local> locals_;
};

}  // namespace sluice
