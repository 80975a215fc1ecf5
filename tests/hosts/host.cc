// A host with habits, named by its argument. It prints "ok" last if all went well. The tests build
// it alone, and beside other libraries.
#include <sched.h>
#include <sluice/sluice.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <iostream>
#include <latch>
#include <thread>

extern "C" [[gnu::weak]] int omp_get_max_threads();
extern "C" [[gnu::weak]] void omp_set_num_threads(int threads);
extern "C" [[gnu::weak]] void GOMP_parallel(void (*body)(void*), void* data, unsigned threads,
                                            unsigned flags);
// Whatever else is linked in may define this, to show that its own libraries still work.
[[gnu::weak]] void use_other_libraries();

namespace {

using namespace sluice;

// A server's shape: these are destroyed after everything that was made later.
std::optional<Executor> global_executor;
std::optional<Run> global_run;

constexpr int kChosenStatus = 7;

void expect(bool holds, std::string_view what) {
  if (holds) return;
  std::cerr << "expected " << what << '\n';
  _exit(1);
}

// Reads and writes a program, and uses oneDNN for a product and for a convolution.
Program arithmetic() {
  Builder b;
  const Var x = fill(b, 1.0, {64, 64});
  b.result("product", reduce_sum(b.apply("matmul", {x, x})));
  b.result("conv", reduce_sum(b.apply(
                       "conv", {fill(b, 1.0, {1, 64, 6, 6}), fill(b, 1.0, {64, 64, 3, 3})})));
  return Program::parse(b.build().serialize(Program::Format::kJson), Program::Format::kJson);
}

void compute(Executor& executor) {
  const Results results = executor.run(Program::parse(arithmetic().serialize()));
  expect(results["product"].item<float>() == 64 * 64 * 64, "the product");
  expect(results["conv"].item<float>() == 64 * 16 * 64 * 9, "the convolution");
}

void compute_beside_others() {
  if (use_other_libraries != nullptr) use_other_libraries();
  Executor executor;
  compute(executor);
  try {
    Program::parse("blocks { nmae: 1 }");
    expect(false, "an error");
  } catch (const InvalidProgram& error) {
    expect(std::string_view(error.what()).find("nmae") != std::string::npos, "the field's name");
  }
  if (use_other_libraries != nullptr) use_other_libraries();
}

// Returns once two blocks are multiplying matrices for ever.
void start_multiplying(Executor& executor, std::optional<Run>& run) {
  Builder b;
  b.repeat(2, [&](const Var&) {
    b.go([&] {
      Var x = b.var(fill(b, 0.0, {64, 64}));
      x = b.apply("matmul", {x, x});
      b.print("", {1});
      b.loop([&] { x = b.apply("matmul", {x, x}); });
    });
  });
  b.loop([&] { b.sleep(1000); });
  const auto begun = std::make_shared<std::latch>(2);
  run = executor.start(b.build(), {}, {.on_print = [begun](auto) { begun->count_down(); }});
  begun->wait();
}

// Gives the workers time to meet whatever exit() has destroyed by then.
void exit_slowly() {
  std::atexit([] { std::this_thread::sleep_for(std::chrono::milliseconds(30)); });
}

void exit_from(const std::string& place) {
  exit_slowly();
  static std::latch started(1);
  const auto leave = [] {
    started.wait();
    std::exit(kChosenStatus);
  };
  Kernels kernels;
  kernels.add("leave", leave, {.blocking = place == "blocking"});
  Builder b(kernels);
  if (place == "callback") b.print("", {1});
  b.apply_all("leave", {});
  global_executor.emplace(ExecutorOptions{.workers = 2});
  start_multiplying(*global_executor, global_run);
  // Not flushed, so it shows that exit() ran to its end.
  std::printf("ok\n");
  static Run leaving =
      global_executor->start(b.build(), {}, {.on_print = [leave](auto) { leave(); }});
  started.count_down();
  leaving.wait();
  expect(false, "no return");
}

bool is_refused(const std::function<void()>& use) {
  try {
    use();
  } catch (const Error& error) {
    return std::string_view(error.what()).find("new Executor in the child") != std::string::npos;
  }
  return false;
}

int status_of(pid_t child) {
  int status = -1;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

void fork_while_running() {
  start_multiplying(global_executor.emplace(ExecutorOptions{.workers = 2}), global_run);
  for (int i = 0; i < 10; ++i) {
    if (const pid_t child = fork(); child != 0) {
      expect(status_of(child) == 0, "the child to end well");
      continue;
    }
    expect(is_refused([] { compute(*global_executor); }), "the executor to be refused");
    expect(is_refused([] { global_run->wait(); }), "waiting to be refused");
    expect(is_refused([] { global_run->describe(); }), "describing to be refused");
    Executor own;
    compute(own);
    std::exit(0);
  }
  compute(*global_executor);
}

void fork_with_channels() {
  const Channel shared({DType::kInt64}, 1);
  if (const pid_t child = fork(); child != 0) {
    expect(status_of(child) == 0, "a channel that no run has to work in a child");
  } else {
    _exit(shared.send({1}) == Channel::Status::kOk && shared.recv() ? 0 : 1);
  }

  Builder b;
  const Var out = b.param("out", shared.type());
  b.loop([&] { b.send(out, {1}); });
  const Program sending = b.build();
  const Run run = Executor().start(sending, {{"out", shared}});
  shared.recv();
  if (const pid_t child = fork(); child != 0) return expect(status_of(child) == 0, "a good end");
  expect(is_refused([&] { shared.recv(); }), "receiving to be refused");
  expect(is_refused([&] { Executor().run(sending, {{"out", shared}}); }), "feeding to be refused");
  expect(!shared.close(), "closing to do nothing");
  const Channel own({DType::kInt64}, 1);
  const Run own_run = Executor().start(sending, {{"out", own}});
  _exit(own.recv() ? 0 : 1);
}

void run_kernel(const std::function<void()>& function) {
  Kernels kernels;
  kernels.add("call", function);
  Builder b(kernels);
  b.apply_all("call", {});
  Executor().run(b.build());
}

void fork_in_kernel() {
  run_kernel([] {
    if (const pid_t child = fork(); child != 0) expect(status_of(child) == 1, "the child to fail");
  });
}

void throw_in_kernels() {
  for (int i = 0; i < 3; ++i) {
    try {
      run_kernel([] { throw std::runtime_error(std::to_string(1.5) + " is wrong"); });
      expect(false, "an error");
    } catch (const RunError& error) {
      expect(std::string_view(error.what()).find("is wrong") != std::string::npos, "the cause");
    }
  }
}

int cores_of_this_thread() {
  cpu_set_t mask;
  sched_getaffinity(0, sizeof(mask), &mask);
  return CPU_COUNT(&mask);
}

// The number of workers, and of the cores that kernels may use once oneDNN and OpenMP have run.
void print_cores() {
  const auto count = [](const Tensor& /*after*/) {
    if (GOMP_parallel != nullptr) GOMP_parallel([](void*) {}, nullptr, 1, 0);
    return cores_of_this_thread();
  };
  Kernels kernels;
  kernels.add("on_worker", count).add("on_thread", count, {.blocking = true});
  Builder b(kernels);
  const Var x = fill(b, 1.0, {8, 8});
  const Var product = b.apply("matmul", {x, x});
  b.result("worker", b.apply("on_worker", {product}));
  b.result("thread", b.apply("on_thread", {product}));
  const int own_before = cores_of_this_thread();
  const int workers = Executor().workers();
  const Results cores = Executor({.workers = 1}).run(b.build());
  expect(cores_of_this_thread() == own_before, "the host's thread to keep its cores");
  std::cout << workers << ' ' << cores["worker"].item<int>() << ' ' << cores["thread"].item<int>()
            << ' ';
}

void keep_openmp_threads() {
  omp_set_num_threads(3);
  expect(!explore(arithmetic(), {}, {.schedules = 2}).failure, "no failure");
  expect(omp_get_max_threads() == 3, "the host's number of OpenMP threads");
}

}  // namespace

int main(int argc, char** argv) try {
  const std::string habit = argc > 1 ? argv[1] : "compute";
  if (habit == "compute") {
    compute_beside_others();
  } else if (habit == "return_while_running") {
    exit_slowly();
    start_multiplying(global_executor.emplace(), global_run);
  } else if (habit == "exit_on_another_thread") {
    exit_slowly();
    Executor executor;
    std::optional<Run> run;
    start_multiplying(executor, run);
    std::printf("ok\n");
    std::thread([] { std::exit(0); }).join();
  } else if (habit == "keep_executor") {
    static auto* const kNeverDestroyed = new Executor;
    compute(*kNeverDestroyed);
  } else if (habit == "run_at_exit") {
    std::atexit([] { compute(*global_executor); });
    compute(global_executor.emplace());
  } else if (habit == "exit_from") {
    exit_from(argv[2]);
  } else if (habit == "fork") {
    fork_while_running();
  } else if (habit == "fork_with_channels") {
    fork_with_channels();
  } else if (habit == "fork_in_kernel") {
    fork_in_kernel();
  } else if (habit == "throw") {
    throw_in_kernels();
  } else if (habit == "cores") {
    print_cores();
  } else {
    expect(habit == "openmp_threads", "a known habit");
    keep_openmp_threads();
  }
  std::cout << "ok\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
