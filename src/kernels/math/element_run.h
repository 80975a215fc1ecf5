// One call of an ElementProgram.
#pragma once

#include <memory>

#include "kernels/context.h"
#include "kernels/math/element_program.h"
#include "kernels/shape/walk.h"

namespace sluice {

class ElementRun {
 public:
  // The program's arguments are the kernel's first ones, and then `made` if it is not null. `made`
  // has the whole shape and is yet to be computed. Throws Error unless the arguments broadcast.
  ElementRun(const ElementProgram& program, KernelContext& context, const Tensor* made = nullptr);
  ElementRun(const ElementRun&) = delete;
  ElementRun& operator=(const ElementRun&) = delete;

  // Whether the shapes are such that the program gives what its ops would.
  bool applies() const;
  int64_t count() const { return count_; }

  // Sets the kernel's first results, with their elements still to be computed. They reuse the
  // buffers of unshared arguments or, if `made` was given, only its buffer.
  void set_results();
  // Runs on the calling thread. Several threads may run different parts at once.
  void run(const Stretches& part) const;

 private:
  bool is_whole(const ElementProgram::Arguments& sources) const;
  Tensor buffer_for(const ElementProgram::Result& result) const;

  const ElementProgram& program_;
  KernelContext& context_;
  const Tensor* made_;
  std::array<const Tensor*, ElementProgram::kMostArguments> arguments_;
  const Shape* shape_ = nullptr;
  std::optional<Shape>
      joint_shape_;  // The whole shape, unless the first non-scalar argument has it.
  int64_t count_ = 0;
  ElementProgram::Arguments whole_;      // Arguments that have the whole shape.
  ElementProgram::Arguments stretched_;  // Non-scalars that are read and must be broadcast.

  // The arguments and results that have an element for each position.
  struct Stream {
    void prefetch(int64_t first, int64_t count) const;

    ElementProgram::Place place;
    std::byte* data;
    size_t bytes;
  };
  std::array<Stream, ElementProgram::kMostArguments + ElementProgram::kMostOps> streams_;
  int stream_count_ = 0;
};

// A kernel for the passes, which takes the program's arguments and gives its results. It declines
// where the program does not apply.
std::shared_ptr<const Kernel> fused_elementwise_kernel(ElementProgram program);

// Such a kernel without its computation, and with `further` results after the program's.
Kernel fused_signature(std::string name, const ElementProgram& program,
                       std::vector<Type> further = {});

}  // namespace sluice
