// Executor and Run.
#include "running.h"

#include <unistd.h>

#include "values.h"

namespace sluice::python {
namespace {

using Path = std::filesystem::path;
using FeedsArg = std::optional<nb::typed<nb::mapping, nb::str, nb::any>>;
using ResultsDict = nb::typed<nb::dict, nb::str, nb::any>;

// Dropping it cancels the run, even if a channel still holds the handle.
struct PyRun {
  explicit PyRun(RunHandle started)
      : object(nb::cast(std::move(started))), handle(nb::inst_ptr<RunHandle>(object)) {}
  PyRun(PyRun&&) = default;
  ~PyRun() {
    if (object) handle->cancel();
  }

  nb::object object;
  RunHandle* handle;
};

struct PyExecutor {
  explicit PyExecutor(const ExecutorOptions& options) : executor(new Executor(options)) {}
  // Releases the GIL, which the executor's threads need to drop their Python thread states.
  ~PyExecutor() {
    if (is_python_closed())
      std::ignore = executor.release();
    else
      without_gil([&] { executor.reset(); });
  }

  std::unique_ptr<Executor> executor;
};

// Python's levels are 0, 10, ... 40, in the order of LogLevel.
constexpr int kLevelStep = 10;

void log_through_python(ExecutorOptions& options) {
  const nb::object logger = nb::module_::import_("logging").attr("getLogger")("sluice");
  const int least =
      (nb::cast<int>(logger.attr("getEffectiveLevel")()) + kLevelStep - 1) / kLevelStep;
  options.log_level = static_cast<LogLevel>(
      std::clamp(least, static_cast<int>(LogLevel::kDebug), static_cast<int>(LogLevel::kOff)));
  options.on_log = [log = hold(logger.attr("log"))](LogLevel level, std::string_view message) {
    later([log, level, message = std::string(message)] {
      call(log.get(),
           nb::make_tuple(static_cast<int>(level) * kLevelStep, "%s", from_text(message)));
    });
  };
}

PyRun start_run(PyExecutor& self, const Program& program, const FeedsArg& feeds, RunOptions options,
                const std::optional<nb::callable>& on_print, Taking taking) {
  const nb::object given = feeds ? nb::object(*feeds) : nb::none();
  Feeds values = to_feeds(program, options.entry, given, taking);
  const auto printer = std::make_shared<Printer>(on_print ? nb::object(*on_print)
                                                          : nb::object(nb::builtins()["print"]));
  options.on_print = [printer](std::string_view line) { printer->add(line); };
  const bool has_stats = options.stats;
  std::optional<Run> run;
  without_gil([&] { run = self.executor->start(program, std::move(values), std::move(options)); });
  PyRun started(RunHandle(std::move(*run), nb::find(program), printer, has_stats));
  if (feeds) {
    for (const nb::handle value : given.attr("values")()) {
      if (nb::isinstance<PyChannel>(value)) nb::inst_ptr<PyChannel>(value)->run = started.object;
    }
  }
  return started;
}

void save_and_stop(RunHandle& handle) {
  if (const std::shared_ptr<Run> run = handle.run()) run->save_and_stop();
}

std::string describe_run(RunHandle& handle) {
  std::string text = "no block is running";
  if (const std::shared_ptr<Run> run = handle.run()) without_gil([&] { text = run->describe(); });
  return text;
}

ResultsDict run_to_end(const PyRun& run, bool saves) {
  try {
    if (!InKernel::is_now()) run.handle->wait_for(std::nullopt);
  } catch (const nb::python_error&) {
    if (saves) {
      save_and_stop(*run.handle);
      run.handle->wait_for(std::nullopt);
    }
    throw;
  }
  return nb::borrow<nb::dict>(run.handle->results());
}

// `finish` takes the run, and whether it has a checkpoint folder.
template <class Finish>
void def_starter(nb::class_<PyExecutor>& executor, const char* name, Taking taking, Finish finish,
                 const char* doc) {
  executor.def(
      name,
      [=](PyExecutor& self, const Program& program, const FeedsArg& feeds, const std::string& entry,
          uint64_t seed, std::optional<double> timeout, const std::optional<nb::callable>& on_print,
          bool stats, const std::optional<Path>& trace, const std::string& replay,
          const std::optional<Path>& checkpoint, std::optional<double> checkpoint_every,
          bool resume) {
        RunOptions options{.entry = entry,
                           .seed = seed,
                           .timeout = std::optional<Seconds>(timeout),
                           .stats = stats,
                           .trace = trace.value_or(""),
                           .replay = replay,
                           .checkpoint = {.folder = checkpoint.value_or(""),
                                          .every = std::optional<Seconds>(checkpoint_every),
                                          .resume = resume}};
        return finish(start_run(self, program, feeds, std::move(options), on_print, taking),
                      checkpoint.has_value());
      },
      "program"_a, "feeds"_a = nb::none(), nb::kw_only(), "entry"_a = "main", "seed"_a = 0,
      "timeout"_a = nb::none(), "on_print"_a = nb::none(), "stats"_a = false,
      "trace"_a = nb::none(), "replay"_a = "", "checkpoint"_a = nb::none(),
      "checkpoint_every"_a = nb::none(), "resume"_a = false, doc);
}

void bind_run(nb::module_& module) {
  const nb::class_<RunHandle> handle(
      module, "_RunHandle",
      collected_through<RunHandle, &RunHandle::exception, &RunHandle::program>());
  nb::class_<PyRun>(
      module, "Run", collected_through<PyRun, &PyRun::object>(), nb::is_weak_referenceable(),
      "A run in progress. It can be awaited. Dropping it, or leaving its `with`, cancels it.")
      .def(
          "wait",
          [](PyRun& self) -> ResultsDict { return nb::borrow<nb::dict>(self.handle->results()); },
          "Returns the results once all blocks have stopped, or raises what ended the run.")
      .def(
          "wait_for", [](PyRun& self, double timeout) { return self.handle->wait_for(timeout); },
          "timeout"_a, "Returns whether the run ended within this many seconds.")
      .def(
          "cancel", [](PyRun& self) { self.handle->cancel(); },
          "Tells every block to stop, and returns at once.")
      .def(
          "save_and_stop",
          [](PyRun& self) {
            save_and_stop(*self.handle);
            self.handle->wait_for(std::nullopt);
            return self.handle->was_saved();
          },
          "Takes a snapshot, cancels the run and waits for it. Returns whether the snapshot was "
          "saved.")
      .def(
          "describe", [](PyRun& self) { return from_text(describe_run(*self.handle)); },
          "Returns a text that says where each block is now, and what it waits for.")
      .def(
          "stats", [](PyRun& self) { return from_text(self.handle->stats()); },
          "Returns tables of where the run has spent its time so far. Needs `stats=True`.")
      .def("__enter__", [](nb::handle_t<PyRun> self) { return self; })
      .def("__exit__", [](PyRun& self, const nb::args& /*exception*/) { self.handle->cancel(); })
      .def(
          "__await__",
          [](nb::handle self) {
            return package_module("_waiting").attr("wait")(self).attr("__await__")();
          },
          nb::sig("def __await__(self) -> collections.abc.Generator[typing.Any, None, dict[str, "
                  "typing.Any]]"))
      // Returns a duplicate for the caller to close, since the run closes its own when destroyed.
      .def("_descriptor", [](PyRun& self) -> std::optional<int> {
        const std::shared_ptr<Run> run = self.handle->run();
        return run ? std::optional(dup(run->descriptor())) : std::nullopt;
      });
}

}  // namespace

void bind_running(nb::module_& module) {
  bind_run(module);
  const ExecutorOptions defaults;
  nb::class_<PyExecutor> executor(
      module, "Executor",
      "Owns worker threads and the plans compiled so far. Any number of threads may use it.");
  executor.def(
      "__init__",
      [](PyExecutor* self, int workers, int blocking_threads, int cached_plans,
         int64_t memory_limit, bool optimize, bool native_code, bool mixed_precision) {
        ExecutorOptions options{.workers = workers,
                                .blocking_threads = blocking_threads,
                                .cached_plans = cached_plans,
                                .memory_limit = memory_limit,
                                .optimize = optimize,
                                .native_code = native_code,
                                .mixed_precision = mixed_precision};
        log_through_python(options);
        new (self) PyExecutor(options);
      },
      "workers"_a = defaults.workers, nb::kw_only(),
      "blocking_threads"_a = defaults.blocking_threads, "cached_plans"_a = defaults.cached_plans,
      "memory_limit"_a = defaults.memory_limit, "optimize"_a = defaults.optimize,
      "native_code"_a = defaults.native_code, "mixed_precision"_a = defaults.mixed_precision,
      "`workers=0` means one for each core. At most `blocking_threads` Python kernels run at "
      "once.\n"
      "`memory_limit` is in bytes, and 0 means no limit. Messages go to the logger \"sluice\", "
      "whose\n"
      "level is read once, here.");
  executor.def_prop_ro(
      "workers", [](PyExecutor& self) { return self.executor->workers(); },
      "The number of threads that run blocks.");
  def_starter(
      executor, "run", Taking::kBorrow, run_to_end,
      "Runs a program, and returns its results by name. Fed arrays are read in place.\n\n"
      "`timeout` is in seconds. `on_print` takes each printed line, in place of print(). `trace` "
      "is a\n"
      "file for a Chrome trace, and `replay` a token from explore(). With a `checkpoint` folder,\n"
      "Ctrl-C takes a snapshot first, and `resume=True` continues from the newest one.");
  def_starter(
      executor, "start", Taking::kLock, [](PyRun run, bool /*saves*/) { return run; },
      "Like run(), but returns a Run at once. Keep the Run, since dropping it cancels the run. A\n"
      "fed NumPy array is read-only for as long as sluice uses it.");
}

}  // namespace sluice::python
