#include "executor/items_in_hand.h"

#include <map>

#include "base/text.h"
#include "sluice/stats.h"

namespace sluice {
namespace {

std::string describe_item(const std::vector<Value>& item) {
  std::vector<std::string> values;
  for (size_t i = 1; i < item.size(); ++i) values.push_back(to_string(item[i]));
  return "item " + to_string(item[0]) + (values.empty() ? "" : " (" + join(values) + ")");
}

}  // namespace

void ItemsInHand::take_up(const Block& block, std::vector<Value> item) {
  const std::lock_guard lock(mutex_);
  is_used_.store(true, std::memory_order_relaxed);
  held_.insert_or_assign(&block, Held{std::move(item), std::chrono::steady_clock::now()});
}

void ItemsInHand::erase(const Block& block) {
  const std::lock_guard lock(mutex_);
  held_.erase(&block);
}

std::string ItemsInHand::note_for(const Block& block) const {
  const std::lock_guard lock(mutex_);
  const auto found = held_.find(&block);
  return found == held_.end() ? ""
                              : "\nnote: it was working on " + describe_item(found->second.item);
}

std::string ItemsInHand::notes_for_all() const {
  const std::lock_guard lock(mutex_);
  std::multimap<std::chrono::steady_clock::time_point, std::string> oldest_first;
  for (const auto& [block, held] : held_)
    oldest_first.emplace(held.since, describe_item(held.item));
  std::string notes;
  for (const auto& [since, item] : oldest_first) {
    const Seconds taken = std::chrono::steady_clock::now() - since;
    notes +=
        fmt::format("\nnote: a stage has been working on {} for {:.1f} s", item, taken.count());
  }
  return notes;
}

}  // namespace sluice
