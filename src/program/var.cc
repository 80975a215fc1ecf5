#include "sluice/var.h"

#include "base/fail.h"
#include "base/text.h"
#include "program/emitter.h"
#include "sluice/function.h"

namespace sluice {
namespace {

Emitter& emitter_of(const Var& var) {
  if (!var.has_value()) throw InvalidProgram(std::string(kEmptyVar));
  return *VarBody::of(var)->emitter;
}

Emitter& emitter_of(const Var& var, Origin origin) {
  if (!var.has_value()) refuse_at(origin, kEmptyVar);
  return emitter_of(var);
}

Emitter& emitter_among(const std::vector<Operand>& args, std::string_view kernel, Origin origin) {
  for (const Operand& arg : args) {
    if (!arg.is_number()) return emitter_of(arg.var(), origin);
  }
  refuse_at(origin, fmt::format("no operand of {} is a Var; use Builder::apply", quote(kernel)));
}

Var passive_copy(const Var& var) {
  Var copy = var;
  if (copy.has_value()) VarBody::of(copy)->passive = true;
  return copy;
}

Var binary_op(std::string_view kernel, const Operand& a, const Operand& b) {
  return apply(kernel, {a, b}, {}, a.is_number() ? b.origin() : a.origin());
}

bool is_channel(const Operand& operand) {
  return !operand.is_number() && operand.var().has_value() &&
         operand.var().type().kind() == Type::Kind::kChannel;
}

Var& compound_op(Var& target, std::string_view kernel, const Operand& other) {
  const Origin origin = other.origin();
  return target = Operand(apply(kernel, {target, other}, {}, origin), origin);
}

}  // namespace

void refuse_at(Origin origin, std::string_view cause) {
  fail<InvalidProgram>("{}:{}: error: {}", origin.file, origin.line, cause);
}

Var::Var(const Var& other) {
  if (other.has_value()) body_ = emitter_of(other).alias(other).body_;
}

Var& Var::operator=(const Var& other) {
  // An assignment operator cannot learn its caller's line; line 0 asks the emitter for the nearest.
  if (this != &other) *this = Operand(other, Origin("", 0));
  return *this;
}

Var& Var::operator=(const Operand& value) {
  if (!has_value() && !value.is_number()) {
    if (value.var().has_value()) emitter_of(value.var()).adopt(*this, value);
  } else {
    emitter_of(*this, value.origin()).rebind(*this, value);
  }
  return *this;
}

Var& Var::operator+=(const Operand& other) { return compound_op(*this, "add", other); }
Var& Var::operator-=(const Operand& other) { return compound_op(*this, "sub", other); }
Var& Var::operator*=(const Operand& other) { return compound_op(*this, "mul", other); }
Var& Var::operator/=(const Operand& other) { return compound_op(*this, "div", other); }

void Var::assign(const Operand& value) const {
  emitter_of(*this, value.origin()).assign(*this, value);
}

Var Var::named(std::string_view name) const {
  emitter_of(*this).rename(*this, name);
  return *this;
}

const Type& Var::type() const { return emitter_of(*this).type_of(*this); }
Builder& Var::builder() const { return emitter_of(*this).builder(); }

Operand::Operand(const Var& var, Origin origin) : var_(passive_copy(var)), origin_(origin) {}

Operand::Operand(const Operand& other) { *this = other; }

Operand& Operand::operator=(const Operand& other) {
  if (this == &other) return *this;
  VarBody::bind(var_, VarBody::of(passive_copy(other.var_)));
  number_ = other.number_;
  is_number_ = other.is_number_;
  origin_ = other.origin_;
  return *this;
}

std::vector<Var> Function::operator()(std::vector<Var> args) const {
  if (!call_) return {};
  if (arity_ != kAnyArity && static_cast<size_t>(arity_) != args.size()) {
    refuse_at(origin_, fmt::format("this function takes {}, but is given {}",
                                   counted(arity_, "Var"), args.size()));
  }
  for (Var& arg : args) VarBody::bind(arg, VarBody::of(passive_copy(arg)));
  return call_(args);
}

std::vector<Var> apply_all(std::string_view kernel, const std::vector<Operand>& args,
                           const Attributes& attributes, Origin origin) {
  return emitter_among(args, kernel, origin).apply(kernel, args, attributes, origin);
}

Var detail::Apply::operator()(std::string_view kernel, const std::vector<Operand>& args,
                              const Attributes& attributes, Origin origin) const {
  return emitter_among(args, kernel, origin).apply_one(kernel, args, attributes, origin);
}

Var Emitter::apply_one(std::string_view kernel, const std::vector<Operand>& args,
                       const Attributes& attributes, Origin origin) {
  const std::vector<Var> results = apply(kernel, args, attributes, origin);
  if (results.size() != 1) {
    refuse(origin, fmt::format("{} gives {}; use apply_all", quote(kernel),
                               counted(results.size(), "result")));
  }
  return results[0];
}

void apply_to(const std::vector<Var>& out, std::string_view kernel,
              const std::vector<Operand>& args, const Attributes& attributes, Origin origin) {
  Emitter& emitter = out.empty() ? emitter_among(args, kernel, origin) : emitter_of(out[0], origin);
  emitter.apply_to(out, kernel, args, attributes, origin);
}

Var operator+(const Operand& a, const Operand& b) { return binary_op("add", a, b); }
Var operator-(const Operand& a, const Operand& b) { return binary_op("sub", a, b); }
Var operator*(const Operand& a, const Operand& b) { return binary_op("mul", a, b); }
Var operator/(const Operand& a, const Operand& b) { return binary_op("div", a, b); }
Var operator%(const Operand& a, const Operand& b) { return binary_op("mod", a, b); }
Var operator-(const Operand& a) { return apply("neg", {a}, {}, a.origin()); }

Var operator==(const Operand& a, const Operand& b) {
  return binary_op(is_channel(a) ? "channel_equal" : "equal", a, b);
}
Var operator!=(const Operand& a, const Operand& b) {
  return is_channel(a) ? !Operand(a == b, a.origin()) : binary_op("not_equal", a, b);
}
Var operator<(const Operand& a, const Operand& b) { return binary_op("less", a, b); }
Var operator<=(const Operand& a, const Operand& b) { return binary_op("less_equal", a, b); }
Var operator>(const Operand& a, const Operand& b) { return binary_op("greater", a, b); }
Var operator>=(const Operand& a, const Operand& b) { return binary_op("greater_equal", a, b); }

Var operator&&(const Operand& a, const Operand& b) { return binary_op("logical_and", a, b); }
Var operator||(const Operand& a, const Operand& b) { return binary_op("logical_or", a, b); }
Var operator!(const Operand& a) { return apply("logical_not", {a}, {}, a.origin()); }

}  // namespace sluice
