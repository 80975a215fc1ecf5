#include <algorithm>
#include <limits>

#include "base/text.h"
#include "builder/core/draft.h"
#include "sluice/file_ops.h"
#include "sluice/nn.h"
#include "sluice/ops.h"

namespace sluice::nn {
namespace {

std::string dotted(std::string_view group, std::string_view name) {
  return std::string(group) + (group.empty() ? "" : ".") + std::string(name);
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
  if (values.size() != size()) {
    refuse_at(origin,
              counted(values.size(), "value") + " cannot replace " + counted(size(), "weight"));
  }
  for (size_t i = 0; i < size(); ++i) at(i).second.assign({values[i], origin});
}

void Weights::feed(std::string_view group, Origin origin) const {
  for (const auto& [name, var] : *this) {
    var.assign({var.builder().param(dotted(group, name), var.type(), origin), origin});
  }
}

// A param's default is a constant, and cannot be a random draw. So it is a value that no weight
// has: an empty tensor, or for a scalar the least INT32.
void Weights::feed_if_given(std::string_view group, Origin origin) const {
  constexpr int64_t kNotGiven = std::numeric_limits<int32_t>::min();
  for (const auto& [name, var] : *this) {
    Builder& b = var.builder();
    const OriginScope scope(b, origin);
    const Type type = var.type();
    Shape open = type.shape(), empty = open;
    for (int axis = 0; axis < open.rank(); ++axis) {
      if (axis > 0 && open[axis] >= 0) continue;
      open[axis] = -1;
      empty[axis] = 0;
    }
    const Var given = b.param(dotted(group, name), {type.dtype(), open},
                              type.is_scalar() ? kNotGiven : Tensor::zeros(type.dtype(), empty));
    const Var& weight = var;
    b.if_else(type.is_scalar() ? given != kNotGiven : sluice::size(given) > 0,
              [&] { weight.assign(given); });
  }
}

void Weights::save(const Var& path, Origin origin) const { sluice::save(path, *this, origin); }

void Weights::load(const Var& path, Origin origin) const {
  assign(load_like(path, *this, origin), origin);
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

  // A module that is used twice is trained once, but appears in the state under both names.
  void collect(const std::string& prefix, bool only_trained, std::vector<const Members*>& seen,
               Weights& out) const {
    if (only_trained && std::ranges::count(seen, this) > 0) return;
    seen.push_back(this);
    for (const Member& member : all) {
      if (member.module) {
        member.module->collect(dotted(prefix, member.name), only_trained, seen, out);
      } else if (member.trained || !only_trained) {
        out.emplace_back(dotted(prefix, member.name), member.var);
      }
    }
  }
  Weights collect(bool only_trained) const {
    std::vector<const Members*> seen;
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
  Var var = buffer(name, initial, origin);
  members_->all.back().trained = true;
  return var;
}

Var Module::buffer(std::string_view name, const Var& initial, Origin origin) {
  const Var var = initial.builder().var({initial, origin});
  members_->add({std::string(name), var, false, nullptr}, origin);
  return var.named(name);
}

void Module::adopt(std::string_view name, const Module& module, Origin origin) {
  members_->add({std::string(name), {}, false, module.members_}, origin);
}

}  // namespace sluice::nn
