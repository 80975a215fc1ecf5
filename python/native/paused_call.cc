#include "paused_call.h"

#include <boost/context/protected_fixedsize_stack.hpp>

#include "errors.h"

namespace sluice::python {
namespace {

struct Abandoned {};

// The PausedCall whose stack this thread is on, or null.
thread_local PausedCall* current_call = nullptr;

// Each builder's open calls, oldest first. The GIL guards the map.
std::map<const Builder*, std::vector<PausedCall*>>& open_calls() {
  static auto* calls = new std::map<const Builder*, std::vector<PausedCall*>>;
  return *calls;
}

}  // namespace

PausedCall::PausedCall(const Builder& builder, std::function<void(PausedCall&)> call)
    : builder_(&builder), call_(std::move(call)) {}

void PausedCall::start() {
  constexpr size_t kStackBytes = 8 << 20;  // Only the pages that it touches take memory.
  own_ = {std::allocator_arg, boost::context::protected_fixedsize_stack(kStackBytes),
          [this](boost::context::fiber&& python) {
            python_ = std::move(python);
            try {
              call_(*this);
            } catch (const Abandoned&) {
              failure_ = nullptr;
            } catch (const std::exception&) {
              failure_ = std::current_exception();
            }
            return std::move(python_);
          }};
  open_calls()[builder_].push_back(this);
  resume();
}

void PausedCall::finish() {
  if (!own_ || open_calls()[builder_].back() != this) {
    abandon();
    refuse_here("the `with` blocks of one builder must end in the reverse order of their starts");
  }
  resume();
}

void PausedCall::abandon() noexcept {
  while (own_) {
    PausedCall& last = *open_calls()[builder_].back();
    last.failure_ = std::make_exception_ptr(Abandoned());
    last.resume();
  }
}

void PausedCall::resume() {
  for (;;) {
    current_call = this;
    own_ = std::move(own_).resume();
    current_call = nullptr;
    if (errand_ == nullptr) break;
    try {
      (*std::exchange(errand_, nullptr))();
    } catch (const std::exception&) {
      failure_ = std::current_exception();
    }
  }
  if (own_) return;
  std::vector<PausedCall*>& open = open_calls()[builder_];
  std::erase(open, this);
  if (open.empty()) open_calls().erase(builder_);
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void PausedCall::pause() {
  python_ = std::move(python_).resume();
  if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
}

void PausedCall::run_on_python_stack(FunctionRef<void()> work) {
  errand_ = &work;
  pause();
}

void on_python_stack(FunctionRef<void()> work) {
  if (current_call == nullptr) return work();
  current_call->run_on_python_stack(work);
}

}  // namespace sluice::python
