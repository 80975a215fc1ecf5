// What a kernel is. The built-in kernels and those given to Kernels::add() are described alike.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "sluice/attribute.h"
#include "sluice/kernels/context.h"
#include "sluice/kernels/gradient.h"
#include "sluice/tensor.h"

#pragma GCC visibility push(default)
namespace sluice {

namespace detail {
struct Elementwise;
enum class Primitive : uint8_t;
struct Shortcut;
struct ShortcutUse;
}  // namespace detail

/// What an argument must be, which also decides the dtype of a literal in its place.
enum class Role {
  // The arguments with these three roles all share one dtype.
  kAny,     ///< A tensor.
  kNumber,  ///< A tensor of integers or floats.
  kFloat,   ///< A tensor of floats.

  kTensor,    ///< A tensor with a dtype of its own.
  kBool,      ///< A BOOL tensor.
  kIntegers,  ///< A tensor of any integer dtype.
  kInteger,   ///< A scalar of any integer dtype.
  kReal,      ///< A scalar of any integer or float dtype; a literal is FLOAT64.
  kText,      ///< A STRING scalar.
  kList,      ///< A list.
  kItem,      ///< A tensor or channel of the type that the list argument, or the other items, have.
  kResource,  ///< A resource of the kind `Arg::resource`, which stays in its variable.
  kValue,     ///< Anything.
};

struct Arg {
  /// Optional arguments follow the others. kMany is any number, and comes last.
  enum class Count { kOne, kOptional, kMany };

  std::string name;
  Role role;
  Count count = Count::kOne;
  std::string resource;
  std::optional<DType> dtype;  ///< If set, a kTensor must have it, and a literal takes it.
};

enum class AttributeKind { kInt, kInts, kFloat, kFloats, kString, kStrings, kDType };

/// An attribute that a kernel takes. Integers given where floats are asked for are converted.
struct AttributeSpec {
  std::string name;
  AttributeKind kind;
  std::optional<Attribute> fallback;  ///< Its value in an op that leaves it out.
  bool required = false;
};

/// What is known of one use of a kernel before it runs. The arguments already fit their roles.
struct InferContext {
  std::vector<Type> args;
  /// For each argument, its value if it is a literal; otherwise a Tensor without a value.
  std::vector<Tensor> literals;
  /// Likewise, but also for a variable that is known to hold a constant. How much is known may
  /// differ between building and running, so let this decide sizes, never a dtype or a rank.
  std::vector<Tensor> constants;
  CheckedAttributes attrs;
  /// For each variable assigned, its type if that is fixed already. Empty when the op is being
  /// built and the kernel decides how many results it has.
  std::vector<std::optional<Type>> assigned;
};

/// What a kernel does besides computing its results. Unless it is kAny, the optimizer may compute a
/// call before the run, merge it with an equal call, or move it out of a loop.
enum class Effects {
  kNone,      ///< Its results follow from its arguments and attributes.
  kReadsRun,  ///< They also follow from what is fixed for a run: the seed and the rank.
  kAny,       ///< It is run exactly as written. A kernel that blocks or has a resource needs this.
};

/// A signature, a rule for the results' types, a computation and a gradient. Each function reports
/// an error by throwing an exception with just the cause; sluice adds the source location and the
/// kernel's name. Several threads may call them at once.
struct Kernel {
  std::string name;
  std::string doc;  ///< One line, for `sluice kernels`.
  std::vector<Arg> args;
  std::vector<AttributeSpec> attrs;
  /// The dtypes that `compute` supports for the arguments that share a dtype. An unlisted dtype is
  /// cast to the smallest listed dtype that holds all its values, and the results are cast back; if
  /// there is none, the op is refused. If this is empty, only INT8, FLOAT16 and BFLOAT16 are cast,
  /// to INT32 and FLOAT32, and only where the role asks for numbers.
  std::vector<DType> dtypes;
  /// The results' types, with -1 for sizes that are not known yet. It sees the dtypes before any
  /// cast, and may be called any number of times.
  std::function<std::vector<Type>(const InferContext&)> infer;
  /// Sets every result, to a value of the inferred type. It may rely on kinds, dtypes and ranks,
  /// but checks sizes again, since `infer` may have seen unknown ones.
  std::function<void(KernelContext&)> compute;
  /// Emits the ops that give the arguments' gradients.
  std::function<void(Gradient&)> gradient;
  Effects effects = Effects::kAny;
  /// Promises that `compute` fails only for sizes that `infer` would refuse. If the kernel also has
  /// no effects, the optimizer may remove a call whose sizes are known and whose results are
  /// unused.
  bool fails_only_on_sizes = false;
  /// Runs on an ordinary thread instead of a worker: for a function that waits, or calls a library
  /// that keeps thread-local state.
  bool blocking = false;

  // The rest is not for use outside sluice. Kernels::add() overwrites it.

  // Set if each element of the result follows from the arguments' elements in the same place.
  std::shared_ptr<const detail::Elementwise> elementwise;
  detail::Primitive primitive{};
  // Offers a quicker way for one use on scalars or small tensors, if it has one.
  std::function<void(const detail::ShortcutUse&, detail::Shortcut&)> shortcut;
  // Its time does not follow from the sizes of its tensors, so it is taken to be long.
  bool unpredictable = false;
  // Set for a user's kernel, which stays on one thread, may call sluice, and has its results
  // checked.
  bool is_users = false;
  // Its result is its first argument with a part changed. If it fails, it has neither taken nor
  // changed that argument.
  bool updates_all_or_nothing = false;
};

}  // namespace sluice
#pragma GCC visibility pop
