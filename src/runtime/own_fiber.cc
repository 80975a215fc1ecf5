#include "runtime/own_fiber.h"

#include <cxxabi.h>
#include <unistd.h>

#include <memory>
#include <utility>

#include "runtime/guarded_stack.h"

namespace sluice::runtime {
namespace {

GuardedStack guarded_stack(size_t bytes, SanitizedStack& sanitized) {
  constexpr size_t kGuardBytes = size_t{256} << 10;
  const auto page = static_cast<size_t>(getpagesize());
  return {(bytes + page - 1) / page * page, kGuardBytes, &sanitized};
}

}  // namespace

OwnFiber::OwnFiber(size_t stack_bytes, std::function<void()> body)
    : body_(std::move(body)),
      inner_(std::allocator_arg, guarded_stack(stack_bytes, stack_),
             [this](boost::context::fiber&& outer) {
               stack_.entered(outer_stack_);
               outer_ = std::move(outer);
               body_();
               stack_.before_returning(outer_stack_, /*for_good=*/true);
               return std::move(outer_);
             }) {}

bool OwnFiber::enter() {
  auto& of_thread = *reinterpret_cast<Exceptions*>(abi::__cxa_get_globals());
  std::swap(of_thread, exceptions_);
  stack_.before_entering(outer_stack_);
  inner_ = std::move(inner_).resume();
  SanitizedStack::returned_to(outer_stack_);
  std::swap(of_thread, exceptions_);
  return static_cast<bool>(inner_);
}

void OwnFiber::leave() {
  stack_.before_returning(outer_stack_, /*for_good=*/false);
  outer_ = std::move(outer_).resume();
  stack_.entered(outer_stack_);
}

}  // namespace sluice::runtime
