// What the kernels on strings share.
#pragma once

#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/context.h"
#include "kernels/registry.h"

namespace sluice::strings {

// A STRING tensor of any shape.
Arg text_arg(const char* name, Count count = Count::kOne);

// The shape to which all the arguments broadcast, with this dtype.
std::function<std::vector<Type>(const InferContext&)> broadcast_as(DType dtype);

// The arguments of an elementwise call, by positions in its result.
class Broadcast {
 public:
  // Also charges the host for reading the arguments' text, at `cost` per byte.
  explicit Broadcast(const KernelContext& context, int64_t cost = 1);

  const Shape& shape() const { return shape_; }
  int64_t count() const { return count_; }

  template <class T = std::string>
  const T& at(int arg, int64_t position) const {
    const detail::TensorBody& body = Access::body(context_.arg(arg));
    const int64_t index = body.count == count_ ? position : repeated_index(body.shape, position);
    return static_cast<const T*>(body.data)[index];
  }

 private:
  int64_t repeated_index(const Shape& own, int64_t position) const;

  const KernelContext& context_;
  Shape shape_;
  int64_t count_;
};

// A STRING result under construction. Its text may be far larger than the arguments', so it counts
// towards the memory limit as it grows.
class TextResult {
 public:
  TextResult(const KernelContext& context, const Shape& shape);

  std::string& operator[](int64_t position) {
    return writable_elements<std::string>(tensor_)[position];
  }
  // Call before allocating the bytes. Small amounts are charged in batches.
  void count(size_t bytes) {
    bytes_ += static_cast<int64_t>(bytes);
    if (bytes_ >= next_charge_) charge();
  }
  void append(int64_t position, std::string_view text) {
    count(text.size());
    (*this)[position] += text;
  }
  Tensor finish() { return std::move(tensor_); }

 private:
  static constexpr int64_t kBytesBetweenCharges = 1 << 16;

  void charge();

  KernelHost& host_;
  Tensor tensor_;
  int64_t bytes_ = 0;
  int64_t next_charge_ = kBytesBetweenCharges;
};

// Sets the result to `element(arguments, position)` at each position, which is a T.
template <class T, class Element>
void compute_each(KernelContext& context, const Element& element, int64_t cost = 1) {
  const Broadcast arguments(context, cost);
  Tensor result = context.allocate(kDTypeOf<T>, arguments.shape());
  T* out = writable_elements<T>(result);
  for (int64_t i = 0; i < arguments.count(); ++i) out[i] = element(arguments, i);
  context.set(0, std::move(result));
}

// Likewise for strings, which `write(arguments, position, result)` appends.
template <class Write>
void write_each(KernelContext& context, const Write& write, int64_t cost = 1) {
  const Broadcast arguments(context, cost);
  TextResult result(context, arguments.shape());
  for (int64_t i = 0; i < arguments.count(); ++i) write(arguments, i, result);
  context.set(0, result.finish());
}

// The parts of an argument's strings, and the number of parts from each string.
struct Pieces {
  std::vector<std::string_view> all;
  std::vector<int64_t> counts;
};
// `cut` appends the parts of one string of the first argument.
Pieces cut_each(const KernelContext& context,
                FunctionRef<void(std::string_view text, std::vector<std::string_view>& out)> cut);
// The types and values of a kernel that gives such parts and, if a second result is assigned, the
// counts. The parts lie in one vector or, if `padded`, along a new last axis.
std::vector<Type> piece_types(const InferContext& context, bool padded);
void set_pieces(KernelContext& context, const Pieces& pieces, bool padded);

// A message prefix such as "element [2, 0]: "; empty for a scalar.
std::string place_in(const Shape& shape, int64_t position);

// The argument's value, if it is a STRING scalar that is known before the run.
const std::string* constant_text(const InferContext& context, size_t arg);

// As text.find(), but in linear time.
inline size_t find_in(std::string_view text, std::string_view part, size_t from = 0) {
  const void* found = ::memmem(text.data() + from, text.size() - from, part.data(), part.size());
  return found == nullptr ? text.npos : static_cast<const char*>(found) - text.data();
}

void add_edit_kernels(Registry& registry);
void add_split_kernels(Registry& registry);
void add_convert_kernels(Registry& registry);
void add_format_kernel(Registry& registry);
void add_regex_kernels(Registry& registry);
void add_record_kernels(Registry& registry);

}  // namespace sluice::strings
