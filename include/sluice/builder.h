#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sluice/autodiff.h"
#include "sluice/detail/select_options.h"
#include "sluice/error.h"
#include "sluice/function.h"
#include "sluice/program.h"
#include "sluice/tensor.h"
#include "sluice/var.h"

#pragma GCC visibility push(default)
namespace sluice {

namespace detail {
class Draft;
}

using NamedVars = std::vector<std::pair<std::string, Var>>;

/// A value that is written into the program. As in the format, an integer is INT64 and a real
/// number is FLOAT32; a Tensor keeps its dtype.
struct Constant {
  template <std::integral T>
  Constant(T number) : tensor(static_cast<int64_t>(number)) {}
  Constant(bool flag) : tensor(flag) {}
  Constant(double number) : tensor(static_cast<float>(number)) {}
  Constant(const char* text) : tensor(text) {}
  Constant(std::string text) : tensor(std::move(text)) {}
  Constant(Tensor value) : tensor(std::move(value)) {}

  Tensor tensor;
};

struct SendOptions {
  /// If false, the values are moved, and using them afterwards is an error.
  bool is_copy = false;
};
struct ScopeOptions {
  /// Stops the blocks started inside, rather than waiting for them to finish.
  bool cancel = false;
  /// The scope fails if it has not ended this long after it began.
  std::optional<Operand> deadline_ms;
};
struct SuperviseOptions {
  /// After this many restarts, the next failure is passed on to the enclosing scope.
  Operand restarts = 5;
  /// The pause before the first restart. Each later pause is `growth` times as long, up to
  /// `max_pause_ms`.
  Operand pause_ms = 10;
  Operand growth = 2;
  Operand max_pause_ms = 10'000;
  /// Once the body has run this long, the restart count and the pause are reset.
  Operand reset_after_ms = 60'000;
};

/// The outcome of an op that may fail without failing the run. Unless `ok`, the values are zeros.
struct Attempt {
  Var ok;
  std::vector<Var> values;
};

/// The outcome of Builder::try_scope(). Unless `ok`, the values are zeros.
struct ScopeOutcome {
  Var ok;
  Var error;  ///< The STRING cause of the failure, or "".
  std::vector<Var> values;
};

/// One case of Builder::select().
class Case {
 public:
  /// `body` takes the message's values, or nothing to drop them.
  static Case recv(const Var& channel, Function body = {}, Origin origin = {});
  /// `body` takes `ok`, which is false on a closed channel, and then the values or none of them.
  static Case try_recv(const Var& channel, Function body, Origin origin = {});
  static Case send(const Var& channel, const std::vector<Operand>& values, Function body = {},
                   SendOptions options = {}, Origin origin = {});
  /// `body` takes `ok`.
  static Case try_send(const Var& channel, const std::vector<Operand>& values, Function body,
                       SendOptions options = {}, Origin origin = {});
  /// These four take a list of channels, each of which counts as a case. The first argument of
  /// `body` is the position of the channel that was chosen.
  static Case recv_any(const Var& channels, Function body, Origin origin = {});
  static Case try_recv_any(const Var& channels, Function body, Origin origin = {});
  static Case send_any(const Var& channels, const std::vector<Operand>& values, Function body = {},
                       SendOptions options = {}, Origin origin = {});
  static Case try_send_any(const Var& channels, const std::vector<Operand>& values, Function body,
                           SendOptions options = {}, Origin origin = {});
  static Case timeout(const Operand& ms, Function body = {});
  /// The default: taken if no channel is ready.
  static Case otherwise(Function body = {}, Origin origin = {});

  /// The same case, disabled unless `condition` is true as the select begins.
  Case when(const Operand& condition) const;

 private:
  friend class Builder;
  friend class detail::Draft;
  enum class Kind { kRecv, kSend, kTimeout, kDefault };
  Case() = default;
  Case over_list() &&;

  Kind kind_ = Kind::kDefault;
  std::vector<Operand> operands_;  // The channel and the values sent, or the delay.
  std::optional<Operand> when_;
  Function body_;
  bool has_ok_ = false;
  bool is_copy_ = false;
  bool over_list_ = false;
  Origin origin_;
};

/// Writes a program, op by op, starting in the block "main". A body is a C++ callable. It runs
/// once, while the program is built, and emits the ops of a loop, branch or block. One thread at a
/// time may use a builder and its Vars. Misuse throws InvalidProgram with the caller's line;
/// docs/builder.md has the rules.
class Builder {
 public:
  Builder();
  /// The program may call `kernels`, and the Program that is built keeps them.
  explicit Builder(const Kernels& kernels);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  ~Builder();

  /// Verifies and returns the program so far.
  Program build(Origin origin = {}) const;

  // Params and results, of "main" or of the enclosing block().

  /// A param that must be given.
  Var param(std::string_view name, const Type& type, Origin origin = {});
  /// A param with a default value, from which it takes its type.
  Var param(std::string_view name, const Constant& initial, Origin origin = {});
  /// `type` may leave sizes open, or have another numeric dtype that holds the default.
  Var param(std::string_view name, const Type& type, const Tensor& initial, Origin origin = {});
  /// Sets a result to the current value of `value`. It may be set again, as in another branch.
  void result(std::string_view name, const Operand& value);
  /// Results called "group.name", or "group.0", "group.1" and so on.
  void results(std::string_view group, const NamedVars& values, Origin origin = {});
  void results(std::string_view group, const std::vector<Var>& values, Origin origin = {});

  // Values.

  Var constant(const Constant& value, Origin origin = {});
  /// A new variable that starts as a copy of `initial`, and that Var::assign() may write to. Its
  /// sizes are fixed at those of `initial`, except that a size of 0 may change.
  Var var(const Operand& initial);
  /// Sizes that are -1 in `type` may change. If `initial` is a number, every element starts as that
  /// number.
  Var var(const Operand& initial, const Type& type);
  /// As sluice::apply() and apply_all(), but no operand needs to be a variable. `results` gives the
  /// result types for a kernel that cannot infer them, such as a loader of files.
  Var apply(std::string_view kernel, const std::vector<Operand>& args = {},
            const Attributes& attributes = {}, Origin origin = {});
  std::vector<Var> apply_all(std::string_view kernel, const std::vector<Operand>& args = {},
                             const Attributes& attributes = {},
                             const std::vector<Type>& results = {}, Origin origin = {});
  /// A failure of the kernel logs a warning and clears `ok`.
  Attempt try_apply(std::string_view kernel, const std::vector<Operand>& args = {},
                    const Attributes& attributes = {}, Origin origin = {});

  /// A number that no other call on this builder gives, to tell random ops apart.
  int64_t unique_key();
  /// Keys for a random kernel: unique_key(), then the iteration number of each enclosing loop. In a
  /// function of a Stream, they start from the epoch and the item instead.
  std::vector<Operand> random_keys(Origin origin = {});

  // Channels. On a closed channel the try_ forms return false, and the others fail the run.

  Var channel(const std::vector<Type>& elements, const Operand& capacity = 0, Origin origin = {});
  void send(const Var& channel, const std::vector<Operand>& values = {}, SendOptions options = {},
            Origin origin = {});
  Var try_send(const Var& channel, const std::vector<Operand>& values = {},
               SendOptions options = {}, Origin origin = {});
  /// For messages of one value. If they have no values, returns an empty Var.
  Var recv(const Var& channel, Origin origin = {});
  std::vector<Var> recv_all(const Var& channel, Origin origin = {});
  Attempt try_recv(const Var& channel, Origin origin = {});
  void close(const Var& channel, Origin origin = {});
  Var try_close(const Var& channel, Origin origin = {});
  void select(const std::vector<Case>& cases, SelectOptions options = {}, Origin origin = {});
  /// The number of messages that the channel holds now, and the most that it can hold. `==`
  /// compares two channels.
  Var channel_length(const Var& channel, Origin origin = {});
  Var channel_capacity(const Var& channel, Origin origin = {});
  /// A channel that is sent the INT64 k when k periods have passed. A tick is dropped if the
  /// previous tick has not been received; later ticks still come on time.
  Var ticker(const Operand& period_ms);

  // Control.

  void if_else(const Operand& condition, const Function& then, const Function& otherwise = {});
  /// `body` takes the iteration number, from 0, or nothing.
  void repeat(const Operand& count, const Function& body);
  /// `condition` returns a BOOL, and is computed before each iteration.
  void while_loop(const Function& condition, const Function& body, Origin origin = {});
  /// Until break_loop() or return_now().
  void loop(const Function& body, Origin origin = {});
  /// Until the channel is closed and empty. `body` takes each message's values, or nothing.
  void for_each(const Var& channel, const Function& body, Origin origin = {});
  /// The same, with the iteration number before the values.
  void for_each_indexed(const Var& channel, const Function& body, Origin origin = {});
  /// Loops over any object that has a for_each() method, such as a Stream.
  template <class Source>
    requires requires(const Source& source, Function body, Origin at) { source.for_each(body, at); }
  void for_each(const Source& source, const Function& body, Origin origin = {}) {
    source.for_each(body, origin);
  }
  void break_loop(Origin origin = {});
  void continue_loop(Origin origin = {});
  /// Ends the block, or the go body.
  void return_now(Origin origin = {});
  void sleep(const Operand& ms);
  void print(std::string_view label, const std::vector<Operand>& values = {}, Origin origin = {});
  void fail(std::string_view message, Origin origin = {});
  /// The values follow the message, as in print().
  void fail(std::string_view message, std::initializer_list<Operand> values, Origin origin = {});

  // Blocks.

  /// Runs `body` concurrently, with copies of the outer variables that it uses; a resource is
  /// moved in. If the body writes to its copy of a variable, a later read of that variable outside
  /// is refused.
  void go(const Function& body, Origin origin = {});
  /// `name` identifies the body in messages; a name in use gets a suffix.
  void go(std::string_view name, const Function& body, Origin origin = {});
  /// Says that the enclosing go body, if any, writes to its copies of these for its own use, as
  /// when it receives newer weights. Those writes are not refused.
  void keep_private(const std::vector<Var>& vars, Origin origin = {});
  /// Runs `body`, then waits for every block that was started inside it.
  void scope(const Function& body, const ScopeOptions& options = {}, Origin origin = {});
  /// A scope that contains failures: the first failure in `body`, or in a block started inside, is
  /// logged and cancels the rest of the scope. The outcome's values are what `body` returns. `body`
  /// may assign outer variables, which after a failure keep the last value assigned.
  ScopeOutcome try_scope(const Function& body, const ScopeOptions& options = {},
                         Origin origin = {});
  /// Runs `body` as try_scope() does, and restarts it after a pause each time it fails, until it
  /// succeeds. `body` takes the number of restarts so far, or nothing. It cannot break or continue
  /// an enclosing loop.
  void supervise(const Function& body, const SuperviseOptions& options = {}, Origin origin = {});
  /// Defines a block for call(), start() or RunOptions::entry. `body` declares its params and
  /// results, and cannot use outer variables.
  void block(std::string_view name, const Function& body, Origin origin = {});
  /// Starts a named block concurrently. It may be the block being defined, or be defined later.
  void start(std::string_view block, const std::vector<Operand>& args = {}, Origin origin = {});
  /// Returns the results of the block, which may be one of the builder's C++ blocks. Params after
  /// the last of `args` take their defaults.
  std::vector<Var> call(std::string_view block, const std::vector<Operand>& args = {},
                        Origin origin = {});
  /// As call(), with arguments by the params' names.
  std::vector<Var> call_named(std::string_view block, const NamedVars& args, Origin origin = {});
  /// Adds the blocks and kernels of `program`. Its "main" is called `name` here, and each other
  /// block "name.block".
  void include(std::string_view name, const Program& program, Origin origin = {});

  /// The types that `function` returns when given such arguments. It is called, and what it emits
  /// is dropped.
  std::vector<Type> result_types(const Function& function, const std::vector<Type>& args,
                                 Origin origin = {});

 private:
  friend class detail::Draft;
  std::shared_ptr<detail::Draft> draft_;
};

/// For helpers that emit ops on behalf of their caller. While this object lives, ops emitted from
/// the source file that declared it are reported at `caller`. Ops emitted by the user's callbacks
/// keep their own lines.
class OriginScope {
 public:
  OriginScope(Builder& builder, Origin caller, Origin here = {});
  OriginScope(const OriginScope&) = delete;
  OriginScope& operator=(const OriginScope&) = delete;
  ~OriginScope();

 private:
  Builder& builder_;
};

}  // namespace sluice
#pragma GCC visibility pop
