// `cpp_blocks WORKLOAD N` runs a channel workload on C++ blocks, and prints the same result as
// peers/boost_channels.cc.
#include <iostream>
#include <map>
#include <string>

#include "sluice/builder.h"
#include "sluice/executor.h"
#include "sluice/kernels.h"

namespace {

using In = sluice::Receiver<int64_t>;
using Out = sluice::Sender<int64_t>;
using sluice::Var;

void relay(const In& in, const Out& out) {
  for (const int64_t value : in) out.send(value + 1);
  out.close();
}

int64_t rally(const Out& ping, const In& pong, int64_t n) {
  int64_t value = 0;
  for (int64_t i = 0; i < n; ++i) {
    ping.send(value);
    value = pong.recv().value_or(0);
  }
  return value;
}

template <int Capacity>
Var ping_pong(sluice::Builder& b, int64_t n) {
  const Var ping = b.channel({sluice::DType::kInt64}, Capacity);
  const Var pong = b.channel({sluice::DType::kInt64}, Capacity);
  b.start("relay", {ping, pong});
  return b.call("rally", {ping, pong, n})[0];
}

Var daisy_chain(sluice::Builder& b, int64_t n) {
  const Var first = b.channel({sluice::DType::kInt64});
  const Var last = b.var(first);
  b.repeat(n, [&] {
    const Var next = b.channel({sluice::DType::kInt64});
    b.start("relay", {last, next});
    last.assign(next);
  });
  b.send(first, {1});
  return b.recv(last);
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, Var (*)(sluice::Builder&, int64_t)> workloads{
      {"ping_pong", ping_pong<0>},
      {"buffered_ping_pong", ping_pong<1>},
      {"daisy_chain", daisy_chain}};
  if (argc != 3 || !workloads.contains(argv[1])) {
    std::cerr << "usage: cpp_blocks ping_pong|buffered_ping_pong|daisy_chain N\n";
    return 2;
  }
  sluice::Builder b(sluice::Kernels().add_block("relay", relay).add_block("rally", rally));
  b.result("result", workloads.at(argv[1])(b, std::stoll(argv[2])));
  std::cout << "result = " << to_string(sluice::Executor().run(b.build())["result"]) << '\n';
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
