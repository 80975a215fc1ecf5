// What a kernel is: a signature, a rule for its result types, a computation and a gradient.
// Each of its functions reports a fault by throwing Error with the cause alone; the caller adds
// the place and the kernel's name.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sluice/attribute.h"
#include "sluice/tensor.h"

namespace sluice {

class Backward;
class KernelContext;
namespace detail {
struct Elementwise;
}

// What an argument must be, which also decides the dtype of a literal in its place, and whether a
// narrow dtype is widened: see widened.h.
enum class Role {
  // Arguments with these three roles all share one dtype.
  kAny,     // A tensor.
  kNumber,  // A tensor of integers or floats.
  kFloat,   // A tensor of floats.

  kTensor,    // A tensor with a dtype of its own.
  kBool,      // A BOOL tensor.
  kIntegers,  // A tensor of any integer dtype.
  kInteger,   // A scalar of any integer dtype.
  kReal,      // A scalar of any integer or float dtype; a literal is FLOAT64.
  kText,      // A STRING scalar.
  kList,      // A list.
  kItem,      // A tensor or channel of the type that the list argument, or the other items, have.
  kResource,  // A resource of the kind `Arg::resource`, which stays in its variable.
  kValue,     // Anything.
};

enum class Count { kOne, kOptional, kMany };  // kMany is any number, and comes last.

struct Arg {
  std::string name;
  Role role;
  Count count = Count::kOne;
  std::string resource;
  std::optional<DType> dtype;  // If set, a kTensor must have it, and a literal takes it.
};

enum class AttrKind { kInt, kInts, kFloat, kFloats, kString, kStrings, kDType };

// Integers given where floats are asked for are converted.
struct AttrSpec {
  std::string name;
  AttrKind kind;
  std::optional<Attribute> fallback;
  bool required = false;
};

// An op's attributes, checked against its kernel's specs and with the fallbacks filled in.
// Reading one that is absent throws, except that a list reads as empty.
class Attrs {
 public:
  Attrs() = default;
  explicit Attrs(Attributes values) : values_(std::move(values)) {}

  bool has(std::string_view name) const { return values_.contains(name); }
  int64_t integer(std::string_view name) const { return at(name).ints.at(0); }
  bool flag(std::string_view name) const { return integer(name) != 0; }
  double real(std::string_view name) const { return at(name).floats.at(0); }
  const std::string& text(std::string_view name) const { return at(name).strings.at(0); }
  DType dtype(std::string_view name) const { return at(name).dtype.value(); }
  std::span<const int64_t> integers(std::string_view name) const;
  std::span<const double> reals(std::string_view name) const;
  std::span<const std::string> texts(std::string_view name) const;
  const Attributes& all() const { return values_; }

 private:
  const Attribute& at(std::string_view name) const;

  Attributes values_;
};

// What is known of one use of a kernel before it runs. The arguments already fit their roles.
struct InferContext {
  std::vector<Type> args;
  // For each argument, its value if it is a literal; otherwise a Tensor without a value.
  std::vector<Tensor> literals;
  Attrs attrs;
  // For each variable assigned, its type if that is fixed already. Empty when the op is being
  // built and the kernel decides how many results it has.
  std::vector<std::optional<Type>> assigned;
};

// What a kernel does besides computing its results, which decides what the passes may do with it.
enum class Effects {
  kNone,      // Its results follow from its arguments and attributes.
  kReadsRun,  // They also follow from what is fixed for a run: the seed and the rank.
  kAny,       // It is run exactly as written.
};

// `infer` may see unknown sizes, so `compute` checks them all again. It may rely on kinds, dtypes
// and ranks, and its results must have the inferred types.
struct Kernel {
  std::string name;
  std::string doc;  // One line, for the kernel reference.
  std::vector<Arg> args;
  std::vector<AttrSpec> attrs;
  std::function<std::vector<Type>(const InferContext&)> infer;
  std::function<void(KernelContext&)> compute;
  std::function<void(Backward&)> gradient;
  Effects effects = Effects::kAny;
  // It fails only for sizes that `infer` refuses, so a call whose sizes are all known cannot fail.
  bool fails_only_on_sizes = false;
  // Set if each element of the result follows from the arguments' elements in the same place.
  std::shared_ptr<const detail::Elementwise> elementwise;
  // Runs on an ordinary thread, because it waits for something other than the CPU.
  bool blocking = false;
  // Its time does not follow from the sizes of its tensors, so it is taken to be long.
  bool unpredictable = false;
  // A user's: it stays on one thread, and may call sluice.
  bool is_users = false;
};

}  // namespace sluice
