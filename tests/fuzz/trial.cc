#include "fuzz/trial.h"

#include <map>

#include "base/fail.h"
#include "executor/run_state.h"
#include "fuzz/targets.h"
#include "kernels/map/kind.h"
#include "kernels/registry.h"
#include "runtime/simulation.h"
#include "sluice/tensor_files.h"
#include "support/scratch.h"

namespace sluice::fuzz {
namespace {

// Null for a kind that has no file.
const std::string* file_to_read(const std::string& kind) {
  static const Scratch kFolder;
  static const std::map<std::string, std::string> kFiles = [] {
    save_tensor(kFolder / "rows.npy", Tensor::zeros(DType::kInt64, {4, 2}));
    return std::map<std::string, std::string>{
        {"csv_reader", kFolder.write("rows.csv", "a,b\n1,2\n3,4\n5,6\n7,8\n")},
        {"npy_reader", kFolder / "rows.npy"},
        {"line_reader", kFolder.write("lines.txt", "one\ntwo\r\nthree")},
        {"line_writer", "/dev/null"}};
  }();
  return kFiles.contains(kind) ? &kFiles.at(kind) : nullptr;
}

std::shared_ptr<const Registry> kernels_without_files() {
  auto registry = std::make_shared<Registry>();
  std::map<std::string, Registry::Restore> kinds;
  for (const auto& [name, original] : Registry::builtin()->kernels()) {
    Kernel kernel = *original;
    const std::string kind = kernel.args.empty() ? "" : kernel.args[0].resource;
    if (!kind.empty() && kind != kAnyMap) kinds[kind] = Registry::builtin()->resource(kind);
    // Whatever opens a file is a blocking kernel.
    if (kernel.blocking && file_to_read(kind) == nullptr) {
      kernel.compute = [](KernelContext&) { fail("files are out of bounds"); };
    }
    registry->add(std::move(kernel));
  }
  for (const auto& [kind, restore] : kinds) {
    registry->add_resource(kind, [file = file_to_read(kind), restore](std::vector<Tensor> saved) {
      if (file != nullptr && !saved.empty()) saved[0] = *file;
      return restore(saved);
    });
  }
  registry->add_resource_family([](std::string_view kind) {
    return MapKind::parse(kind) ? Registry::builtin()->resource(kind) : nullptr;
  });
  return registry;
}

}  // namespace

Program without_files(const Program& program) {
  static const std::shared_ptr<const Registry> kKernels = kernels_without_files();
  return ProgramBody::wrap({ProgramBody::of(program).source, kKernels});
}

Feeds zero_feeds(const Program& program, int64_t size) {
  Feeds feeds;
  for (const auto& [name, type, has_initial] : program.params()) {
    if (has_initial) continue;
    Shape shape;
    for (const int64_t given : type.shape()) shape.push_back(given < 0 ? size : given);
    try {
      feeds.emplace(name, zero_of(type.is_tensor() ? Type(type.dtype(), shape) : type));
    } catch (const Error& error) {
      throw InvalidInput(error.what());
    }
  }
  return feeds;
}

std::exception_ptr run_trial(const Program& program, Feeds feeds, RunOptions options,
                             uint64_t schedule, int64_t save_at) {
  constexpr int64_t kSteps = 2000;
  constexpr runtime::Time kWork = 5'000'000;  // Virtual time, other than waiting for timers.
  options.on_print = [](std::string_view) {};
  Ref<MemoryBudget> budget;
  std::exception_ptr failure;
  {
    Engine engine({.workers = 1, .memory_limit = kTrialMemory, .log_level = LogLevel::kOff}, true);
    budget = Ref<MemoryBudget>::share(engine.scheduler.memory());
    RunState run(engine, engine.plan_of(program), std::move(feeds), std::move(options));
    runtime::Simulation simulation(engine.scheduler, schedule);
    run.launch();
    for (runtime::Time work = 0;;) {
      if (simulation.steps() == save_at) run.save_and_stop();
      if (!run.aborted() && (simulation.steps() >= kSteps || work > kWork)) {
        run.ending().stop(nullptr, std::make_exception_ptr(TimedOut(run.describe_stopped_world())));
      }
      const runtime::Time before = engine.scheduler.now();
      if (!simulation.step()) break;
      const runtime::Time after = engine.scheduler.now();
      if (after != simulation.next_timer()) work += after - before;
    }
    require(run.ending().wait_until(0), "a run ends once nothing is left to do");
    failure = run.ending().failure();
  }
  require(budget->used() == 0, "a run gives back all that it took");
  return failure;
}

}  // namespace sluice::fuzz
