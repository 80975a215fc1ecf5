#include "builder/stages/emit.h"

#include "base/text.h"
#include "kernels/shape/axes.h"
#include "program/emitter.h"

namespace sluice {

std::vector<Type> types_of(const std::vector<Var>& vars) {
  std::vector<Type> types;
  types.reserve(vars.size());
  for (const Var& var : vars) types.push_back(var.type());
  return types;
}

std::string describe_types(const std::vector<Type>& types) {
  std::vector<std::string> names;
  names.reserve(types.size());
  for (const Type& type : types) names.push_back(to_string(type));
  return "(" + join(names) + ")";
}

std::vector<Type> stacked_types(const std::vector<Type>& types, Origin origin) {
  std::vector<Type> stacked;
  for (const Type& type : types) {
    if (!type.is_tensor() || type.shape().rank() == Shape::kMaxRank) {
      refuse_at(origin, to_string(type) + " cannot be stacked into a batch");
    }
    stacked.emplace_back(type.dtype(), splice(type.shape(), 0, 0, {-1}));
  }
  return stacked;
}

std::vector<Type> row_types(const std::vector<Type>& types, Origin origin) {
  std::vector<Type> rows;
  for (const Type& type : types) {
    if (!type.is_tensor() || type.is_scalar()) refuse_at(origin, to_string(type) + " has no rows");
    rows.emplace_back(type.dtype(), splice(type.shape(), 0, 1, {}));
  }
  return rows;
}

Var checked_range(Builder& b, const Operand& value, std::string what, const Operand& least,
                  const std::optional<Operand>& most, Origin origin) {
  std::vector<Operand> args{value, least};
  if (most) args.push_back(*most);
  return b.apply("check_range", args, {{"what", std::move(what)}}, origin);
}

std::vector<Var> gather_rows(const std::vector<Var>& tensors, const Operand& index, Origin origin) {
  std::vector<Var> picked;
  picked.reserve(tensors.size());
  for (const Var& tensor : tensors) picked.push_back(apply("gather", {tensor, index}, {}, origin));
  return picked;
}

std::vector<Var> view_rows(const std::vector<Var>& tensors, const Operand& index, Origin origin) {
  std::vector<Var> rows;
  rows.reserve(tensors.size());
  for (const Var& tensor : tensors) rows.push_back(apply("row_view", {tensor, index}, {}, origin));
  return rows;
}

Tuples::Tuples(Builder& b, const std::vector<Type>& types, Origin origin) : origin_(origin) {
  const OriginScope at_caller(b, origin);
  lists_.reserve(types.size());
  for (const Type& type : types) {
    if (!type.is_tensor() && type.kind() != Type::Kind::kChannel) {
      refuse_at(origin, "this stage holds tensors and channels, not " + to_string(type));
    }
    const Type list = Type::list(type);
    const Var empty = type.is_tensor() ? b.apply("sequence_empty", {},
                                                 {{"dtype", type.dtype()}, {"shape", type.shape()}})
                                       : b.apply_all("sequence_empty", {}, {}, {list})[0];
    lists_.push_back(b.var(empty, list).named("held"));
  }
}

void Tuples::append(const std::vector<Var>& values) const {
  for (size_t i = 0; i < lists_.size(); ++i) {
    apply_to({lists_[i]}, "sequence_insert", {lists_[i], values[i]}, {}, origin_);
  }
}

void Tuples::assign(const Tuples& other) const {
  for (size_t i = 0; i < lists_.size(); ++i) lists_[i].assign({other.lists_[i], origin_});
}

void Tuples::clear() const {
  for (const Var& list : lists_) apply_to({list}, "sequence_empty", {}, {}, origin_);
}

std::vector<Var> Tuples::at(const Operand& position) const {
  std::vector<Var> values;
  values.reserve(lists_.size());
  for (const Var& list : lists_) {
    values.push_back(apply("sequence_at", {list, position}, {}, origin_));
  }
  return values;
}

std::vector<Var> Tuples::exchange(const Operand& position, const std::vector<Var>& values) const {
  std::vector<Var> old = at(position);
  for (size_t i = 0; i < lists_.size(); ++i) {
    apply_to({lists_[i]}, "sequence_replace", {lists_[i], values[i], position}, {}, origin_);
  }
  return old;
}

void Tuples::drop_last() const {
  for (const Var& list : lists_) apply_to({list}, "sequence_erase", {list}, {}, origin_);
}

std::vector<Var> Tuples::stack() const { return join({{"new_axis", true}}); }

std::vector<Var> Tuples::concat(int axis) const {
  Attributes attributes{{"new_axis", false}};
  if (axis != 0) attributes["axis"] = axis;
  return join(attributes);
}

std::vector<Var> Tuples::join(const Attributes& attributes) const {
  std::vector<Var> stacked;
  stacked.reserve(lists_.size());
  for (const Var& list : lists_) {
    stacked.push_back(apply("concat_from_sequence", {list}, attributes, origin_));
  }
  return stacked;
}

}  // namespace sluice
