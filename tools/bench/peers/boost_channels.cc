// The channel workloads on Boost.Fiber's own channels and scheduler, on one thread, where they are
// fastest: `boost_channels WORKLOAD N` prints the same result as WORKLOAD in programs/workloads.
#include <boost/fiber/buffered_channel.hpp>
#include <boost/fiber/fiber.hpp>
#include <boost/fiber/fixedsize_stack.hpp>
#include <boost/fiber/unbuffered_channel.hpp>

#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <map>
#include <string>

namespace {

// A buffered channel's size must be a power of two, and it holds one fewer.
using Buffered = boost::fibers::buffered_channel<int64_t>;
using Unbuffered = boost::fibers::unbuffered_channel<int64_t>;

template <class Body>
void go(Body body, boost::fibers::launch policy = boost::fibers::launch::post) {
  constexpr size_t kStackBytes = size_t{16} << 10;
  boost::fibers::fiber(policy, std::allocator_arg, boost::fibers::fixedsize_stack(kStackBytes),
                       body)
      .detach();
}

template <class Channel>
void relay(Channel& in, Channel& out) {
  for (const int64_t value : in) out.push(value + 1);
  out.close();
}

void count(Buffered& out, int64_t n) {
  for (int64_t i = 0; i < n; ++i) out.push(i);
}

int64_t drain(Buffered& in) {
  int64_t sum = 0;
  for (const int64_t value : in) sum += value;
  return sum;
}

// As in Go, blocks are left waiting when the result is known, so their channels are never freed.
template <class Channel, class... Args>
Channel& make(Args... args) {
  return *new Channel(args...);
}

template <class Channel, size_t... Size>
int64_t ping_pong(int64_t n) {
  auto& ping = make<Channel>(Size...);
  auto& pong = make<Channel>(Size...);
  go([&] { relay(ping, pong); });
  int64_t value = 0;
  for (int64_t i = 0; i < n; ++i) {
    ping.push(value);
    value = pong.value_pop();
  }
  return value;
}

int64_t pipeline(int64_t n) {
  Buffered* last = &make<Buffered>(64);
  go([last, n] {
    count(*last, n);
    last->close();
  });
  for (int stage = 0; stage < 8; ++stage) {
    Buffered* next = &make<Buffered>(64);
    go([last, next] { relay(*last, *next); });
    last = next;
  }
  return drain(*last);
}

int64_t many_to_many(int64_t n) {
  auto& work = make<Buffered>(128);
  auto& sums = make<Unbuffered>();
  int producing = 4;
  for (int i = 0; i < 4; ++i) {
    go([&] { sums.push(drain(work)); });
    go([&] {
      count(work, n);
      if (--producing == 0) work.close();
    });
  }
  int64_t total = 0;
  for (int i = 0; i < 4; ++i) total += sums.value_pop();
  return total;
}

int64_t sieve(int64_t n) {
  Unbuffered* last = &make<Unbuffered>();
  go([last] {
    for (int64_t i = 2;; ++i) last->push(i);
  });
  int64_t prime = 0;
  for (int64_t i = 0; i < n; ++i) {
    prime = last->value_pop();
    Unbuffered* next = &make<Unbuffered>();
    go([last, next, prime] {
      for (const int64_t value : *last) {
        if (value % prime != 0) next->push(value);
      }
    });
    last = next;
  }
  return prime;
}

void spawn_node(Buffered& parent, int64_t first, int64_t size) {
  int64_t sum = first;
  if (size > 1) {
    Buffered children(16);
    for (int64_t i = 0; i < 10; ++i) {
      // Depth first, or a million stacks would exist at once.
      go([&, i] { spawn_node(children, first + i * (size / 10), size / 10); },
         boost::fibers::launch::dispatch);
    }
    sum = 0;
    for (int i = 0; i < 10; ++i) sum += children.value_pop();
  }
  parent.push(sum);
}

int64_t spawn_tree(int64_t n) {
  auto& root = make<Buffered>(16);
  go([&] { spawn_node(root, 0, n); });
  return root.value_pop();
}

int64_t daisy_chain(int64_t n) {
  auto& started = make<Unbuffered>();
  auto& first = make<Unbuffered>();
  Unbuffered* last = &first;
  for (int64_t i = 0; i < n; ++i) {
    Unbuffered* next = &make<Unbuffered>();
    go([&started, last, next] {
      started.push(0);
      next->push(last->value_pop() + 1);
    });
    started.value_pop();
    last = next;
  }
  first.push(1);
  return last->value_pop();
}

}  // namespace

int main(int argc, char** argv) try {
  const std::map<std::string, int64_t (*)(int64_t)> workloads{
      {"ping_pong", ping_pong<Unbuffered>},
      {"buffered_ping_pong", ping_pong<Buffered, 2>},
      {"pipeline", pipeline},
      {"many_to_many", many_to_many},
      {"sieve", sieve},
      {"spawn_tree", spawn_tree},
      {"daisy_chain", daisy_chain}};
  if (argc != 3 || !workloads.contains(argv[1])) {
    std::cerr << "usage: boost_channels WORKLOAD N\n";
    return 2;
  }
  std::cout << "result = " << workloads.at(argv[1])(std::strtoll(argv[2], nullptr, 10)) << '\n'
            << std::flush;
  // Boost would wait for the fibers that are left.
  std::_Exit(0);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
