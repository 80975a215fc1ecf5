#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <typeindex>
#include <variant>
#include <vector>

#include "sluice/block.h"
#include "sluice/detail/block_function.h"
#include "sluice/detail/user_function.h"
#include "sluice/kernels/descriptor.h"
#include "sluice/kernels/gradient.h"
#include "sluice/tensor.h"
#include "sluice/var.h"

#pragma GCC visibility push(default)
namespace sluice {

/// The type of a result that has the shape of an argument, and its dtype unless `dtype` is set.
struct Like {
  int arg = 0;
  std::optional<DType> dtype;
};

struct KernelOptions {
  /// For each Tensor parameter in order, what it must be. By default, any tensor.
  std::vector<Type> args;
  /// For each Tensor result in order, what it is. By default, like the first Tensor parameter.
  std::vector<std::variant<Type, Like>> results;
  /// Emits the ops that give the arguments' gradients.
  std::function<void(Gradient&)> gradient;
  /// Runs on an ordinary thread instead of a worker: for a function that waits, or calls a library
  /// that keeps thread-local state.
  bool blocking = false;
  Effects effects = Effects::kAny;
};

struct BlockOptions {
  /// Names for messages and for Builder::call_named(). By default "param0", "result0" and so on.
  std::vector<std::string> params;
  std::vector<std::string> results;
  /// The type of each Tensor in the signature, handles included: the params' first, in order.
  std::vector<Type> tensors;
  /// Only the pages that it touches take memory.
  int64_t stack_bytes = 1 << 20;
  /// Allows snapshots of a run in which this block is live. A snapshot is taken while the block
  /// waits in a send, receive, select or sleep, and stores only its params: the current value of
  /// each non-const reference, and the original value of the others. On resuming, the function is
  /// called again with those values, and its first op must be the one in which it was waiting.
  bool restartable = false;
};

/// How to save a resource in a snapshot, and restore it. Set both or neither.
template <class T>
struct ResourceOptions {
  std::function<std::vector<Tensor>(const T&)> save;
  std::function<std::unique_ptr<T>(const std::vector<Tensor>&)> restore;
};

/// The user's own kernels and blocks, for a Builder or Program::with_kernels(). Copies are cheap
/// and independent: adding a kernel changes neither another copy nor a program that was made
/// earlier. Plans are cached per set, so make the set once. Adding throws InvalidInput, and adds
/// nothing, if the name is taken, the descriptor contradicts itself, or the options do not fit the
/// function.
class Kernels {
 public:
  /// Adds a kernel that is described as the built-in ones are. Its results may be tensors, lists of
  /// tensors and resources. Each call stays on one thread. Whatever its functions throw becomes an
  /// Error, and a result that is not of the inferred type fails the run.
  Kernels& add(Kernel kernel);

  /// The short form, which makes a function or a non-generic lambda a kernel:
  ///
  ///     kernels.add("shout", [](const std::string& text) { return text + "!"; });
  ///
  /// A parameter is a Tensor, a scalar of an Element type, or a reference to a resource. It returns
  /// nothing, a Tensor, a scalar, a resource (or a std::unique_ptr to one), or a tuple of those.
  /// A Tensor taken by value is written in place when nothing else holds it.
  ///
  /// Several blocks may call it at once, and each call stays on one thread. Whatever it throws, and
  /// any result that is not of the declared type, fails the run.
  template <class Function>
  Kernels& add(const std::string& name, Function function, const KernelOptions& options = {}) {
    using Signature = decltype(std::function(function));
    return add_function(name, detail::erase(std::move(function), std::type_identity<Signature>()),
                        options);
  }

  /// Makes a function or a non-generic lambda a block, which go and call ops may name:
  ///
  ///     kernels.add_block("doubler", [](Receiver<float> in, Sender<float> out) {
  ///       for (const float x : in) out.send(2 * x);
  ///       out.close();
  ///     });
  ///
  /// Its params are anything that a Sender can send, or references to resources. It returns
  /// nothing, one such value, or a tuple of them. What it throws is the block's failure. A
  /// program's own block of the same name takes precedence. See sluice/block.h.
  template <class Function>
  Kernels& add_block(const std::string& name, Function function, const BlockOptions& options = {},
                     Origin origin = {}) {
    using Signature = decltype(std::function(function));
    return add_erased_block(
        name, detail::erase_block(std::move(function), std::type_identity<Signature>()), options,
        origin);
  }

  /// Lets kernels and blocks that are added later take and return a T: state that one block owns at
  /// a time, so it needs no lock. Without `options`, a run that holds one cannot be saved.
  template <class T>
  Kernels& add_resource(const std::string& kind, const ResourceOptions<T>& options = {}) {
    detail::UserResourceKind erased{.name = kind, .type = &typeid(T), .restore = options.restore};
    if (options.save) {
      erased.save = [save = options.save](const void* state) {
        return save(*static_cast<const T*>(state));
      };
    }
    return add_kind(std::move(erased));
  }

  /// Adds the kernels of a shared library that uses SLUICE_PLUGIN. This runs the library's code,
  /// which then stays loaded. The path is never searched for. Throws InvalidInput, and adds
  /// nothing, if the file is no plugin, was built for another kPluginInterface, or throws.
  Kernels& load_plugin(const std::filesystem::path& library);

 private:
  friend struct detail::KernelsBody;
  Kernels& add_function(const std::string& name, detail::UserFunction function,
                        const KernelOptions& options);
  Kernels& add_erased_block(const std::string& name, detail::BlockFunction function,
                            const BlockOptions& options, Origin origin);
  Kernels& add_kind(detail::UserResourceKind kind);

  std::shared_ptr<const detail::KernelsBody> body_;
};

/// Increases with every release for which plugins must be recompiled.
inline constexpr int kPluginInterface = 2;

}  // namespace sluice
#pragma GCC visibility pop

/// A plugin's entry point, used once and outside any namespace:
///
///     SLUICE_PLUGIN(kernels) { kernels.add("twice", [](float x) { return 2 * x; }); }
#define SLUICE_PLUGIN(kernels)                                              \
  extern "C" [[gnu::visibility("default")]] int sluice_plugin_interface() { \
    return ::sluice::kPluginInterface;                                      \
  }                                                                         \
  extern "C" [[gnu::visibility("default")]] void sluice_plugin_add_kernels( \
      ::sluice::Kernels&(kernels))
