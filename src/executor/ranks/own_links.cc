#include "executor/ranks/own_links.h"

namespace sluice {

Ref<TypedChannel> OwnLinks::open(uint32_t link, bool sends, FunctionRef<Ref<TypedChannel>()> make) {
  const std::lock_guard lock(mutex_);
  std::deque<Half>& halves = half_open_[link];
  if (halves.empty() || halves.front().sends == sends) {
    halves.push_back({sends, Access::adopt(Type::Kind::kChannel, make().leak())});
    return Ref<TypedChannel>::share(Access::object(halves.back().channel));
  }
  auto channel = Ref<TypedChannel>::share(Access::object(halves.front().channel));
  halves.pop_front();
  return channel;
}

std::vector<OwnLinks::Half> OwnLinks::half_open() const {
  const std::lock_guard lock(mutex_);
  std::vector<Half> all;
  for (const auto& [link, halves] : half_open_) all.insert(all.end(), halves.begin(), halves.end());
  return all;
}

}  // namespace sluice
