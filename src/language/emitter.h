// Writes the ops of one func or go body. It knows no types: see Overload. The members are defined
// in emit_funcs.cc, emit_statements.cc, emit_expressions.cc, emit_calls.cc and emit_channels.cc.
#pragma once

#include <span>

#include "language/captures.h"
#include "language/op_lists.h"
#include "language/unit.h"

namespace sluice::language {

using Names = std::vector<std::string>;

// What the blocks of one file share.
struct FileContext {
  const Tokens& tokens;
  Unit& unit;
  Errors& errors;
  std::unordered_map<std::string, const proto::BlockDesc*> blocks;
  std::unordered_map<std::string, int> numbered_bodies;  // The last number after each stem.
  std::unordered_set<std::string> quoted_names;          // No temporary may take one of these.
};

class BlockEmitter {
 public:
  BlockEmitter(FileContext& file, proto::BlockDesc& block, BlockEmitter* outer = nullptr);

  void func(const Func& func);

 private:
  // Where an expression's values go. There is no variable for a statement that drops them.
  struct Destination {
    Span span;  // What messages about the last op mark.
    Names names;
    std::string ok;
  };
  // An index or a slice, with its operands computed.
  struct Selector {
    const Expression* written;
    Span span;  // From the start of what is indexed.
    int axis;
    bool is_last;
    Names operands;
  };
  // A variable, or a part of one.
  struct Place {
    std::string variable;
    std::vector<Selector> selectors;
  };
  // What a case of a select waits on.
  struct ChannelUse {
    std::string operand;
    bool is_list = false;
    std::string index;
  };

  // emit_funcs.cc
  [[noreturn]] void refuse(Span span, const std::string& cause) const;
  Position position(Span span) const { return file_.tokens.position_of(span); }
  proto::OpDesc& add_op(Span span);
  proto::OpDesc& add_kernel(const Destination& to, const std::string& kernel, const Names& args);
  void overload(google::protobuf::Message& message, Overload overload);
  void inside(OpDescs& ops, FunctionRef<void()> emit);
  // A variable for the value of the text at `span`. It is free again after the statement.
  std::string temporary(Span span);
  // A variable that is never reused.
  std::string private_variable(std::string_view about);
  std::string written(const Expression& target);
  Names written(std::span<const Expression> targets);
  void go_body(const Statement& statement);

  // emit_statements.cc
  void statements(const Statements& list);
  void statements_into(OpDescs& ops, const Statements& list);
  void statement(const Statement& one);
  void assign(std::span<const Expression> targets, std::span<const Expression> values, Span span);
  void assign_in_parallel(std::span<const Expression> targets, std::span<const Expression> values);
  // Returns `operand`, or a copy of it if it is in `changed`, and so will be assigned before its
  // use.
  std::string fixed(const std::string& operand, Span span,
                    const std::unordered_set<std::string>& changed);
  Place fixed_place(const Expression& target, const std::unordered_set<std::string>& changed);
  void update(const Statement& one);
  void if_chain(const Statement& one, size_t from);
  void long_if_chain(const Statement& one);
  void pick_branch(const Statement& one, const std::string& chosen, size_t from, size_t to);
  void counted_loop(const Statement& one);
  void loop(const Statement& one);
  void range(const Statement& one);
  void range_over_items(const Statement& one);
  void scope(const Statement& one);
  void jump(proto::Jump kind, Span span);
  void return_statement(const Statement& one);

  // emit_expressions.cc
  std::string operand(const Expression& value);
  Names operands(std::span<const Expression> values);
  void compute(const Expression& value, Destination to);
  void expect_results(const Destination& to, size_t count) const;
  void constant(const Destination& to, proto::TensorDesc value);
  void binary(const Destination& to, std::string_view symbol, const Names& args);
  void short_circuit(const Expression& value, const Destination& to);
  void stack(const Expression& array, const Destination& to);
  Place place_of(const Expression& value);
  void load(const Destination& to, std::string whole, std::span<const Selector> selectors);
  std::string positions_in(const std::string& whole, const Selector& slice);
  void store(const std::string& whole, std::span<const Selector> selectors,
             const std::string& value, Span span);

  // emit_calls.cc
  void call(const Expression& value, Destination to);
  void kernel_call(const Expression& value, const Destination& to);
  Names block_arguments(const Expression& value);
  void built_in(const Expression& value, const Destination& to);
  void expect_arguments(const Expression& value, size_t least, size_t most) const;
  void print_or_fail(const Expression& value, Span span);
  void make(const Expression& value, const Destination& to);
  void link(const Expression& value, const Destination& to);
  void collective(const Expression& value, const Destination& to);
  template <class Desc>
  Desc sized_channel(const Expression& type, const Expression* capacity);

  // emit_channels.cc
  ChannelUse channel_use(const Expression& value);
  Names message(const Expression& value, bool& is_copy);
  std::string only_ok(const Destination& to) const;
  void send(const Expression& value, const Destination& to);
  void receive(const Expression& value, const Destination& to);
  void for_each(const Statement& one);
  void select(const Statement& one);
  void select_action(const Statement& one, proto::SelectCase& desc);

  FileContext& file_;
  proto::BlockDesc& block_;
  Captures captures_;
  OpDescs* ops_;
  const Func* func_ = nullptr;                        // Null for a go body.
  std::unordered_map<std::string, int> temporaries_;  // Of this statement, by their text.
  Names counters_;  // The variables that enclosing loops assign in each iteration.
  int private_variables_ = 0;
};

void set_integers(proto::OpDesc& kernel, const std::string& name, std::span<const int64_t> values);
inline void set_integer(proto::OpDesc& kernel, const std::string& name, int64_t value) {
  set_integers(kernel, name, {&value, 1});
}

}  // namespace sluice::language
