// The ways to fill a list of weights, to store it, and to pick from it.
#include <algorithm>
#include <limits>
#include <map>

#include "base/text.h"
#include "builder/core/draft.h"
#include "builder/load_group.h"
#include "builder/nn/dotted.h"
#include "sluice/file_ops.h"
#include "sluice/nn.h"
#include "sluice/ops.h"

namespace sluice::nn {
namespace {

bool is_optional(const Var& var) { return var.has_value() && building::variable_of(var)->optional; }

void overwrite(const Var& weight, const Operand& value) {
  Draft::of(weight.builder()).overwrite(weight, value);
}

// A variable with all its names, of which a tied weight has several.
struct Distinct {
  Var var;
  std::vector<std::string> names;
};

std::vector<Distinct> distinct_weights(const Weights& weights, std::string_view group) {
  std::vector<Distinct> all;
  std::map<const building::Variable*, size_t> places;
  for (const auto& [name, var] : weights) {
    const auto [place, is_new] = places.emplace(building::variable_of(var), all.size());
    if (is_new) all.push_back({var});
    all[place->second].names.push_back(dotted(group, name));
  }
  return all;
}

ir::Port& latest_param(const Builder& b) { return Draft::of(b).body().block->params.back(); }

// Returns whether the weight was fed. A param's default must be a constant, not a random draw, so
// the default is a sentinel that no weight has: an empty tensor, or for a scalar the least INT32.
Var feed_one_if_given(const Var& weight, const std::string& name, Origin origin) {
  constexpr int64_t kNotGiven = std::numeric_limits<int32_t>::min();
  Builder& b = weight.builder();
  const OriginScope scope(b, origin);
  const DType dtype = weight.type().dtype();
  const bool scalar = weight.type().is_scalar();
  Shape open = weight.type().shape(), empty = open;
  for (int axis = 0; axis < open.rank(); ++axis) {
    if (axis > 0 && open[axis] >= 0) continue;
    open[axis] = -1;
    empty[axis] = 0;
  }
  const Var given = b.param(name, {dtype, open}, scalar ? kNotGiven : Tensor::zeros(dtype, empty));
  Var is_given = scalar ? given != kNotGiven : sluice::size(given) > 0;
  b.if_else(is_given, [&] { overwrite(weight, given); });
  return is_given;
}

// Returns whether each of its names is given.
std::vector<Var> feed_by_any_name(const Distinct& weight, Origin origin) {
  std::vector<Var> given;
  for (const std::string& name : weight.names) {
    given.push_back(feed_one_if_given(weight.var, name, origin));
    ir::Port& param = latest_param(weight.var.builder());
    param.optional = is_optional(weight.var);
    if (given.size() > 1) param.tied_to = weight.names[0];
  }
  return given;
}

void feed_tied(const Distinct& weight, Origin origin) {
  Builder& b = weight.var.builder();
  const OriginScope scope(b, origin);
  Var missing = sluice::size(weight.var) > 0;
  for (const Var& given : feed_by_any_name(weight, origin)) missing = missing && !given;
  b.if_else(missing, [&] {
    b.fail(quote(weight.names[0]) + " is not fed, nor is any weight that is tied to it");
  });
}

// The first name of each weight, and the pairs of the kernels' attribute `aliases`.
std::pair<Weights, std::vector<std::string>> names_and_aliases(const Weights& weights) {
  Weights wanted;
  std::vector<std::string> aliases;
  for (const auto& [var, names] : distinct_weights(weights, "")) {
    wanted.emplace_back(names[0], var);
    for (size_t i = 1; i < names.size(); ++i) aliases.insert(aliases.end(), {names[i], names[0]});
  }
  return {wanted, aliases};
}

std::string_view without_last_dot(std::string_view prefix) {
  return prefix.substr(0, prefix.size() - (prefix.ends_with('.') ? 1 : 0));
}

// What follows the prefix and its dot, if the name begins with it.
std::optional<std::string_view> after_prefix(std::string_view name, std::string_view prefix) {
  prefix = without_last_dot(prefix);
  if (prefix.empty()) return name;
  if (name == prefix) return "";
  if (!name.starts_with(prefix) || name[prefix.size()] != '.') return std::nullopt;
  return name.substr(prefix.size() + 1);
}

void expect_prefix(const Weights& weights, std::string_view prefix, Origin origin) {
  std::vector<std::string> prefixes;
  for (const auto& [name, var] : weights) {
    if (after_prefix(name, prefix)) return;
    prefixes.push_back(name);
    for (size_t dot = name.find('.'); dot != std::string::npos; dot = name.find('.', dot + 1)) {
      prefixes.push_back(name.substr(0, dot));
    }
  }
  refuse_at(origin, "no weight has the prefix " + quote(prefix) + suggest(prefix, prefixes));
}

Weights picked_by_prefix(const Weights& weights, std::string_view prefix, bool with,
                         Origin origin) {
  expect_prefix(weights, prefix, origin);
  return weights.filter([&](const std::string& name, const Var& /*weight*/) {
    return after_prefix(name, prefix).has_value() == with;
  });
}

void set_frozen(const Weights& weights, bool frozen, Origin origin) {
  for (const auto& [name, var] : weights) {
    if (!var.has_value()) refuse_at(origin, kEmptyVar);
    building::variable_of(var)->frozen = frozen;
  }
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
  for (const Distinct& weight : distinct_weights(*this, group)) {
    const auto& [var, names] = weight;
    Builder& b = var.builder();
    if (names.size() > 1) {
      feed_tied(weight, origin);
    } else if (is_optional(var)) {
      overwrite(var, {b.param(names[0], 0, origin), origin});
      latest_param(b).optional = true;
    } else {
      overwrite(var, {b.param(names[0], var.type(), origin), origin});
    }
  }
}

void Weights::feed_if_given(std::string_view group, Origin origin) const {
  for (const Distinct& weight : distinct_weights(*this, group)) feed_by_any_name(weight, origin);
}

void Weights::save(const Var& path, Origin origin) const { sluice::save(path, *this, origin); }

void Weights::load(const Var& path, Origin origin) const {
  const auto [wanted, aliases] = names_and_aliases(*this);
  wanted.assign(load_with_aliases(path, wanted, aliases, origin), origin);
}

LoadReport Weights::load_matching(const Var& path, Origin origin) const {
  const auto [wanted, aliases] = names_and_aliases(*this);
  std::vector<Operand> args{path};
  Attributes attributes;
  if (!aliases.empty()) attributes["aliases"] = aliases;
  for (const auto& [name, var] : wanted) {
    args.emplace_back(var);
    attributes["names"].strings.push_back(name);
  }
  const std::vector<Var> out = apply_all("load_matching", args, attributes, origin);
  wanted.assign({out.begin() + 3, out.end()}, origin);
  return {out[0], out[1], out[2]};
}

Weights Weights::with_prefix(std::string_view prefix, Origin origin) const {
  return picked_by_prefix(*this, prefix, true, origin);
}

Weights Weights::except_prefix(std::string_view prefix, Origin origin) const {
  return picked_by_prefix(*this, prefix, false, origin);
}

Weights Weights::filter(const std::function<bool(const std::string&, const Var&)>& keep) const {
  Weights kept;
  for (const auto& [name, var] : *this) {
    if (keep(name, var)) kept.emplace_back(name, var);
  }
  return kept;
}

Weights Weights::renamed(std::string_view from, std::string_view to, Origin origin) const {
  expect_prefix(*this, from, origin);
  to = without_last_dot(to);
  Weights all = *this;
  for (auto& [name, var] : all) {
    const std::optional<std::string_view> rest = after_prefix(name, from);
    if (rest) name = rest->empty() ? std::string(to) : dotted(to, *rest);
  }
  return all;
}

void Weights::freeze(Origin origin) const { set_frozen(*this, true, origin); }
void Weights::unfreeze(Origin origin) const { set_frozen(*this, false, origin); }

}  // namespace sluice::nn
