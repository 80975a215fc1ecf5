#include "onnx/control.h"

#include <algorithm>

#include "base/fail.h"
#include "builder/core/draft.h"
#include "onnx/tensor_terms.h"
#include "onnx/unsupported.h"
#include "tensor/type_rules.h"

namespace sluice::onnx {
namespace {

// Thrown to abandon a loop's translation when its body changes the state's types.
struct LoopTypesChanged : std::exception {};

class LoopWriting {
 public:
  LoopWriting(Writer& writer, const Term& count, const Term& condition, const Terms& state)
      : writer_(writer), count_(count), condition_(condition), initial_(state) {
    for (const Term& one : state) {
      state_types_.push_back(one.is_new_list() ? std::nullopt : std::optional(one.type()));
    }
    may_stop_ = condition.is_given() && condition.integer() != 1;
  }

  // If the body changes the types, records the new ones and throws LoopTypesChanged.
  Terms attempt(LoopBody body) {
    Builder& b = writer_.builder();
    const Origin origin = writer_.origin;
    std::vector<Var> state, lists;
    for (size_t i = 0; i < initial_.size(); ++i) {
      const Type type = state_types_[i].value_or(initial_[i].type());
      state.push_back(b.var({writer_.var_of(initial_[i], type), origin}, type));
    }
    for (const Type& item : scanned_types_.value_or(std::vector<Type>())) {
      const Type type = Type::list(item);
      lists.push_back(b.var({writer_.var_of(writer_.new_list(item.dtype()), type), origin}, type));
    }
    const Var goes_on = may_stop_ ? b.var({writer_.var_of(condition_), origin}) : Var();
    const Operand count = count_.is_given() && !count_.integer()
                              ? Operand(writer_.var_of(count_), origin)
                              : Operand(count_.is_given() ? *count_.integer() : INT64_MAX, origin);
    b.repeat(count, [&](const Var& turn) {
      writer_.in_region([&] { write_turn(body, turn, state, lists, goes_on); });
    });
    Terms results;
    for (const Var& var : state) results.push_back(writer_.wrap(var));
    for (const Var& list : lists) results.push_back(stacked(writer_.wrap(list)));
    return results;
  }

 private:
  void write_turn(LoopBody body, const Var& turn, const std::vector<Var>& state,
                  const std::vector<Var>& lists, const Var& goes_on) {
    Builder& b = writer_.builder();
    const Origin origin = writer_.origin;
    if (may_stop_) b.if_else({goes_on, origin}, {}, [&] { b.break_loop(origin); });
    Terms before;
    for (size_t i = 0; i < state.size(); ++i) {
      // A copy, since the body may return the state's variables in another order.
      before.push_back(state_types_[i] ? writer_.wrap(b.var({state[i], origin}, state[i].type()))
                                       : initial_[i]);
    }
    const Turn next = body(writer_.wrap(turn), before, writer_.constant(true));
    settle(next);
    for (size_t i = 0; i < lists.size(); ++i) {
      const Var item = writer_.var_of(next.scanned[i]);
      lists[i].assign({b.apply("sequence_insert", {lists[i], item}, {}, origin), origin});
    }
    for (size_t i = 0; i < state.size(); ++i) {
      state[i].assign({writer_.var_of(next.state[i], state[i].type()), origin});
    }
    if (may_stop_ && next.goes_on.is_given()) {
      goes_on.assign({writer_.var_of(next.goes_on), origin});
    }
  }

  void settle(const Turn& next) {
    if (next.state.size() != initial_.size()) fail("the body does not give a value for each state");
    bool changed = false;
    for (size_t i = 0; i < initial_.size(); ++i) {
      if (next.state[i].is_new_list()) continue;
      const Type& given = next.state[i].type();
      const Type before = state_types_[i].value_or(given);
      if (!same_but_for_sizes(before, given)) {
        unsupported("a loop whose state changes from {} to {}", to_string(before),
                    to_string(given));
      }
      const Type after = widen(before, given);
      changed |= state_types_[i] != after;
      state_types_[i] = after;
    }
    std::vector<Type> scanned;
    for (const Term& one : next.scanned) scanned.push_back(one.type());
    changed |= scanned != scanned_types_.value_or(std::vector<Type>());
    scanned_types_ = scanned;
    if (!may_stop_ && next.goes_on.is_given() && next.goes_on.integer() != 1) {
      may_stop_ = changed = true;
      condition_ = writer_.constant(true);
    }
    if (changed) throw LoopTypesChanged();
  }

  Term stacked(const Term& list) const {
    const Type item = list.type().elements()[0];
    const auto join = [&] {
      return Terms{call("concat_from_sequence", {list}, {{"new_axis", 1}})};
    };
    const int64_t turns = may_stop_ || !count_.is_given() ? -1 : count_.integer().value_or(-1);
    Shape whole{turns};
    Terms none{0};
    for (const int64_t size : item.shape()) {
      whole.push_back(size);
      none.emplace_back(std::max<int64_t>(size, 0));
    }
    if (turns > 0) return call("check_shape", join(), {{"shape", whole}});
    return branch(call("sequence_length", {list}) > 0, join, [&] {
      return Terms{fill(writer_.constant(Tensor::zeros(item.dtype(), {})), none)};
    })[0];
  }

  Writer& writer_;
  Term count_;
  Term condition_;
  const Terms& initial_;
  bool may_stop_;
  std::vector<std::optional<Type>> state_types_;  // Absent for a list with no item type yet.
  std::optional<std::vector<Type>> scanned_types_;
};

Term from_axis(const Term& x, const Term& axis, int first, FunctionRef<Term(int)> apply) {
  if (first == x.rank() - 1) return apply(first);
  return branch(
      axis == first, [&] { return Terms{apply(first)}; },
      [&] { return Terms{from_axis(x, axis, first + 1, apply)}; })[0];
}

}  // namespace

Terms branch(const Term& condition, Arm then, Arm otherwise, FunctionRef<void()> on_mismatch) {
  if (const std::optional<int64_t> known = condition.integer()) {
    return *known != 0 ? then() : otherwise();
  }
  Writer& writer = condition.writer();
  Builder& b = writer.builder();
  Draft& draft = Draft::of(b);
  building::Body& outer = draft.body();
  const Origin origin = writer.origin;
  std::vector<building::Variable*> merged;
  const auto store = [&](const Terms& given) {
    for (size_t i = 0; i < given.size(); ++i) {
      draft.store(merged[i], {writer.var_of(given[i], merged[i]->type), origin}, origin);
    }
  };
  const auto write_then = [&] {
    const Terms given = then();
    for (const Term& one : given) merged.push_back(draft.make_variable_in(outer, one.type(), "if"));
    store(given);
  };
  const auto write_otherwise = [&] {
    const Terms given = otherwise();
    if (given.size() != merged.size()) fail("the branches give different numbers of values");
    for (size_t i = 0; i < given.size(); ++i) {
      if (given[i].is_new_list() ? merged[i]->type.kind() == Type::Kind::kList
                                 : same_but_for_sizes(merged[i]->type, given[i].type())) {
        continue;
      }
      on_mismatch();
      return b.fail(kOtherRankMessage, origin);
    }
    for (size_t i = 0; i < given.size(); ++i) {
      if (!given[i].is_new_list()) merged[i]->type = widen(merged[i]->type, given[i].type());
    }
    store(given);
  };
  b.if_else(
      {writer.var_of(condition), origin}, [&] { writer.in_region(write_then); },
      [&] { writer.in_region(write_otherwise); });
  Terms results;
  for (building::Variable* variable : merged) results.push_back(writer.wrap(draft.wrap(variable)));
  return results;
}

Terms branch(const Term& condition, Arm then, Arm otherwise) {
  return branch(condition, then, otherwise, [] { fail("the branches give different types"); });
}

void require(const Term& condition, std::string_view message) {
  if (condition.integer() == 0) fail("{}", message);
  if (condition.integer()) return;
  Writer& writer = condition.writer();
  Builder& b = writer.builder();
  b.if_else({writer.var_of(condition), writer.origin}, {}, [&] { b.fail(message, writer.origin); });
}

Term on_axis(const Term& x, const Term& axis, FunctionRef<Term(int)> apply) {
  if (const std::optional<int64_t> known = axis.integer()) return apply(axis_in(x, *known));
  axis_in(x, 0);
  return from_axis(x, gather(positions(x.writer(), x.rank()), scalar(axis)), 0, apply);
}

Terms loop(Writer& writer, const Term& count, const Term& condition, const Terms& state,
           LoopBody body) {
  if (count.is_given() && count.integer() == 1 &&
      (!condition.is_given() || condition.integer() == 1)) {
    Turn only = body(writer.constant(int64_t{0}), state, writer.constant(true));
    for (const Term& one : only.scanned) only.state.push_back(unsqueeze(one, {0}));
    return only.state;
  }
  LoopWriting writing(writer, count, condition, state);
  for (const Origin origin = writer.origin;; writer.origin = origin) {
    try {
      return writing.attempt(body);
    } catch (const LoopTypesChanged&) {
      writer.spend();
    }
  }
}

}  // namespace sluice::onnx
