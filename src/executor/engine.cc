#include "executor/engine.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <algorithm>

#include "base/fail.h"
#include "base/limits.h"
#include "base/machine.h"
#include "executor/ranks/transport.h"
#include "kernels/math/vectorize.h"

namespace sluice {
namespace {

int option_within(std::string_view name, int value, int least, int most) {
  if (value < least || value > most) {
    fail<InvalidInput>("{} must be from {} to {}, not {}", name, least, most, value);
  }
  return value;
}

int worker_count(const ExecutorOptions& options) {
  const Transport* transport = Transport::of(options.communicator);
  const int sharers = transport == nullptr ? 1 : transport->ranks_on_these_cores;
  if (options.workers == 0) return std::clamp(usable_cores() / sharers, 1, limits::kWorkers);
  return option_within("workers", options.workers, 1, limits::kWorkers);
}

Ref<MemoryBudget> budget_for(int64_t limit, const Engine* outer) {
  if (limit < 0) fail<InvalidInput>("memory_limit must be 0 or more, not {}", limit);
  if (limit == 0) return {};
  return outer != nullptr ? Ref<MemoryBudget>::share(outer->scheduler.memory())
                          : Ref<MemoryBudget>::make(limit);
}

spdlog::level::level_enum spdlog_level(LogLevel level) {
  switch (level) {
    case LogLevel::kTrace:
      return spdlog::level::trace;
    case LogLevel::kDebug:
      return spdlog::level::debug;
    case LogLevel::kInfo:
      return spdlog::level::info;
    case LogLevel::kWarning:
      return spdlog::level::warn;
    case LogLevel::kError:
      return spdlog::level::err;
    case LogLevel::kOff:
      break;
  }
  return spdlog::level::off;
}

}  // namespace

Engine::Engine(const ExecutorOptions& options, bool simulated, const Engine* outer)
    : communicator(options.communicator),
      mixed_precision(options.mixed_precision && has_bfloat16_products()),
      plans(option_within("cached_plans", options.cached_plans, 0, INT32_MAX), options.optimize,
            options.native_code && !simulated),
      worker_spaces(worker_count(options)),
      worker_spares(worker_spaces.size()),
      blocking_turns(1, option_within("blocking_threads", options.blocking_threads, 1,
                                      limits::kBlockingThreads)),
      scheduler(simulated ? runtime::Scheduler::kSimulated : static_cast<int>(worker_spaces.size()),
                budget_for(options.memory_limit, outer)),
      log_level_(options.log_level),
      on_log_(options.on_log),
      logger_(std::make_unique<spdlog::logger>("sluice",
                                               std::make_shared<spdlog::sinks::stderr_sink_mt>())) {
  logger_->set_level(spdlog_level(log_level_));
  // A warning's text already has its location and severity. Timestamps help only when tracing.
  const std::string rank =
      communicator.rank_count() > 1 ? fmt::format("rank {}: ", communicator.rank()) : "";
  logger_->set_pattern(rank + (logs(LogLevel::kInfo) ? "[%T.%e %l] %v" : "%v"));
  log(LogLevel::kInfo, fmt::format("started {} workers", scheduler.workers()));
  if (options.mixed_precision && !mixed_precision) {
    log(LogLevel::kWarning,
        "warning: mixed precision needs a processor with AVX-512 BF16, so products stay FLOAT32");
  }
}

Engine::~Engine() { pool->close(); }

void Engine::log(LogLevel level, std::string_view message) const {
  if (!on_log_) {
    return logger_->log(spdlog_level(level), spdlog::string_view_t(message.data(), message.size()));
  }
  if (!logs(level)) return;
  const Lending lending;
  try {
    on_log_(level, message);
  } catch (...) {
    return;  // There is nowhere to report a failure of the log callback.
  }
}

}  // namespace sluice
