// Erases the signature of a function given to Kernels::add(). Not for use outside sluice.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <tuple>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

#include "sluice/tensor.h"

#pragma GCC visibility push(default)
namespace sluice::detail {

struct KernelsBody;

/// A parameter or a result: a scalar, a resource, or a tensor if neither is set.
struct UserType {
  std::optional<DType> scalar;
  const std::type_info* resource = nullptr;
};

/// The arguments and results of one call.
class UserCall {
 public:
  virtual Tensor take(int arg) = 0;
  virtual void* resource(int arg) = 0;
  virtual void set(int result, Tensor tensor) = 0;
  virtual void set_resource(int result, std::shared_ptr<void> state) = 0;

 protected:
  ~UserCall() = default;
};

struct UserFunction {
  std::vector<UserType> params;
  std::vector<UserType> results;
  std::function<void(UserCall&)> invoke;
};

struct UserResourceKind {
  std::string name;
  const std::type_info* type = nullptr;
  std::function<std::vector<Tensor>(const void*)> save;
  std::function<std::shared_ptr<void>(const std::vector<Tensor>&)> restore;
};

/// How a C++ type crosses between a user's function and a block. Any class is taken for a resource.
template <class T>
struct Crossing {
  static_assert(std::is_class_v<T>, "a kernel's scalars must be of a type that a tensor can hold");
  static UserType type() { return {.resource = &typeid(T)}; }
  static T& get(UserCall& call, int arg) { return *static_cast<T*>(call.resource(arg)); }
  static void set(UserCall& call, int result, T&& state) {
    call.set_resource(result, std::make_shared<T>(std::move(state)));
  }
};

template <class T>
struct Crossing<std::unique_ptr<T>> {
  static UserType type() { return Crossing<T>::type(); }
  static void set(UserCall& call, int result, std::unique_ptr<T> state) {
    call.set_resource(result, std::move(state));
  }
};

template <Element T>
struct Crossing<T> {
  static UserType type() { return {.scalar = kDTypeOf<T>}; }
  static T get(UserCall& call, int arg) { return call.take(arg).item<T>(); }
  static void set(UserCall& call, int result, T value) { call.set(result, std::move(value)); }
};

template <>
struct Crossing<Tensor> {
  static UserType type() { return {}; }
  static Tensor get(UserCall& call, int arg) { return call.take(arg); }
  static void set(UserCall& call, int result, Tensor value) { call.set(result, std::move(value)); }
};

/// What a function returns, as a list of results.
template <class T>
struct Returned {
  static std::vector<UserType> types() { return {Crossing<T>::type()}; }
  static void set(UserCall& call, T value) { Crossing<T>::set(call, 0, std::move(value)); }
};

template <>
struct Returned<void> {
  static std::vector<UserType> types() { return {}; }
};

template <class... T>
struct Returned<std::tuple<T...>> {
  static std::vector<UserType> types() { return {Crossing<T>::type()...}; }
  static void set(UserCall& call, std::tuple<T...> values) {
    int result = 0;
    std::apply([&](T&... value) { (Crossing<T>::set(call, result++, std::move(value)), ...); },
               values);
  }
};

template <class A, class B>
struct Returned<std::pair<A, B>> : Returned<std::tuple<A, B>> {};

template <class... Params, class Function, size_t... Index>
decltype(auto) call_with(const Function& function, [[maybe_unused]] UserCall& call,
                         std::index_sequence<Index...>) {
  return function(Crossing<std::remove_cvref_t<Params>>::get(call, Index)...);
}

template <class Function, class Result, class... Params>
UserFunction erase(Function function, std::type_identity<std::function<Result(Params...)>>) {
  static_assert(std::is_invocable_v<const Function&, Params...>,
                "blocks call a kernel at once, so it cannot be mutable; keep state in a resource");
  static_assert(!std::is_reference_v<Result>, "a kernel returns its results by value");
  auto invoke = [function = std::move(function)](UserCall& call) {
    constexpr std::index_sequence_for<Params...> kIndices;
    if constexpr (std::is_void_v<Result>) {
      call_with<Params...>(function, call, kIndices);
    } else {
      Returned<Result>::set(call, call_with<Params...>(function, call, kIndices));
    }
  };
  return {{Crossing<std::remove_cvref_t<Params>>::type()...},
          Returned<Result>::types(),
          std::move(invoke)};
}

}  // namespace sluice::detail
#pragma GCC visibility pop
