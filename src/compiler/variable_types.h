#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "ir/ir.h"

namespace sluice {

// Thrown at a use of a variable whose assignment had an error that is already reported.
struct FollowsFromError {};

// What is known of the types of one block's variables, as its ops are visited in order. Kind, dtype
// and rank are fixed once. Sizes follow the assignments. Each value takes the type that its
// variable has where it is read or written.
class VariableTypes {
 public:
  // By the numbers of variables.
  using Types = std::map<uint32_t, Type>;
  // What later ops reveal about earlier ones. The block is revisited with this knowledge until
  // nothing more is learnt.
  struct Hindsight {
    Types lists;  // Of variables that are first assigned an empty list.
    // For each loop, the variables whose sizes differ between iterations.
    std::map<const ir::Op*, Types> loops;
    bool grew = false;
  };

  VariableTypes(const ir::Block& block, Hindsight& hindsight);

  // Throws Error, suggesting the nearest name, if no earlier op has assigned the variable.
  const Type& read(ir::Value& value) const;
  const std::optional<Type>& type_of(const ir::Value& value) const;
  // Fixes the type without giving a value. Throws Error if it has another already.
  void declare(const ir::Variable& variable, const Type& type);
  void assign(ir::Value& value, const Type& type);
  void assign_after_error(const ir::Op& op);

  // Visits branches that each start from the sizes known now. Afterwards a size stays known only if
  // every assignment in the branches agrees with it. Returns the variables that lost known sizes.
  std::vector<uint32_t> branches(size_t count, const std::function<void(size_t)>& visit);
  void loop(const ir::Op& op, const std::function<void()>& visit_body);

  void mark_provisional(const ir::Value& value) { known(value).provisional = true; }
  // If the variable is provisional and `wanted` is a different list type, it takes that type.
  void settle(const ir::Variable& variable, const Type& wanted);

 private:
  struct Known {
    bool met = false;          // An earlier op assigns it.
    std::optional<Type> type;  // Absent after an error.
    bool sizes_known = false;  // Whether some path to here has assigned it.
    // Holds an empty list whose element type no op has settled yet.
    bool provisional = false;
  };
  struct Change {
    uint32_t number;
    Type type;
    bool sizes_known;
  };

  Known& known(const ir::Value& value) { return known_[value.variable->number]; }
  void set_sizes(uint32_t number, const Type& type);

  const ir::Block& block_;
  std::vector<Known> known_;
  std::vector<Change> undo_;
  int open_branches_ = 0;
  Hindsight& hindsight_;
};

}  // namespace sluice
