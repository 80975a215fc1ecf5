#include "executor/plan_cache.h"

#include "native/code.h"

namespace sluice {

std::shared_ptr<const Plan> PlanCache::get(const Program& program) {
  const ProgramBody& body = ProgramBody::of(program);
  const Key key{body.source->fingerprint, body.kernels.get()};
  std::unique_lock lock(mutex_);
  if (const auto found = by_key_.find(key); found != by_key_.end()) {
    newest_first_.splice(newest_first_.begin(), newest_first_, found->second);
    return found->second->second;
  }

  // Compile without the lock, so that a large program does not delay other runs.
  lock.unlock();
  std::shared_ptr<Plan> plan = compile(program, optimize_).plan;
  if (native_code_) native::add_code(*plan);
  ++compilations_;
  lock.lock();
  if (!by_key_.contains(key)) {
    newest_first_.emplace_front(key, plan);
    by_key_.emplace(key, newest_first_.begin());
  }
  if (by_key_.size() > capacity_) {
    by_key_.erase(newest_first_.back().first);
    newest_first_.pop_back();
  }
  return plan;
}

}  // namespace sluice
