// What a host's channel costs the rest of a run. Two blocks pass a number back and forth while a
// third echoes whatever the host sends.
#include <algorithm>
#include <array>
#include <chrono>
#include <iostream>
#include <string>
#include <thread>

#include "sluice/channel.h"
#include "sluice/executor.h"

namespace {

using Clock = std::chrono::steady_clock;

enum class Host { kAbsent, kIdle, kActive };

constexpr const char* kBlocks = R"(
  blocks {
    name: "main"
    ops { channel_create { out: "ping" elements { dtype: INT64 } } }
    ops { channel_create { out: "pong" elements { dtype: INT64 } } }
    ops { go { block: "relay" args: ["ping", "pong"] } }
    ops { kernel { type: "assign" args: "0" out: "v" } }
    ops {
      for_loop {
        count: "4000000"
        ops { channel_send { channel: "ping" values: "v" } }
        ops { channel_recv { channel: "pong" out: "v" } }
      }
    }
  }
  blocks {
    name: "hosted"
    params { name: "requests" type { channel { elements { dtype: INT64 } } } }
    params { name: "replies" type { channel { elements { dtype: INT64 } } } }
    ops { go { block: "relay" args: ["requests", "replies"] } }
    ops { call { block: "main" } }
    ops { channel_close { channel: "requests" } }
    ops { channel_close { channel: "replies" } }
  }
  blocks {
    name: "relay"
    params { name: "source" type { channel { elements { dtype: INT64 } } } }
    params { name: "out" type { channel { elements { dtype: INT64 } } } }
    ops {
      for_each {
        channel: "source"
        out: "v"
        ops { kernel { type: "add" args: ["v", "1"] out: "v" } }
        ops { channel_send { channel: "out" values: "v" ok: "sent" } }
      }
    }
  })";

double seconds_with(Host host, sluice::Executor& executor, const sluice::Program& program) {
  const Clock::time_point start = Clock::now();
  if (host == Host::kAbsent) {
    executor.run(program);
  } else {
    const sluice::Channel requests({sluice::DType::kInt64});
    const sluice::Channel replies({sluice::DType::kInt64});
    sluice::Run run = executor.start(program, {{"requests", requests}, {"replies", replies}},
                                     {.entry = "hosted"});
    while (host == Host::kActive && requests.send({1}) == sluice::Channel::Status::kOk &&
           replies.recv()) {
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    run.wait();
  }
  return sluice::Seconds(Clock::now() - start).count();
}

}  // namespace

int main() try {
  constexpr int kRounds = 7;
  const auto program = sluice::Program::parse(kBlocks);
  sluice::Executor executor;
  std::array best{1e9, 1e9, 1e9};
  for (int round = 0; round < kRounds; ++round) {
    for (const Host host : {Host::kAbsent, Host::kIdle, Host::kActive}) {
      double& seconds = best[static_cast<size_t>(host)];
      seconds = std::min(seconds, seconds_with(host, executor, program));
    }
  }
  std::cout << "seconds without a host channel = " << best[0]
            << "\ntimes as long with an idle one = " << best[1] / best[0]
            << "\ntimes as long with a request each millisecond = " << best[2] / best[0] << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
