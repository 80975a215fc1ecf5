// The overheads that can be seen only from inside a process. Given PROGRAM FEED.npy WORKERS, it
// times the runs of an imported model with one feed instead.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <ctime>
#include <iostream>
#include <string>
#include <vector>

#include "sluice/executor.h"
#include "sluice/tensor_files.h"

namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
  return sluice::Seconds(Clock::now() - start).count();
}

void cached_run(sluice::Executor& executor) {
  const auto program = sluice::Program::parse(R"(blocks { name: "main" })");
  constexpr int kRuns = 50'000;
  executor.run(program);
  const Clock::time_point start = Clock::now();
  for (int i = 0; i < kRuns; ++i) executor.run(program);
  std::cout << "microseconds for a cached run = " << seconds_since(start) / kRuns * 1e6 << '\n';
}

void sleeping_run(sluice::Executor& executor) {
  const auto program = sluice::Program::parse(
      R"(blocks { name: "main" ops { for_loop { count: "20" ops { sleep { ms: "100" } } } } })");
  const Clock::time_point start = Clock::now();
  const std::clock_t cpu_start = std::clock();
  executor.run(program);
  const double cpu_seconds = static_cast<double>(std::clock() - cpu_start) / CLOCKS_PER_SEC;
  std::cout << "percent of a core while asleep = " << 100 * cpu_seconds / seconds_since(start)
            << '\n';
}

// "main" wakes a block and goes straight into a long kernel. The block prints how late it ran.
void wake_behind_long_kernel(sluice::Executor& executor) {
  const auto program = sluice::Program::parse(R"(
    blocks {
      name: "main"
      ops { channel_create { out: "sent" elements { dtype: FLOAT64 } } }
      ops { go { block: "woken" args: "sent" } }
      ops { kernel { type: "fill" args: ["1.0", "4000000"] out: "x" } }
      ops {
        for_loop {
          count: "101"
          ops { sleep { ms: "2" } }
          ops { kernel { type: "now" out: "then" } }
          ops { channel_send { channel: "sent" values: "then" } }
          ops { kernel { type: "mod" args: ["x", "7.0"] out: "x" } }
        }
      }
    }
    blocks {
      name: "woken"
      params { name: "sent" type { channel { elements { dtype: FLOAT64 } } } }
      ops {
        for_each {
          channel: "sent"
          out: "then"
          ops { kernel { type: "now" out: "now" } }
          ops { kernel { type: "sub" args: ["now", "then"] out: "late" } }
          ops { print { values: "late" } }
        }
      }
    })");
  std::vector<double> delays;
  executor.run(program, {}, {.on_print = [&](std::string_view line) {
                 delays.push_back(std::stod(std::string(line)));
               }});
  std::ranges::sort(delays);
  std::cout << "milliseconds until a block readied before a long kernel runs, median = "
            << delays[delays.size() / 2]
            << "\nthe same, 95th percentile = " << delays[delays.size() * 95 / 100] << '\n';
}

void repeated_runs(const char* file, const char* feed, int workers) {
  const auto program = sluice::Program::load(file);
  const sluice::Feeds feeds{{program.params().at(0).name, sluice::load_tensor(feed)}};
  sluice::Executor executor({.workers = workers});
  std::vector<double> times;
  for (const Clock::time_point begin = Clock::now();
       times.size() < 10 || seconds_since(begin) < 0.5;) {
    const Clock::time_point start = Clock::now();
    executor.run(program, feeds);
    times.push_back(seconds_since(start) * 1000);
  }
  double squares = 0;
  const sluice::Tensor result = executor.run(program, feeds)["fetch0"].tensor();
  for (const double value : result.values<float>()) squares += value * value;
  std::cout << "norm = " << std::sqrt(squares) << '\n';
  std::cout << "first_ms = " << times[0] << '\n';
  std::ranges::sort(times);
  std::cout << "median_ms = " << times[times.size() / 2] << '\n';
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc == 4) {
    repeated_runs(argv[1], argv[2], std::stoi(argv[3]));
    return 0;
  }
  sluice::Executor executor;
  cached_run(executor);
  sleeping_run(executor);
  wake_behind_long_kernel(executor);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
