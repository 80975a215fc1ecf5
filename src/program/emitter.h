// What a Var needs from its builder. Gradient functions use Vars, and lie below src/builder.
#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "sluice/var.h"

namespace sluice {

inline constexpr std::string_view kEmptyVar = "this Var names nothing: it was never given a value";

class Emitter {
 public:
  virtual ~Emitter() = default;

  virtual Builder& builder() = 0;
  virtual const Type& type_of(const Var& var) = 0;
  virtual void rename(const Var& var, std::string_view name) = 0;
  // A second C++ name for the variable, made at the current point of the program.
  virtual Var alias(const Var& var) = 0;
  // `target = value`: adopt() if the target names nothing yet, and rebind() otherwise.
  virtual void adopt(Var& target, const Operand& value) = 0;
  virtual void rebind(Var& target, const Operand& value) = 0;
  virtual void assign(const Var& target, const Operand& value) = 0;
  virtual std::vector<Var> apply(std::string_view kernel, const std::vector<Operand>& args,
                                 const Attributes& attributes, Origin origin) = 0;
  virtual void apply_to(const std::vector<Var>& out, std::string_view kernel,
                        const std::vector<Operand>& args, const Attributes& attributes,
                        Origin origin) = 0;
  // Throws InvalidProgram, at the line that an op from `origin` would be reported at.
  [[noreturn]] virtual void refuse(Origin origin, std::string_view cause) const = 0;

  Var apply_one(std::string_view kernel, const std::vector<Operand>& args,
                const Attributes& attributes, Origin origin);
};

// The emitter derives from this to say which variable a Var names.
struct detail::VarBody {
  virtual ~VarBody() = default;

  static const std::shared_ptr<VarBody>& of(const Var& var) { return var.body_; }
  static void bind(Var& var, std::shared_ptr<VarBody> body) { var.body_ = std::move(body); }

  std::shared_ptr<Emitter> emitter;
  // Set if the Var only passes a variable to an op or a callable, and is not a user's name for it.
  bool passive = false;
};

using detail::VarBody;

// Throws InvalidProgram as "file:line: error: cause".
[[noreturn]] void refuse_at(Origin origin, std::string_view cause);

}  // namespace sluice
