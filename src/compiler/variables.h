#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "compiler/plan.h"

namespace sluice {

// Thrown at the use of a variable whose assignment was at fault, which has been reported already.
struct FollowsFromError {};

// The slots of one block and what is known of their types, as its ops are visited in order.
// Kind, dtype and rank are fixed once. Sizes follow the assignments.
class Variables {
 public:
  struct Variable {
    std::string name;          // Empty for a temporary or a literal.
    std::optional<Type> type;  // Absent after an error.
    bool sizes_known = false;  // Whether some path to here has assigned it.
    // Holds an empty list whose element type no op has settled yet.
    bool provisional = false;
    Word initial{};
    SavedSlot::Part part = SavedSlot::Part::kVariable;
    SiteId loop = 0;
  };

  // What an op reveals about the ops before it. The block is visited again, knowing that from the
  // start, until nothing more is learnt.
  struct Hindsight {
    std::map<std::string, Type> lists;  // Of variables that are first assigned an empty list.
    // For each loop, the variables whose sizes are not the same at the start of every turn.
    std::map<const proto::OpDesc*, std::map<std::string, Type>> loops;
    bool grew = false;
  };

  explicit Variables(Hindsight& hindsight);

  const std::vector<Variable>& all() const { return variables_; }
  const Variable& operator[](Slot slot) const { return variables_[slot]; }
  bool is_object(Slot slot) const;

  // Throws Error, suggesting the nearest name, if no op before has assigned it.
  Slot find(const std::string& name) const;
  std::optional<Type> type_of(const std::string& name) const;

  // Fixes the type without giving a value. Throws Error if it has another already.
  Slot declare(const std::string& name, const Type& type);
  Slot assign(const std::string& name, const Type& type);
  void assign_after_error(const std::string& name);
  Slot temporary(const Type& type);
  Slot loop_state(const Type& type, SiteId loop, SavedSlot::Part part);
  Slot literal(const Tensor& scalar);

  // Visits branches that each start from the sizes known now; afterwards a size is known only if
  // every assignment in them agrees with it.
  // Returns the variables of which less is known than before.
  std::vector<Slot> branches(int count, const std::function<void(int)>& visit);
  void loop(const proto::OpDesc& op, const std::function<void()>& visit_body);

  void mark_provisional(Slot slot) { variables_[slot].provisional = true; }
  // If the variable is provisional and `wanted` is another type of list, it becomes that one.
  void settle(Slot slot, const Type& wanted);

 private:
  struct Change {
    Slot slot;
    Type type;
    bool sizes_known;
  };

  Slot named(const std::string& name);
  void set_sizes(Slot slot, const Type& type);

  std::vector<Variable> variables_;
  std::unordered_map<std::string, Slot> by_name_;
  std::map<std::pair<DType, int64_t>, Slot> literals_;
  std::vector<Change> undo_;
  int open_branches_ = 0;
  Hindsight& hindsight_;
};

}  // namespace sluice
