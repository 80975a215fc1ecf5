// The ranks that one helper is placed on.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "builder/stages/emit.h"
#include "sluice/distributed.h"

namespace sluice::parallel {

// With a local placement there is one rank, however many run the program, and no op is emitted that
// needs others. Each `purpose` becomes a name that no other helper uses.
class Ranks {
 public:
  Ranks(Builder& b, Placement placement, std::string_view helper, Origin origin);

  bool is_local() const { return prefix_.empty(); }
  const Var& own() const { return own_; }
  const Var& count() const { return count_; }
  // Only that rank runs `body`.
  void on(const Operand& rank, const Function& body) const;

  std::vector<Var> sum(std::string_view purpose, const std::vector<Var>& values,
                       Origin origin) const;
  // Overwrites the variables with what they hold on `rank`.
  void copy_from(const Operand& rank, std::string_view purpose, const std::vector<Var>& variables,
                 Origin origin) const;
  void wait_for_all(std::string_view purpose, Origin origin) const;
  // Fails the run unless the scalar is the same on all ranks.
  void check_same(const Var& value, std::string_view what, Origin origin) const;

  // Not for a local placement.
  Var link_to(const Operand& rank, std::string_view purpose, const std::vector<Type>& elements,
              int capacity, Origin origin) const;
  Var link_from(const Operand& rank, std::string_view purpose, const std::vector<Type>& elements,
                int capacity, Origin origin) const;

 private:
  std::string name(std::string_view purpose) const { return prefix_ + std::string(purpose); }

  std::string prefix_;
  Var own_;
  Var count_;
};

// Numbered channels that any rank may send to. Box i is read on rank i modulo the number of ranks.
// One block for each other rank delivers its messages, and waits if a box is full, so `capacity`
// must hold all that can be under way or one box delays the others.
class Mailboxes {
 public:
  Mailboxes(const Ranks& ranks, const std::string& purpose, const std::vector<Type>& elements,
            const Var& count, const Var& capacity, Origin origin);

  // The channel of a box on this rank.
  Var inbox(const Var& box) const;
  // Sends copies. After close(), post() fails the run and try_post() drops them.
  void post(const Var& box, const std::vector<Var>& values, Origin origin) const;
  void try_post(const Var& box, const std::vector<Var>& values) const;
  // Each rank closes its own boxes and links.
  void close(Origin origin) const;

 private:
  void route(const Var& box, const std::vector<Var>& values, bool may_be_closed,
             Origin origin) const;

  Builder& b_;
  Ranks ranks_;
  Var own_count_;
  Tuples boxes_;
  Tuples links_;  // To the next rank, the one after it, and so on around the ring.
  Origin origin_;
};

}  // namespace sluice::parallel
