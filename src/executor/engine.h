#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "executor/plan_cache.h"
#include "kernels/context.h"
#include "runtime/blocking_pool.h"
#include "runtime/channel.h"
#include "runtime/guarded_stack.h"
#include "runtime/scheduler.h"
#include "sluice/executor.h"

namespace spdlog {
class logger;
}

namespace sluice {

// The threads, caches and workspaces that runs share. No two executors share one.
class Engine {
 public:
  // With `outer`, it shares that engine's memory limit.
  explicit Engine(const ExecutorOptions& options, bool simulated = false,
                  const Engine* outer = nullptr);
  ~Engine();

  void log(LogLevel level, std::string_view message) const;
  LogLevel log_level() const { return log_level_; }
  const auto& on_log() const { return on_log_; }
  bool logs(LogLevel level) const { return level >= log_level_; }

  // From the cache, or compiled with its constants counted towards the memory limit.
  std::shared_ptr<const Plan> plan_of(const Program& program) {
    const UnderBudget counted(scheduler.memory());
    return plans.get(program);
  }
  int64_t memory_limit() const { return scheduler.memory() ? scheduler.memory()->limit() : 0; }

  const Communicator communicator;
  const bool mixed_precision;
  PlanCache plans;
  Ref<BufferPool> pool = Ref<BufferPool>::make();
  std::vector<Workspace> worker_spaces;
  std::vector<SpareTensors> worker_spares;

  // A semaphore with one message for each running blocking kernel. Further blocks wait here, where
  // they hold no fiber and can be cancelled.
  runtime::Channel blocking_turns;
  runtime::StackPool stacks;  // For C++ blocks.
  runtime::Scheduler scheduler;
  runtime::BlockingPool blocking;

 private:
  LogLevel log_level_;
  std::function<void(LogLevel, std::string_view)> on_log_;
  std::unique_ptr<spdlog::logger> logger_;
};

}  // namespace sluice
