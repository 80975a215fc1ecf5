#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "base/text.h"
#include "builder/core/draft.h"
#include "builder/load_group.h"
#include "sluice/file_ops.h"
#include "sluice/nn.h"
#include "sluice/ops.h"

namespace sluice::nn {
namespace {

std::string dotted(std::string_view group, std::string_view name) {
  return std::string(group) + (group.empty() ? "" : ".") + std::string(name);
}

bool is_optional(const Var& var) { return var.has_value() && ir::variable_of(var)->optional; }

void overwrite(const Var& weight, const Operand& value) {
  Draft::of(weight.builder()).overwrite(weight, value);
}

// The names of each variable, in order. A tied weight has several.
std::map<const ir::Variable*, std::vector<std::string>> names_by_variable(const Weights& weights) {
  std::map<const ir::Variable*, std::vector<std::string>> names;
  for (const auto& [name, var] : weights) names[ir::variable_of(var)].push_back(name);
  return names;
}

// Returns whether it is given. A param's default is a constant, and cannot be a random draw. So it
// is a value that no weight has: an empty tensor, or for a scalar the least INT32.
Var feed_one_if_given(const Var& weight, const std::string& name, Origin origin) {
  constexpr int64_t kNotGiven = std::numeric_limits<int32_t>::min();
  Builder& b = weight.builder();
  const OriginScope scope(b, origin);
  const Type type = weight.type();
  Shape open = type.shape(), empty = open;
  for (int axis = 0; axis < open.rank(); ++axis) {
    if (axis > 0 && open[axis] >= 0) continue;
    open[axis] = -1;
    empty[axis] = 0;
  }
  const Var given = b.param(name, {type.dtype(), open},
                            type.is_scalar() ? kNotGiven : Tensor::zeros(type.dtype(), empty));
  Var is_given = type.is_scalar() ? given != kNotGiven : sluice::size(given) > 0;
  b.if_else(is_given, [&] { overwrite(weight, given); });
  return is_given;
}

// A file may hold a tied weight under any one of its names.
void feed_tied(const Var& weight, std::string_view group, const std::vector<std::string>& names,
               Origin origin) {
  Builder& b = weight.builder();
  const OriginScope scope(b, origin);
  Var missing = sluice::size(weight) > 0;
  for (const std::string& name : names) {
    missing = missing && !feed_one_if_given(weight, dotted(group, name), origin);
  }
  b.if_else(missing, [&] {
    b.fail(quote(dotted(group, names[0])) + " is not fed, nor is any weight that is tied to it");
  });
}

}  // namespace

Weights::operator std::vector<Var>() const {
  std::vector<Var> vars;
  for (const auto& [name, var] : *this) vars.push_back(var);
  return vars;
}

std::vector<Type> Weights::types() const {
  std::vector<Type> types;
  for (const auto& [name, var] : *this) types.push_back(var.type());
  return types;
}

void Weights::assign(const std::vector<Var>& values, Origin origin) const {
  const auto may_be_left_out = [](const auto& named) { return is_optional(named.second); };
  if (values.size() > size() || !std::all_of(begin() + values.size(), end(), may_be_left_out)) {
    refuse_at(origin,
              counted(values.size(), "value") + " cannot replace " + counted(size(), "weight"));
  }
  for (size_t i = 0; i < size(); ++i) {
    overwrite(at(i).second, i < values.size() ? Operand(values[i], origin) : Operand(0, origin));
  }
}

void Weights::feed(std::string_view group, Origin origin) const {
  const auto all_names = names_by_variable(*this);
  for (const auto& [name, var] : *this) {
    Builder& b = var.builder();
    const std::vector<std::string>& names = all_names.at(ir::variable_of(var));
    if (names.size() > 1) {
      if (name == names[0]) feed_tied(var, group, names, origin);
    } else if (is_optional(var)) {
      overwrite(var, {b.param(dotted(group, name), 0, origin), origin});
    } else {
      overwrite(var, {b.param(dotted(group, name), var.type(), origin), origin});
    }
  }
}

void Weights::feed_if_given(std::string_view group, Origin origin) const {
  for (const auto& [name, var] : *this) feed_one_if_given(var, dotted(group, name), origin);
}

void Weights::save(const Var& path, Origin origin) const { sluice::save(path, *this, origin); }

void Weights::load(const Var& path, Origin origin) const {
  std::map<const ir::Variable*, std::string> first_names;
  Weights distinct;
  std::vector<std::string> aliases;
  for (const auto& [name, var] : *this) {
    const auto [first, is_new] = first_names.emplace(ir::variable_of(var), name);
    if (is_new) {
      distinct.emplace_back(name, var);
    } else {
      aliases.insert(aliases.end(), {name, first->second});
    }
  }
  distinct.assign(load_with_aliases(path, distinct, aliases, origin), origin);
}

struct Module::Members {
  struct Member {
    std::string name;
    Var var;
    bool trained;
    std::shared_ptr<Members> module;
  };

  void add(const Member& member, Origin origin) {
    if (member.name.empty() || std::ranges::count(all, member.name, &Member::name) > 0) {
      refuse_at(origin,
                "each part of a module needs a name of its own, unlike " + quote(member.name));
    }
    all.push_back(member);
  }

  // A weight that is tied, or in a module that is used twice, is trained once, but appears in the
  // state under each of its names.
  void collect(const std::string& prefix, bool only_trained, std::set<const ir::Variable*>& seen,
               Weights& out) const {
    for (const Member& member : all) {
      if (member.module) {
        member.module->collect(dotted(prefix, member.name), only_trained, seen, out);
      } else if (!only_trained ||
                 (member.trained && seen.insert(ir::variable_of(member.var)).second)) {
        out.emplace_back(dotted(prefix, member.name), member.var);
      }
    }
  }
  Weights collect(bool only_trained) const {
    std::set<const ir::Variable*> seen;
    Weights weights;
    collect("", only_trained, seen, weights);
    return weights;
  }

  void set_mode(bool mode) {
    training = mode;
    for (const Member& member : all) {
      if (member.module) member.module->set_mode(mode);
    }
  }

  std::vector<Member> all;
  bool training = true;
};

Module::Module() : members_(std::make_shared<Members>()) {}
Module::~Module() = default;

Weights Module::parameters() const { return members_->collect(true); }
Weights Module::state() const { return members_->collect(false); }
void Module::train(bool training) const { members_->set_mode(training); }
bool Module::training() const { return members_->training; }

Var Module::parameter(std::string_view name, const Var& initial, Origin origin) {
  if (initial.has_value() && ir::variable_of(initial)->parameter) {
    members_->add({std::string(name), initial, true, nullptr}, origin);
    return initial;
  }
  Var var = buffer(name, initial, origin);
  ir::variable_of(var)->parameter = true;
  members_->all.back().trained = true;
  return var;
}

Var Module::buffer(std::string_view name, const Var& initial, Origin origin) {
  const Var var = initial.builder().var({stop_gradient(initial, origin), origin});
  members_->add({std::string(name), var, false, nullptr}, origin);
  return var.named(name);
}

void Module::adopt(std::string_view name, const Module& module, Origin origin) {
  members_->add({std::string(name), {}, false, module.members_}, origin);
}

}  // namespace sluice::nn
