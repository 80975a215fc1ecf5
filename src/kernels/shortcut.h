// For a call on scalars or small tensors, boxing the arguments and looking up attributes would take
// longer than the arithmetic. So a kernel may offer a shortcut for it, chosen when the plan is
// made, which works on the frame's own words. A shortcut either gives bit-identical results or
// declines, in which case the kernel runs. So every error comes from the kernel itself.
#pragma once

#include <algorithm>
#include <array>
#include <functional>
#include <memory>
#include <span>

#include "kernels/kernel.h"
#include "kernels/math/element_loop.h"
#include "kernels/primitive.h"
#include "tensor/spare_tensors.h"
#include "tensor/word_elements.h"

namespace sluice {

struct ElementProgram;
using detail::TensorBody;

// One call of a shortcut. A scalar other than a STRING is a word, and anything else an object.
class ShortCall {
 public:
  static constexpr int kMostArguments = 32;
  static constexpr int kMostResults = 8;
  // A shortcut's time is bounded, since nobody can take over the worker's other blocks meanwhile.
  static constexpr int64_t kMostElements = 1024;

  ShortCall(SpareTensors& spares, BufferPool* pool, uint64_t seed)
      : spares_(spares), pool_(pool), seed_(seed) {}

  int arg_count() const { return arg_count_; }
  Word word(int arg) const { return args_[arg]; }
  int64_t integer(int arg) const { return args_[arg].integer; }
  const TensorBody& tensor(int arg) const { return *static_cast<TensorBody*>(args_[arg].object); }
  uint64_t seed() const { return seed_; }

  // Results must be given in order. `word` holds a scalar, or a reference that the result takes
  // over.
  void give(Word word) { results_[result_count_++] = word; }
  // Gives a tensor of at most kMostElements, whose elements the shortcut then writes. It may also
  // set the sizes, which is quicker than making a Shape first.
  TensorBody& give_new(DType dtype, const Shape& shape, int64_t count) {
    TensorBody* body = spares_.make(dtype, shape, count, count * element_bytes(dtype), pool_);
    made_ |= 1U << result_count_;
    give({.object = body});
    return *body;
  }
  // Whether the block is done with this tensor, and nobody else would see a write to it.
  bool may_overwrite(int arg) const { return is_moved(arg) && tensor(arg).exclusive(); }
  // Gives an argument as the next result, and returns its elements. Needs may_overwrite(arg).
  void* give_argument(int arg) {
    give({.object = keep(arg)});
    return tensor(arg).data;
  }

  // Whether the block is done with this object, and has the only reference.
  bool owns(int arg) const { return is_moved(arg) && args_[arg].object->unique(); }
  // Returns an owned reference to the argument. Call it only once the shortcut can no longer
  // decline.
  detail::Object* keep(int arg) {
    if (!is_moved(arg)) args_[arg].object->retain();
    moved_ &= ~(1U << arg);
    return args_[arg].object;
  }
  // Gives up a reference that the shortcut has taken out of a list.
  void release(Value item) { spares_.release(Access::leak(std::move(item))); }
  // A scalar as a new tensor.
  TensorBody* box(int arg, DType dtype) { return spares_.box(args_[arg], dtype); }

  // Counts `work` element operations towards the worker's time slice.
  void charge(int64_t work) { work_ += work; }

 private:
  friend class ShortcutCaller;

  bool is_moved(int arg) const { return (moved_ >> arg & 1) != 0; }

  SpareTensors& spares_;
  BufferPool* pool_;
  uint64_t seed_;
  int arg_count_ = 0;
  int result_count_ = 0;
  uint32_t moved_ = 0;  // The arguments to release afterwards.
  uint32_t made_ = 0;   // The results to release if the shortcut declines.
  int64_t work_ = 0;
  std::array<Word, kMostArguments> args_;
  std::array<Word, kMostResults> results_;
};

// One use of a kernel in a program. Its sizes are hints: the shortcut checks those that it needs.
struct detail::ShortcutUse {
  const Kernel& kernel;
  std::span<const Type> args;
  std::span<const Type> results;
  const CheckedAttributes& attrs;
};

struct detail::Shortcut {
  // Gives every result and returns true. To decline, it returns false or throws, having written to
  // no argument. Empty if this use has no shortcut.
  std::function<bool(ShortCall&)> run;
  // Its time does not depend on any size, so statistics count it as an instruction and not as a
  // kernel.
  bool is_instruction = false;
  // Some elements take far longer than others, as in a remainder of floats.
  bool time_varies = false;

  // The fields below let native code do the same work inline. At most one of `primitive`,
  // `function`, `program` and `fold` is set.
  Primitive primitive = Primitive::kNone;  // With a scalar result, or on one element.
  RealFunction function = nullptr;         // On scalars.
  std::shared_ptr<const ElementProgram> program;
  // Combines a tensor's floats in order, if there are from 1 to kMostFoldedInOrder of them.
  Primitive fold = Primitive::kNone;
  static constexpr int64_t kMostFoldedInOrder = 32;

  bool averages = false;        // For `fold`: divide the result by the element count.
  Coefficients coefficients;    // For `function`.
  int axis = -1;                // For kSize; -1 means all elements.
  bool counts_from_end = true;  // Whether a negative index names an element.
};

using detail::Shortcut;
using detail::ShortcutUse;

inline bool holds_plain_elements(const Type& type) {
  return type.is_tensor() && is_plain(type.dtype());
}

// The number of elements, or -1 unless the sizes make a small tensor that is not empty.
inline int64_t small_count(std::span<const int64_t> sizes) {
  int64_t count = 1;
  for (const int64_t size : sizes) {
    if (size < 1 || size > ShortCall::kMostElements) return -1;
    count *= size;
    if (count > ShortCall::kMostElements) return -1;
  }
  return count;
}

// Whether no tensor of this type is small, and so a shortcut would only ever decline.
inline bool is_surely_large(const Type& type) {
  return std::ranges::none_of(type.shape(), [](int64_t size) { return size < 0; }) &&
         small_count(type.shape()) < 0;
}

// For a kernel whose one result is a scalar, and that takes constant time.
template <class Function>
Shortcut instruction_shortcut(const Function& function) {
  return {.run =
              [function](ShortCall& call) {
                call.give(word_of(function(call)));
                return true;
              },
          .is_instruction = true};
}

}  // namespace sluice
