// The ops that have run by the point that is being built, and the values that they have left. It
// keeps the builder's ops in SSA form as they are emitted.
//
// A finished loop, branch or go body is one step of the path, and so is a scope that contains
// failures; any other scope is its ops. A loop that
// is still open may yet write any variable, so it takes an argument for each outer one that it
// uses. Those that it never wrote are dropped when it is finished.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "builder/core/variables.h"
#include "sluice/var.h"

namespace sluice::building {

struct Block;

// Orders the steps. The first number is a time on the path's clock and the last is 0. The numbers
// between them place an op that was inserted among earlier ones.
using Position = std::vector<int64_t>;

struct Step {
  Ops* list = nullptr;  // Null once its op has been replaced.
  Ops::iterator op;
  Position position;
  // Set if the step is only the head of this open loop, which defines the loop's arguments, its
  // index and what it receives.
  Body* head_of = nullptr;
  // For an op with regions: the prior values of the outer variables that it reads or may not write.
  std::vector<Value*> captured;
};

// The position of the value's step. Without a step it is empty, and so sorts first.
const Position& position_of(const Value& value);

// Whether it is the argument of an open loop.
inline bool is_open_argument(const Value& value) {
  return value.is_merge && value.step != nullptr && value.step->head_of != nullptr;
}

// A block's ops or a region, either still open or finished.
struct Body {
  enum class Role {
    kBlock,
    kGo,
    kScratch,  // Like kGo, but its ops belong to no op of the parent.
    kLoop,
    kBranch,
    kScope,
  };

  // The nearest body, this one included, that does not simply run once with its parent.
  Body* unscoped() { return role == Role::kScope ? parent->unscoped() : this; }
  // The nearest one that has variables of its own at run time.
  Body* frame() { return role >= Role::kLoop ? parent->frame() : this; }
  bool contains(const Body* other) const {
    return other != nullptr && (other == this || contains(other->parent));
  }
  // For an open body and a position on the path.
  bool contains(const Position& position) const {
    return !position.empty() && position[0] >= opened_at;
  }
  Op& op() const { return *owner->op; }

  Role role;
  Body* parent;
  Block* block;
  Step* owner;  // The op that holds it, if any. Like `ops`, valid while the body is open.
  Ops* ops;
  int64_t opened_at;
  bool open = true;
  Step* last_compound = nullptr;
  std::vector<Variable*> touched;  // The variables that refer to one of its steps.

  // Vars that were empty and were first assigned here. If such a Var outlives the body, it is
  // pointed at the paired copy, which has a value only if the body ran.
  std::vector<std::pair<std::weak_ptr<Binding>, Variable*>> adopted;
  // If set, random ops inside use these keys and the body's own counter, instead of the iteration
  // numbers of the enclosing loops.
  const std::vector<Operand>* keys = nullptr;
  int64_t next_key = 0;
  // For a go body: the outer variables whose copies it means to write to.
  std::vector<const Variable*> kept_private;
  // The loop around it is a supervisor's, and not the user's.
  bool is_supervised = false;

  // The rest is for a loop.

  Step* head = nullptr;
  // Its iteration number, once something has asked for it.
  Variable* turn = nullptr;
  // A variable whose Var came from outside, was used, and was then destroyed.
  const Variable* replaced = nullptr;
  // Variables through which a gradient left the loop, each with the place that requested it.
  std::map<const Variable*, std::string> pinned;
  // The variables that it is known to write so far.
  std::set<const Variable*> written;
  // The constants behind Draft::is_unwritten().
  std::map<const Variable*, Op*> unwritten;
};

// The ops given to it are as for ir::number_values(): each write has a new value, and a read may
// name any value of its variable.
class Path {
 public:
  Path() = default;
  Path(const Path&) = delete;
  Path& operator=(const Path&) = delete;

  // Comes first, and opens the body of "main".
  void begin(Block& main, Ops& ops);
  int64_t tick() { return ++clock_; }
  // The innermost open body, and the innermost one around a step.
  Body& body() const { return *body_; }
  Body& body_at(const Position& position) const;

  // Values.

  Value* new_value(Variable* variable);
  // `typed` is the literal with its dtype, if that is known. An empty one is an absent operand.
  Value* literal(std::string text, Tensor typed = {});
  // For a variable that has no value yet: what it holds before any op writes it, as a param does.
  Value* initial_value(Variable* variable);
  // What the variable holds at the current point.
  Value* read(Variable* variable);

  // Ops. Those that are put among earlier ones may write only new variables.

  Op& append(Op op);
  Op& insert_before(const Step& step, Op op);
  Op& insert_after(const Step& step, Op op);
  Op& prepend(Body& loop, Op op);
  // The ops also write the values that the step's op did.
  void replace(Step& step, Ops ops);
  // For inserting ops that write only new variables into a finished op with regions. Call
  // add_written() for each such variable that has a value before the op, and renumber() at the end.
  void add_written(Step& step, Variable* variable);
  void renumber(Step& step);
  // For the index of an open loop and what it receives.
  void write_at_head(Body& loop, ir::Value* value) { define(value, *loop.head); }

  // Appends an op whose regions `fill` builds, and takes it back if that throws.
  void append_compound(Op op, FunctionRef<void(Step&)> fill);
  // For the op that append_compound() is building, between its regions: puts it after the ops that
  // have been appended meanwhile.
  void move_to_end(Step& step);
  // The last op of the innermost body, if it has regions.
  Step* last_compound() const;
  // Lets `fill` build more of that op's regions.
  void reopen(Step& step, FunctionRef<void()> fill);
  // Runs `fill` with `ops` as the place where ops go. `block` is given for Role::kBlock.
  Body& enter(Body::Role role, Step* owner, Ops& ops, Block* block, FunctionRef<void()> fill);

  // Ops off the path.

  // Copies ops with new values, of the variables that `rename` gives. The copies are not numbered.
  Ops copy(const Ops& ops, FunctionRef<Variable*(Variable*)> rename);
  void number(ir::Block& block);

 private:
  Value* read_at(Variable* variable, const Position& position);
  void carry_into(Body* body, Variable* variable);
  void push(Value* value, Step* step);
  void define(ir::Value* written, Step& step);
  Op& add(Ops& list, Ops::iterator op, Position position);
  void complete(Step& step);
  void number_regions(Step& step);
  void capture(Step& step);
  void note_sends(Step& step);
  static void forget(Body& body);

  std::deque<Value> values_;
  std::deque<Step> steps_;
  std::deque<Body> bodies_;
  Body* body_ = nullptr;
  int64_t clock_ = 0;
};

}  // namespace sluice::building
