#include "runtime/own_fiber.h"

#include <memory>
#include <utility>

namespace sluice::runtime {
namespace {

// A stack allocator as Boost.Context wants it.
struct PooledStack {
  boost::context::stack_context allocate() const { return pool->take(bytes, *sanitized); }
  void deallocate(boost::context::stack_context& stack) const noexcept { pool->give_back(stack); }

  StackPool* pool;
  size_t bytes;
  SanitizedStack* sanitized;
};

}  // namespace

OwnFiber::OwnFiber(StackPool& stacks, size_t stack_bytes, std::function<void()> body)
    : body_(std::move(body)),
      inner_(std::allocator_arg, PooledStack{&stacks, stack_bytes, &stack_},
             [this](boost::context::fiber&& outer) {
               stack_.entered(outer_stack_);
               outer_ = std::move(outer);
               body_();
               stack_.before_returning(outer_stack_, /*for_good=*/true);
               return std::move(outer_);
             }) {}

}  // namespace sluice::runtime
