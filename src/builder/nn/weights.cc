// The ways to fill a list of weights, and to store it.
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

// Returns whether it is given. A param's default is a constant, and cannot be a random draw. So it
// is a value that no weight has: an empty tensor, or for a scalar the least INT32.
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
  Weights wanted;
  std::vector<std::string> aliases;
  for (const auto& [var, names] : distinct_weights(*this, "")) {
    wanted.emplace_back(names[0], var);
    for (size_t i = 1; i < names.size(); ++i) aliases.insert(aliases.end(), {names[i], names[0]});
  }
  wanted.assign(load_with_aliases(path, wanted, aliases, origin), origin);
}

}  // namespace sluice::nn
