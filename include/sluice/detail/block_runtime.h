// Between a user's C++ block and the executor that runs it. Not for use outside sluice.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <tuple>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

#include "sluice/stats.h"
#include "sluice/value.h"

#pragma GCC visibility push(default)
namespace sluice::detail {

/// What a C++ type says of a param, a result or a part of a message.
struct BlockType {
  enum class Form { kScalar, kTensor, kList, kSender, kReceiver, kResource };

  Form form;
  DType dtype = DType::kBool;  // Of a scalar.
  const std::type_info* resource = nullptr;
  std::vector<BlockType> elements;
};

/// The value of a param, a result or a part of a message. Numbers are not boxed, since that would
/// cost more than the message.
struct Part {
  bool is_boxed = true;
  int64_t bits = 0;  ///< An integer, or the bits of a double.
  Value boxed;
};

class BlockRuntime;

/// A block's connection to a channel, which its handles share.
class Port : public Object {
 public:
  explicit Port(BlockRuntime& runtime) : runtime(runtime) {}

  /// These three throw Error outside the block that has the port.
  virtual bool transfer(std::span<Part> message, bool sends) = 0;
  virtual bool close() = 0;
  virtual int64_t length() = 0;
  virtual int64_t capacity() const = 0;
  virtual Value channel() const = 0;
  virtual bool is_for(const Port& same_channel) const = 0;

  BlockRuntime& runtime;
};

/// A case of a select. One without a port is a timeout, or else the default.
struct Alternative {
  Ref<Port> port;
  bool sends = false;
  std::vector<Part> message;
  std::optional<Seconds> timeout;
  std::function<void(Alternative&, bool open)> then;
};

class BlockRuntime {
 public:
  virtual void take_params(std::span<Part> params) = 0;
  virtual void* resource(size_t param) = 0;
  /// `save` fills in those params that have a value of their own to be saved.
  virtual void on_save(std::function<void(std::span<Part>)> save) = 0;
  virtual void give_results(std::span<Part> results) = 0;

  virtual Ref<Port> port_for(Value channel) = 0;
  virtual Value make_channel(const BlockType& type, const std::vector<Type>& tensors,
                             int64_t capacity) = 0;
  /// Returns which was taken, and whether its channel was open. Nothing while the stack unwinds.
  virtual std::optional<std::pair<size_t, bool>> select(std::span<Alternative> cases,
                                                        bool prioritized) = 0;
  virtual void sleep(Seconds time) = 0;
  virtual Seconds now() const = 0;
  virtual uint64_t seed() const = 0;
  virtual bool stopping() const = 0;

 protected:
  ~BlockRuntime() = default;
};

struct BlockFunction {
  std::vector<BlockType> params;
  std::vector<BlockType> results;
  std::function<void(BlockRuntime&)> invoke;
};

/// How a C++ type is passed to and from a block. Any class without a rule is taken for a resource.
template <class T>
struct Carried {
  static_assert(std::is_class_v<T>, "a block's scalars must be of a type that a tensor can hold");
  static constexpr bool kIsResource = true;
  static BlockType type() { return {.form = BlockType::Form::kResource, .resource = &typeid(T)}; }
};

template <Element T>
struct Carried<T> {
  static BlockType type() { return {BlockType::Form::kScalar, kDTypeOf<T>}; }
  static Value box(T value) { return Tensor(std::move(value)); }
  static T unbox(const Value& value, BlockRuntime& /*unused*/) { return value.item<T>(); }
};

template <>
struct Carried<Tensor> {
  static BlockType type() { return {BlockType::Form::kTensor}; }
  static Value box(Tensor value) { return value; }
  static Tensor unbox(Value value, BlockRuntime& /*unused*/) { return std::move(value).tensor(); }
};

template <class T>
struct Carried<std::vector<T>> {
  static BlockType type() {
    return {.form = BlockType::Form::kList, .elements{Carried<T>::type()}};
  }
  // NOLINTNEXTLINE(performance-unnecessary-value-param): other types of item are moved.
  static Value box(std::vector<T> list) {
    std::vector<Value> items;
    items.reserve(list.size());
    for (auto&& item : list) items.push_back(Carried<T>::box(std::move(item)));
    return Value::list(std::move(items));
  }
  static std::vector<T> unbox(const Value& list, BlockRuntime& runtime) {
    std::vector<T> items;
    items.reserve(list.items().size());
    for (const Value& item : list.items()) items.push_back(Carried<T>::unbox(item, runtime));
    return items;
  }
};

template <class T>
Part part_for() {
  return {.is_boxed = !std::is_arithmetic_v<T>};
}

template <class T>
Part to_part(T value) {  // NOLINT(performance-unnecessary-value-param): tensors are moved.
  if constexpr (std::is_floating_point_v<T>) {
    return {.is_boxed = false, .bits = std::bit_cast<int64_t>(double{value})};
  } else if constexpr (std::is_integral_v<T>) {
    return {.is_boxed = false, .bits = value};
  } else {
    return {.boxed = Carried<T>::box(std::move(value))};
  }
}

template <class T>
T from_part(Part& part, BlockRuntime& runtime) {
  if constexpr (std::is_floating_point_v<T>) {
    return static_cast<T>(std::bit_cast<double>(part.bits));
  } else if constexpr (std::is_integral_v<T>) {
    return static_cast<T>(part.bits);
  } else {
    return Carried<T>::unbox(std::move(part.boxed), runtime);
  }
}

/// Several values are a tuple, and one is itself.
template <class... T>
struct Several {
  using Type = std::tuple<T...>;
  static std::vector<BlockType> types() { return {Carried<T>::type()...}; }
  static std::array<Part, sizeof...(T)> to_parts(Type values) {
    return std::apply(
        [](T&... value) { return std::array<Part, sizeof...(T)>{to_part<T>(std::move(value))...}; },
        values);
  }
  static Type from_parts([[maybe_unused]] Part* parts, [[maybe_unused]] BlockRuntime& runtime) {
    return [&]<size_t... Index>(std::index_sequence<Index...>) {
      return Type{from_part<T>(parts[Index], runtime)...};
    }(std::index_sequence_for<T...>());
  }
};

template <class T>
struct Several<T> {
  using Type = T;
  static std::vector<BlockType> types() { return {Carried<T>::type()}; }
  static std::array<Part, 1> to_parts(T value) { return {to_part<T>(std::move(value))}; }
  static T from_parts(Part* parts, BlockRuntime& runtime) { return from_part<T>(*parts, runtime); }
};

}  // namespace sluice::detail
#pragma GCC visibility pop
