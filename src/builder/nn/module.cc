#include <algorithm>
#include <set>

#include "base/text.h"
#include "builder/core/draft.h"
#include "builder/nn/dotted.h"
#include "sluice/nn.h"

namespace sluice::nn {

namespace {

bool is_in_loop(Builder& b) {
  const building::Body* body = &Draft::of(b).body();
  while (body != nullptr && body->role != building::Body::Role::kLoop) body = body->parent;
  return body != nullptr;
}

}  // namespace

struct Module::Members {
  struct Member {
    std::string name;
    Var var;
    bool trained;
    std::shared_ptr<Members> module;
  };

  void add(const Member& member, Origin origin) {
    if (member.name.empty() || !names.insert(member.name).second) {
      refuse_at(origin,
                "each part of a module needs a name of its own, unlike " + quote(member.name));
    }
    all.push_back(member);
  }

  // A weight that is tied, or in a module that is used twice, is trained once, but appears in the
  // state under each of its names.
  void collect(const std::string& prefix, bool only_trained,
               std::set<const building::Variable*>& seen, Weights& out) const {
    for (const Member& member : all) {
      if (member.module) {
        member.module->collect(dotted(prefix, member.name), only_trained, seen, out);
      } else if (!only_trained ||
                 (member.trained && seen.insert(building::variable_of(member.var)).second)) {
        out.emplace_back(dotted(prefix, member.name), member.var);
      }
    }
  }
  Weights collect(bool only_trained) const {
    std::set<const building::Variable*> seen;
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

  // The module's dotted path through the first module that adopted it. An outermost module has no
  // name of its own, and is numbered when it is first called.
  std::string layer_name(Draft& draft) {
    if (const auto outer = parent.lock()) return dotted(outer->layer_name(draft), name_in_parent);
    if (model == 0) model = ++draft.models;
    return model == 1 ? "model" : "model_" + std::to_string(model);
  }

  std::weak_ptr<Members> parent;
  std::string name_in_parent;
  int model = 0;
  std::vector<Member> all;
  std::set<std::string> names;
  bool training = true;
};

Module::Module() : members_(std::make_shared<Members>()) {}

Weights Module::parameters() const { return members_->collect(true); }
Weights Module::state() const { return members_->collect(false); }
void Module::train(bool training) const { members_->set_mode(training); }
bool Module::training() const { return members_->training; }

Var Module::parameter(std::string_view name, const Var& initial, Origin origin) {
  if (initial.has_value() && building::variable_of(initial)->parameter) {
    members_->add({std::string(name), initial, true, nullptr}, origin);
    return initial;
  }
  Var var = buffer(name, initial, origin);
  building::variable_of(var)->parameter = true;
  members_->all.back().trained = true;
  return var;
}

Var Module::buffer(std::string_view name, const Var& initial, Origin origin) {
  // A module that is made anew in each iteration of a loop is a function of its initial values.
  Builder& b = initial.builder();
  const Var var = b.var({is_in_loop(b) ? initial : stop_gradient(initial, origin), origin});
  members_->add({std::string(name), var, false, nullptr}, origin);
  return var.named(name);
}

void Module::adopt(std::string_view name, const Module& module, Origin origin) {
  members_->add({std::string(name), {}, false, module.members_}, origin);
  if (!module.members_->parent.expired()) return;
  module.members_->parent = members_;
  module.members_->name_in_parent = name;
}

LayerScope::LayerScope(const Module& module, Builder& builder)
    : builder_(builder), outer_(Draft::of(builder).layer) {
  Module::Members& members = *module.members_;
  // Such as a Relu that is made where it is called.
  if (members.parent.expired() && members.all.empty()) return;
  Draft::of(builder).layer = members.layer_name(Draft::of(builder));
}

LayerScope::~LayerScope() { Draft::of(builder_).layer = std::move(outer_); }

}  // namespace sluice::nn
