// Which blocks may use which channels, found without running the program.
#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "compiler/plan.h"

namespace sluice {

struct Topology {
  // A block as one `go` op starts it, with the blocks that it calls. The entry block is the first.
  struct Actor {
    std::string name;
    bool many;  // Started in a loop, by recursion, or by such an actor.
  };

  // A channel_create op, a link's name, or a param of the entry block.
  struct Creation {
    std::string name;
    Type type;
    std::string capacity;  // An operand; empty if the host made the channel.
  };

  struct Traffic {
    bool moves = false;
    bool copies = false;
    bool signals = false;
    bool closes = false;
    bool receives = false;
  };

  std::vector<Actor> actors;
  // Channels that may share a variable, a list or a position in a message form one group. A group
  // with no creation came from the host in a message.
  std::vector<std::vector<Creation>> channels;
  std::set<std::pair<size_t, size_t>> starts;            // By starter and started.
  std::map<std::pair<size_t, size_t>, Traffic> traffic;  // By actor and channel.
};

Topology find_topology(const Compiled& program, uint32_t entry);

}  // namespace sluice
