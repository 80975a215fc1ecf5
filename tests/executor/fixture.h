#pragma once

#include <gtest/gtest.h>

#include "sluice/executor.h"
#include "support/programs.h"

namespace sluice::text {

// Reruns each test on several numbers of workers.
class OnWorkers : public testing::TestWithParam<int> {
 protected:
  // What the program prints and then its results, joined by "; ".
  std::string run(const std::string& main, const std::string& others = "", Feeds feeds = {}) {
    return run(program(main, others), std::move(feeds));
  }
  std::string run(const Program& given, Feeds feeds = {}) {
    std::string output;
    const auto add = [&](std::string_view line) {
      output += (output.empty() ? "" : "; ") + std::string(line);
    };
    for (const auto& [name, value] : executor_.run(given, std::move(feeds), {.on_print = add})) {
      add(name + " = " + to_string(value));
    }
    return output;
  }

  template <class E>
  testing::AssertionResult ends_with(const std::string& main, const std::string& others,
                                     Names parts) {
    return throws<E>([&] { run(main, others); }, parts);
  }

  Executor executor_{{.workers = GetParam(), .log_level = LogLevel::kError}};
};

// Sends 0 to n - 1.
inline const std::string kCount =
    block("count", param("c", kInts) + param("n") + repeat("n", send("c", {"i"})));
inline const std::string kSpin = block("spin", forever(""));
inline const std::string kWait = block("wait", param("c", kInts) + recv("c", {}));

}  // namespace sluice::text
