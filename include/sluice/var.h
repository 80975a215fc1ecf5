#pragma once

#include <concepts>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/attribute.h"
#include "sluice/type.h"

namespace sluice {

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

/// Names a variable of the program being built. Operators on it emit ops.
class Var {
 public:
  /// Names nothing.
  Var() = default;

  bool has_value() const { return body_ != nullptr; }
  const Type& type() const;

 private:
  friend struct detail::VarBody;
  std::shared_ptr<detail::VarBody> body_;
};

/// A variable, or a number that takes the dtype which its place asks for.
class Operand {
 public:
  Operand(Var var, Origin origin = {});
  template <class T>
    requires std::integral<T> || std::floating_point<T>
  Operand(T number, Origin origin = {});
};

/// Emits a kernel beside its variable operands, of which there must be at least one.
std::vector<Var> apply_all(std::string_view kernel, const std::vector<Operand>& args,
                           const Attributes& attributes = {}, Origin origin = {});
/// For a kernel with one result.
Var apply(std::string_view kernel, const std::vector<Operand>& args,
          const Attributes& attributes = {}, Origin origin = {});

Var operator+(const Operand& a, const Operand& b);
Var operator-(const Operand& a, const Operand& b);
Var operator*(const Operand& a, const Operand& b);
Var operator/(const Operand& a, const Operand& b);
Var operator-(const Operand& a);

}  // namespace sluice
