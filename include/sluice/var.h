#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "sluice/attribute.h"
#include "sluice/type.h"

#pragma GCC visibility push(default)
namespace sluice {

class Builder;
class Operand;

namespace detail {
struct VarBody;
}

/// The C++ line that an op is reported at. As a default argument, it is the caller's line.
struct Origin {
  Origin(const char* file = __builtin_FILE(), int line = __builtin_LINE())
      : file(file), line(line) {}

  const char* file;
  int line;
};

/// Names a variable of the program being built. Operators on it emit ops, and throw InvalidProgram
/// with the caller's line. Copying a Var emits nothing. It belongs to its Builder's thread.
///
/// `=` and `+=` change this Var alone, never a copy of it. In a loop or branch they take effect
/// when the program gets there, as they would on an int; there they are refused if a copy of this
/// Var exists outside the body. assign() is for state that several Vars share, such as weights.
class Var {
 public:
  /// An empty Var, which refers to no variable. An optional argument is left out by passing one.
  Var() = default;
  Var(const Var& other);
  /// Leaves `other` unchanged. Otherwise std::swap in a loop would look like assignments to empty
  /// Vars, which emit nothing.
  Var(Var&& other) noexcept : body_(other.body_) {}  // NOLINT(performance-move-constructor-init)
  ~Var() = default;

  Var& operator=(const Var& other);
  Var& operator=(const Operand& value);
  Var& operator+=(const Operand& other);
  Var& operator-=(const Operand& other);
  Var& operator*=(const Operand& other);
  Var& operator/=(const Operand& other);

  /// Writes to a variable made by Builder::var() or param(). Every copy of this Var sees the write.
  void assign(const Operand& value) const;
  /// Names the variable in the program and in messages; a name in use gets a suffix.
  Var named(std::string_view name) const;

  bool has_value() const { return body_ != nullptr; }
  /// A size is -1 unless it is known and is the same in every iteration of a loop.
  const Type& type() const;
  /// Throws InvalidProgram if the builder is gone.
  Builder& builder() const;

 private:
  friend struct detail::VarBody;
  std::shared_ptr<detail::VarBody> body_;
};

/// A variable, or a number, which takes the dtype that the op needs there.
class Operand {
 public:
  using Number = std::variant<bool, int64_t, double>;

  Operand(const Var& var, Origin origin = {});
  template <class T>
    requires std::integral<T> || std::floating_point<T>
  Operand(T number, Origin origin = {}) : is_number_(true), origin_(origin) {
    if constexpr (std::same_as<T, bool>) {
      number_ = number;
    } else if constexpr (std::integral<T>) {
      number_ = static_cast<int64_t>(number);
    } else {
      number_ = static_cast<double>(number);
    }
  }
  Operand(const Operand& other);
  /// Replaces the operand, and emits nothing.
  Operand& operator=(const Operand& other);

  bool is_number() const { return is_number_; }
  const Number& number() const { return number_; }
  /// Empty if the operand is a number.
  const Var& var() const { return var_; }
  Origin origin() const { return origin_; }

 private:
  Var var_;
  Number number_;
  bool is_number_ = false;
  Origin origin_;
};

/// Emits a call of a kernel. At least one operand must be a Var, which supplies the builder.
std::vector<Var> apply_all(std::string_view kernel, const std::vector<Operand>& args,
                           const Attributes& attributes = {}, Origin origin = {});
namespace detail {
struct Apply {
  Var operator()(std::string_view kernel, const std::vector<Operand>& args,
                 const Attributes& attributes = {}, Origin origin = {}) const;
};
}  // namespace detail
/// As apply_all(), for a kernel with one result. It is an object so that a call with a named vector
/// does not find std::apply.
inline constexpr detail::Apply apply;
/// Writes the results to `out`, as by Var::assign(). If the kernel has no gradient, as an
/// optimizer's step has none, gradients treat what it writes as a constant.
void apply_to(const std::vector<Var>& out, std::string_view kernel,
              const std::vector<Operand>& args, const Attributes& attributes = {},
              Origin origin = {});

Var operator+(const Operand& a, const Operand& b);
Var operator-(const Operand& a, const Operand& b);
Var operator*(const Operand& a, const Operand& b);
Var operator/(const Operand& a, const Operand& b);
Var operator%(const Operand& a, const Operand& b);
Var operator-(const Operand& a);

Var operator==(const Operand& a, const Operand& b);
Var operator!=(const Operand& a, const Operand& b);
Var operator<(const Operand& a, const Operand& b);
Var operator<=(const Operand& a, const Operand& b);
Var operator>(const Operand& a, const Operand& b);
Var operator>=(const Operand& a, const Operand& b);

/// Elementwise: both sides are always computed.
Var operator&&(const Operand& a, const Operand& b);
Var operator||(const Operand& a, const Operand& b);
Var operator!(const Operand& a);

}  // namespace sluice
#pragma GCC visibility pop
