// Erases the signature of a function given to Kernels::add_block(). Not for use outside sluice.
#pragma once

#include <array>
#include <functional>
#include <tuple>
#include <type_traits>
#include <utility>

#include "sluice/block.h"

#pragma GCC visibility push(default)
namespace sluice::detail {

/// Holds one param for the length of the call.
template <class Declared>
struct BlockParam {
  using T = std::remove_cvref_t<Declared>;
  static constexpr bool kIsResource = requires { Carried<T>::kIsResource; };
  using Held = std::conditional_t<kIsResource, T&, T>;
  static_assert(!kIsResource || std::is_lvalue_reference_v<Declared>,
                "a block takes a resource by reference");

  static Held take(Part& part, BlockRuntime& runtime, [[maybe_unused]] size_t index) {
    if constexpr (kIsResource) {
      return *static_cast<T*>(runtime.resource(index));
    } else {
      return from_part<T>(part, runtime);
    }
  }
  static void save([[maybe_unused]] Part& part, [[maybe_unused]] const T& value) {
    if constexpr (!kIsResource && std::is_same_v<Declared, T&>) part = to_part<T>(value);
  }
};

template <class Result>
struct BlockResults : Several<Result> {};
template <>
struct BlockResults<void> : Several<> {};
template <class... T>
struct BlockResults<std::tuple<T...>> : Several<T...> {};
template <class T>
struct BlockResults<std::tuple<T>> : Several<T> {
  static auto to_parts(std::tuple<T> one) {
    return Several<T>::to_parts(std::get<0>(std::move(one)));
  }
};
template <class A, class B>
struct BlockResults<std::pair<A, B>> : Several<A, B> {};

template <class Result, class... Params, class Function, size_t... Index>
void invoke_block(const Function& function, BlockRuntime& runtime, std::index_sequence<Index...>) {
  std::array<Part, sizeof...(Params)> parts{part_for<std::remove_cvref_t<Params>>()...};
  runtime.take_params(parts);
  [[maybe_unused]] std::tuple<typename BlockParam<Params>::Held...> params{
      BlockParam<Params>::take(parts[Index], runtime, Index)...};
  runtime.on_save([&]([[maybe_unused]] std::span<Part> saved) {
    (BlockParam<Params>::save(saved[Index], std::get<Index>(params)), ...);
  });
  BlockContext context(runtime);
  const auto call = [&] {
    return function(context, static_cast<Params&&>(std::get<Index>(params))...);
  };
  if constexpr (std::is_void_v<Result>) {
    call();
  } else {
    auto results = BlockResults<Result>::to_parts(call());
    runtime.give_results(results);
  }
}

template <class Function, class Result, class... Params>
BlockFunction erase_block(Function function,
                          std::type_identity<std::function<Result(BlockContext&, Params...)>>) {
  static_assert(std::is_invocable_v<const Function&, BlockContext&, Params...>,
                "many blocks may run a function at once, so it cannot be mutable");
  return {{Carried<std::remove_cvref_t<Params>>::type()...},
          BlockResults<Result>::types(),
          [function = std::move(function)](BlockRuntime& runtime) {
            invoke_block<Result, Params...>(function, runtime,
                                            std::index_sequence_for<Params...>());
          }};
}

template <class Function, class Result, class... Params>
BlockFunction erase_block(Function function, std::type_identity<std::function<Result(Params...)>>) {
  return erase_block(
      [function = std::move(function)](BlockContext& /*unused*/, Params... params) {
        return function(std::forward<Params>(params)...);
      },
      std::type_identity<std::function<Result(BlockContext&, Params...)>>());
}

}  // namespace sluice::detail
#pragma GCC visibility pop
