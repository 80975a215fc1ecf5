#pragma once

#include <concepts>
#include <functional>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "sluice/var.h"

#pragma GCC visibility push(default)
namespace sluice {

/// C++ code that emits ops: the body of a loop, a branch or a stage. It runs while the program is
/// built, not when the program runs.
///
/// It is made from a callable that takes up to eight Vars, or any number as one std::vector<Var>,
/// and returns nothing, a Var, or a vector, tuple, pair or array of them.
class Function {
 public:
  static constexpr int kAnyArity = -1;

 private:
  static constexpr int kMaxArity = 8;
  static constexpr int kNotCallable = -2;

  template <class F, class... Vars>
  static constexpr int arity_of() {
    if constexpr (std::is_invocable_v<F&, Vars...>) {
      return sizeof...(Vars);
    } else if constexpr (sizeof...(Vars) < kMaxArity) {
      return arity_of<F, Var, Vars...>();
    } else {
      return std::is_invocable_v<F&, std::vector<Var>> ? kAnyArity : kNotCallable;
    }
  }

 public:
  /// An empty body, which accepts any arguments and emits nothing.
  Function() = default;
  template <class F>
    requires(!std::same_as<F, Function> && arity_of<F>() != kNotCallable)
  Function(F callable, Origin origin = {}) : arity_(arity_of<F>()), origin_(origin) {
    call_ = [callable = std::move(callable)](const std::vector<Var>& args) mutable {
      if constexpr (arity_of<F>() == kAnyArity) {
        return collect([&] { return callable(std::vector<Var>(args)); });
      } else {
        return [&]<size_t... I>(std::index_sequence<I...>) {
          return collect([&] { return callable(Var(args[I])...); });
        }(std::make_index_sequence<arity_of<F>()>());
      }
    };
  }

  /// Throws InvalidProgram if the callable takes another number of Vars.
  std::vector<Var> operator()(std::vector<Var> args = {}) const;

  explicit operator bool() const { return static_cast<bool>(call_); }
  int arity() const { return arity_; }
  Origin origin() const { return origin_; }

 private:
  template <class Call>
  static std::vector<Var> collect(const Call& call) {
    using Result = decltype(call());
    if constexpr (std::is_void_v<Result>) {
      call();
      return {};
    } else if constexpr (std::same_as<Result, std::vector<Var>>) {
      return call();
    } else if constexpr (std::convertible_to<Result, Var>) {
      return {call()};
    } else {
      return std::apply([](const auto&... vars) { return std::vector<Var>{vars...}; }, call());
    }
  }

  std::function<std::vector<Var>(const std::vector<Var>&)> call_;
  int arity_ = kAnyArity;
  Origin origin_;
};

}  // namespace sluice
#pragma GCC visibility pop
