// One call of an ElementProgram.
#pragma once

#include <memory>

#include "kernels/context.h"
#include "kernels/math/element_program.h"
#include "kernels/shape/walk.h"

namespace sluice {

class ElementRun {
 public:
  // The program's arguments are the kernel's first ones, and then `made` if that is not null: a
  // tensor of the whole shape, which is yet to be computed. Throws Error unless they broadcast.
  ElementRun(const ElementProgram& program, KernelContext& context, const Tensor* made = nullptr);
  ElementRun(const ElementRun&) = delete;
  ElementRun& operator=(const ElementRun&) = delete;

  // Whether the shapes are such that the program gives what its ops would.
  bool applies() const;
  int64_t count() const { return count_; }

  // Gives the kernel its first results, with their elements still to be computed. They take the
  // buffers of arguments that nobody else can see; given `made`, only that one's.
  void set_results();
  // On the calling thread. Several may run different parts at once.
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
      joint_shape_;  // The whole shape, unless the first argument that is no scalar has it.
  int64_t count_ = 0;
  ElementProgram::Arguments whole_;      // Those that have the whole shape.
  ElementProgram::Arguments stretched_;  // Those that are read, no scalars, and too small.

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
