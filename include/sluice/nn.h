// Layers and losses. Like everything on a Builder, they only emit ordinary ops, and misuse throws
// InvalidProgram with the caller's line. More layers and losses are in sluice/nn/. Weights are
// FLOAT32, have PyTorch's names, layouts and default initialisation, and are drawn from the run's
// seed where the layer is constructed.
#pragma once

#include <array>
#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sluice/builder.h"

#pragma GCC visibility push(default)
namespace sluice {

Var softmax(const Var& x, int axis = -1, Origin origin = {});
Var log_softmax(const Var& x, int axis = -1, Origin origin = {});
/// The mean loss over `labels` [rows, ...] of `scores` [rows, classes, ...], which need no softmax.
/// As in PyTorch, the classes are axis 1 however many axes follow, so reshape scores of
/// [rows, steps, classes] first. Labels have any integer dtype; a label out of range fails the run.
/// Labels may instead be the classes' probabilities, as floats in the shape of the scores.
/// sluice/nn/losses.h has options.
Var cross_entropy(const Var& scores, const Var& labels, Origin origin = {});
/// The shapes must be equal: they do not broadcast.
Var mean_squared_error(const Var& prediction, const Var& target, Origin origin = {});

namespace nn {

/// What Weights::load_matching() left out. Each is a STRING vector of names.
struct LoadReport {
  Var missing;     ///< Weights that the file lacks.
  Var unexpected;  ///< Tensors of the file that no weight is named after.
  Var mismatched;  ///< Weights that have another shape in the file.
};

/// Variables with dotted names, such as "0.weight". Converts to a vector of Vars.
struct Weights : NamedVars {
  operator std::vector<Var>() const;
  std::vector<Var> vars() const { return *this; }
  std::vector<Type> types() const;

  /// Overwrites the weights with `values`, in order. No gradient passes back to `values`, as after
  /// load_state_dict().
  void assign(const std::vector<Var>& values, Origin origin = {}) const;
  /// Declares a param "group.name" for each weight, and overwrites the weight with what is fed. A
  /// tied weight needs only one of its names, here and in load().
  void feed(std::string_view group, Origin origin = {}) const;
  /// As feed(), but a weight that is not fed keeps its value.
  void feed_if_given(std::string_view group, Origin origin = {}) const;
  /// Write and read a safetensors file while the program runs. `path` is a STRING scalar.
  void save(const Var& path, Origin origin = {}) const;
  void load(const Var& path, Origin origin = {}) const;
  /// Loads the weights that the file has with the same name and shape. The others keep their
  /// values.
  LoadReport load_matching(const Var& path, Origin origin = {}) const;

  /// The weights whose names begin with the prefix, or all the others. A prefix matches whole parts
  /// of a name, so "blocks.1" does not pick "blocks.10.weight". A prefix that matches nothing is
  /// refused.
  Weights with_prefix(std::string_view prefix, Origin origin = {}) const;
  Weights except_prefix(std::string_view prefix, Origin origin = {}) const;
  Weights filter(const std::function<bool(const std::string& name, const Var& weight)>& keep) const;
  /// The same variables, with the prefix `from` replaced by `to`. Either may be empty.
  Weights renamed(std::string_view from, std::string_view to, Origin origin = {}) const;

  /// Optimizer steps emitted after freeze() do not update these weights or compute their gradients.
  /// Like Module::eval(), it takes effect while the program is built.
  void freeze(Origin origin = {}) const;
  void unfreeze(Origin origin = {}) const;
};

/// The base of all layers and of users' own models. Copies share their weights and their mode.
///
///     struct Residual : nn::Module {
///       explicit Residual(Builder& b) : inner(add("inner", nn::Linear(b, 64, 64))) {}
///       Var forward(const Var& x) const override { return x + relu(inner(x)); }
///       nn::Linear inner;
///     };
class Module {
 public:
  Module();
  Module(const Module&) = default;
  Module& operator=(const Module&) = delete;
  virtual ~Module() = default;

  /// Calls forward(), and reports the built-in layers' ops at the caller's line.
  Var operator()(const Var& x, Origin origin = {}) const;
  /// A model with other inputs than one tensor defines methods of its own instead, which may begin
  /// with a LayerScope.
  virtual Var forward(const Var& x) const { return refuse_forward(x); }

  /// The weights that are trained.
  Weights parameters() const;
  /// The parameters and the buffers, such as running statistics: PyTorch's state_dict().
  Weights state() const;

  /// Set the mode of this module and its submodules, for the calls that are emitted afterwards. A
  /// module starts in training mode.
  void train(bool training = true) const;
  void eval() const { train(false); }
  bool training() const;

 protected:
  /// These register a parameter, buffer or submodule under a new name, and return it. A parameter
  /// whose `initial` is itself a module's parameter is tied to it: one weight with two names.
  /// Anything else is copied.
  Var parameter(std::string_view name, const Var& initial, Origin origin = {});
  Var buffer(std::string_view name, const Var& initial, Origin origin = {});
  template <std::derived_from<Module> M>
  M add(std::string_view name, M module, Origin origin = {}) {
    adopt(name, module, origin);
    return module;
  }
  void adopt(std::string_view name, const Module& module, Origin origin = {});

 private:
  friend class LayerScope;

  // Virtual functions are inline here and in the layers, since the library exports no vtables.
  static Var refuse_forward(const Var& x);

  struct Members;
  std::shared_ptr<Members> members_;
};

/// Stats attributes to `module` the ops emitted while this object lives, and their gradients.
class LayerScope {
 public:
  LayerScope(const Module& module, Builder& builder);
  LayerScope(const LayerScope&) = delete;
  LayerScope& operator=(const LayerScope&) = delete;
  ~LayerScope();

 private:
  Builder& builder_;
  std::string outer_;
};

struct LinearOptions {
  bool bias = true;
};

/// [..., inputs] to [..., outputs]. `weight` is [outputs, inputs].
class Linear : public Module {
 public:
  /// The sizes are integers, which may be known only when the program runs.
  Linear(Builder& builder, const Operand& inputs, const Operand& outputs,
         LinearOptions options = {}, Origin origin = {});
  /// Starts from these values, as parameter() does: `Linear(embedding.weight)` is a tied head.
  explicit Linear(const Var& weight, const Var& bias = {}, Origin origin = {});
  Var forward(const Var& x) const override { return forward_ops(x); }

  const Var weight;
  const Var bias;

 private:
  Var forward_ops(const Var& x) const;
};

/// A height and a width; a single number sets both.
struct Size2d {
  Size2d(int64_t both) : height(both), width(both) {}
  Size2d(int64_t height, int64_t width) : height(height), width(width) {}

  int64_t height;
  int64_t width;
};

struct ConvOptions {
  Size2d stride = 1;
  Size2d padding = 0;
  Size2d dilation = 1;
  int64_t groups = 1;
  bool bias = true;
};

/// Over [images, channels, height, width]. `weight` is [outputs, inputs / groups, height, width].
class Conv2d : public Module {
 public:
  Conv2d(Builder& builder, int64_t inputs, int64_t outputs, Size2d kernel, ConvOptions options = {},
         Origin origin = {});
  Var forward(const Var& x) const override { return forward_ops(x); }

  const ConvOptions options;
  const Var weight;
  const Var bias;

 private:
  Var forward_ops(const Var& x) const;
};

struct PoolOptions {
  /// The kernel's size if absent.
  std::optional<Size2d> stride;
  Size2d padding = 0;
  bool ceil_mode = false;
  /// Only for average pooling.
  bool count_include_pad = true;
};

class MaxPool2d : public Module {
 public:
  explicit MaxPool2d(Size2d kernel, PoolOptions options = {}) : kernel(kernel), options(options) {}
  Var forward(const Var& x) const override { return forward_ops(x); }

  const Size2d kernel;
  const PoolOptions options;

 private:
  Var forward_ops(const Var& x) const;
};

class AvgPool2d : public Module {
 public:
  explicit AvgPool2d(Size2d kernel, PoolOptions options = {}) : kernel(kernel), options(options) {}
  Var forward(const Var& x) const override { return forward_ops(x); }

  const Size2d kernel;
  const PoolOptions options;

 private:
  Var forward_ops(const Var& x) const;
};

struct BatchNormOptions {
  double epsilon = 1e-5;
  /// The weight of each new batch in the running statistics.
  double momentum = 0.1;
};

/// Over [rows, channels, ...]. In training it uses the batch's statistics and updates the running
/// ones; otherwise it uses the running statistics.
class BatchNorm : public Module {
 public:
  BatchNorm(Builder& builder, int64_t channels, BatchNormOptions options = {}, Origin origin = {});
  Var forward(const Var& x) const override { return forward_ops(x); }

  const BatchNormOptions options;
  const Var weight;
  const Var bias;
  const Var running_mean;
  const Var running_var;
  const Var num_batches_tracked;

 private:
  Var forward_ops(const Var& x) const;
};

struct LayerNormOptions {
  double epsilon = 1e-5;
  bool bias = true;
};

/// Normalizes over the last axes, which have `shape`.
class LayerNorm : public Module {
 public:
  LayerNorm(Builder& builder, const Shape& shape, LayerNormOptions options = {},
            Origin origin = {});
  Var forward(const Var& x) const override { return forward_ops(x); }

  const LayerNormOptions options;
  const Var weight;
  const Var bias;

 private:
  Var forward_ops(const Var& x) const;
};

/// Looks up integer ids [...] in the rows of `weight`, giving [..., width]. A negative id fails the
/// run.
class Embedding : public Module {
 public:
  Embedding(Builder& builder, const Operand& rows, const Operand& width);
  /// Starts from these values, as parameter() does.
  explicit Embedding(const Var& weight, Origin origin = {});
  Var forward(const Var& x) const override { return forward_ops(x); }

  const Var weight;

 private:
  Var forward_ops(const Var& x) const;
};

/// In training, zeroes each element with probability `ratio`. Each iteration of the enclosing loops
/// draws a new mask.
class Dropout : public Module {
 public:
  explicit Dropout(double ratio = 0.5) : ratio(ratio) {}
  Var forward(const Var& x) const override { return forward_ops(x); }

  const double ratio;

 private:
  Var forward_ops(const Var& x) const;
};

class Relu : public Module {
 public:
  Var forward(const Var& x) const override { return forward_ops(x); }

 private:
  static Var forward_ops(const Var& x);
};

/// [rows, ...] to [rows, everything else].
class Flatten : public Module {
 public:
  Var forward(const Var& x) const override { return forward_ops(x); }

 private:
  static Var forward_ops(const Var& x);
};

/// A step of a Sequential: any module, or a callable from Var to Var.
class Layer {
 public:
  template <std::derived_from<Module> M>
  Layer(M module) : module_(std::make_shared<M>(std::move(module))) {}
  template <std::invocable<Var> F>
    requires(!std::derived_from<F, Module>)
  Layer(F function) : Layer(std::in_place, std::move(function)) {}

  const Module& module() const { return *module_; }

 private:
  Layer(std::in_place_t, std::function<Var(Var)> function);

  std::shared_ptr<const Module> module_;
};

/// Layers applied in order, named "0", "1" and so on.
class Sequential : public Module {
 public:
  Sequential(std::initializer_list<Layer> layers) : Sequential(std::vector<Layer>(layers)) {}
  explicit Sequential(std::vector<Layer> layers);
  Var forward(const Var& x) const override { return forward_ops(x); }

  const std::vector<Layer> layers;

 private:
  Var forward_ops(const Var& x) const;
};

/// Linear layers of these sizes with a Relu between each two, so their names are "0", "2", "4"...
class Mlp : public Sequential {
 public:
  Mlp(Builder& builder, const std::vector<Operand>& sizes, Origin origin = {});
};

}  // namespace nn
}  // namespace sluice
#pragma GCC visibility pop
