// What an ONNX value is while it is translated, and the writer of the ops that compute it.
//
// ONNX passes sizes, axes and paddings as small tensors that the graph itself computes, whereas a
// program needs each rank when it is built and takes sizes as scalars. So a small tensor is tracked
// ("followed") element by element, and constant-folded where all its inputs are known.
#pragma once

#include <concepts>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "sluice/builder.h"

namespace sluice {
struct Kernel;
}

namespace sluice::onnx {

class Writer;
class Term;
using Terms = std::vector<Term>;
using Integers = std::vector<int64_t>;

class Term {
 public:
  // An optional input that is not given.
  Term() = default;
  // A number, which takes the dtype that its place in a call asks for.
  template <class T>
    requires std::integral<T> || std::floating_point<T>
  Term(T number) : Term(Operand(number).number()) {}

  bool is_given() const { return body_ != nullptr; }
  bool is_number() const { return body_->is_number; }
  const Type& type() const { return body_->type; }
  DType dtype() const { return type().dtype(); }
  const Shape& shape() const { return type().shape(); }
  int rank() const { return shape().rank(); }
  // Has no value unless the term is a constant.
  const Tensor& known() const { return body_->known; }
  // Its value, if it is known and is one number.
  std::optional<int64_t> integer() const;
  std::optional<double> real() const;
  // A SequenceEmpty's result, whose items have no rank yet.
  bool is_new_list() const { return body_->is_new_list; }
  // Throws Error if the term is a plain number.
  Writer& writer() const;

 private:
  friend class Writer;
  struct Body {
    Writer* writer = nullptr;
    Type type = DType::kBool;
    Tensor known;
    bool is_number = false;
    Terms elements;  // Scalars, for a small tensor that is followed.
    Terms items;     // Of a list, if they are followed.
    bool is_new_list = false;
    // Constants and followed tensors get a Var only when an op reads them, and a new one if the
    // region that holds the old one has ended.
    std::optional<Var> var;
    int64_t region = 0;
  };

  explicit Term(const Operand::Number& number);
  explicit Term(Body body) : body_(std::make_shared<Body>(std::move(body))) {}

  std::shared_ptr<Body> body_;
};

// Methods throw Error with only the cause, except that the builder's errors begin with a location.
class Writer {
 public:
  explicit Writer(Builder& builder) : builder_(builder) {}

  Builder& builder() const { return builder_; }

  Term constant(Tensor value);
  Term wrap(const Var& var);
  Term new_list(DType dtype);
  // A vector of scalars of one dtype.
  Term vector_of(Terms scalars, DType dtype);
  Var var_of(const Term& term);
  // A list that has no item type yet takes that of `type`.
  Var var_of(const Term& term, const Type& type);

  Terms call_all(std::string_view kernel, const Terms& args, const Attributes& attributes = {});
  Term call(std::string_view kernel, const Terms& args, const Attributes& attributes = {}) {
    return call_all(kernel, args, attributes).at(0);
  }
  Terms random_keys();

  // For the body of a branch or a loop.
  void in_region(FunctionRef<void()> fill);
  // Counts work towards the limit, which functions and nested loops could otherwise multiply.
  void spend();

  Origin origin;  // Given to the ops that are written.

 private:
  Term followed(const Type& type, Terms elements);
  Terms elements_of(const Term& term);
  Terms follow_moves(const Kernel& kernel, const Terms& args, const Attributes& attributes);
  Term follow_elementwise(const Kernel& kernel, const Terms& args, const Attributes& attributes,
                          const Type& result);
  Terms follow_list(const Kernel& kernel, const Terms& args, const Attributes& attributes);
  Terms emit(const Kernel& kernel, const Terms& args, const Attributes& attributes);
  Var assemble(const Term& term);

  Builder& builder_;
  std::vector<int64_t> open_regions_{0};
  int64_t regions_ = 0;
  int64_t steps_ = 0;
};

// At least one argument must not be a plain number.
Terms call_all(std::string_view kernel, const Terms& args, const Attributes& attributes = {});
Term call(std::string_view kernel, const Terms& args, const Attributes& attributes = {});

inline Term operator+(const Term& a, const Term& b) { return call("add", {a, b}); }
inline Term operator-(const Term& a, const Term& b) { return call("sub", {a, b}); }
inline Term operator*(const Term& a, const Term& b) { return call("mul", {a, b}); }
inline Term operator/(const Term& a, const Term& b) { return call("div", {a, b}); }
inline Term operator%(const Term& a, const Term& b) { return call("mod", {a, b}); }
inline Term operator-(const Term& a) { return call("neg", {a}); }
inline Term operator==(const Term& a, const Term& b) { return call("equal", {a, b}); }
inline Term operator!=(const Term& a, const Term& b) { return call("not_equal", {a, b}); }
inline Term operator<(const Term& a, const Term& b) { return call("less", {a, b}); }
inline Term operator<=(const Term& a, const Term& b) { return call("less_equal", {a, b}); }
inline Term operator>(const Term& a, const Term& b) { return call("greater", {a, b}); }
inline Term operator>=(const Term& a, const Term& b) { return call("greater_equal", {a, b}); }
inline Term operator&&(const Term& a, const Term& b) { return call("logical_and", {a, b}); }
inline Term operator||(const Term& a, const Term& b) { return call("logical_or", {a, b}); }
inline Term operator!(const Term& a) { return call("logical_not", {a}); }

}  // namespace sluice::onnx
