// The kernels through which a loader's stages reach their trails. Only a loader's program has them.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "builder/stages/trail.h"
#include "kernels/registry.h"

namespace sluice {

// (pass, stage, a, b): Trail::answer(), as a vector.
inline constexpr const char* kAskTrail = "loader.ask";
// (id, values...): the block has this item in hand. Without arguments, it has none.
inline constexpr const char* kWorkOnItem = "loader.work_on";
// Each of these is followed by a reader's kind. The first two are (pass, stage, reader), for
// ReaderTrail's functions. The last is (reader, place), and gives a reader that is there.
inline constexpr const char* kLeadReader = "loader.lead_";
inline constexpr const char* kReaderHasRead = "loader.has_read_";
inline constexpr const char* kMoveReader = "loader.move_";

struct PassTrails {
  std::mutex mutex;
  std::vector<std::unique_ptr<Trail>> stages;
};

// The kernels find a pass here, by the number that its run was fed. Thread-safe.
class OpenPasses {
 public:
  int64_t add(const std::shared_ptr<PassTrails>& trails);
  // Throws Cancelled if the pass has been dropped.
  std::shared_ptr<PassTrails> find(int64_t number);

 private:
  std::mutex mutex_;
  std::map<int64_t, std::weak_ptr<PassTrails>> passes_;
  int64_t last_ = 0;
};

void add_loader_kernels(Registry& registry, const std::shared_ptr<OpenPasses>& passes);

}  // namespace sluice
