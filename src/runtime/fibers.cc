#include "runtime/fibers.h"

#include <boost/context/fiber.hpp>
#include <boost/fiber/algo/round_robin.hpp>
#include <boost/fiber/context.hpp>
#include <boost/fiber/scheduler.hpp>
#include <boost/lockfree/stack.hpp>

#include <mutex>
#include <optional>
#include <vector>

#include "runtime/guarded_stack.h"
#include "runtime/sanitizers.h"
#include "runtime/tagged_node_allocator.h"

namespace sluice::runtime {

using boost::fibers::context;

class Switcher;

struct Carrier : Fiber {
  context* boost_context = nullptr;
  Switcher* switcher = nullptr;  // Of the thread that it is on.
  SanitizedStack stack;
};

// One thread's scheduling algorithm. Which task runs next is the worker's choice, made on a fiber;
// this follows it to the fiber that holds the task. Boost's own work_stealing cannot serve: it
// keeps its threads in static variables, and so allows one pool per process.
//
// A kernel may use Boost.Fiber too. Its fibers take turns here while it waits for them.
class Switcher final : public boost::fibers::algo::round_robin {
 public:
  explicit Switcher(Worker& worker) {
    thread_.worker = &worker;
    thread_.switcher = this;
    thread_.boost_context = context::active();
    thread_.stack.adopt_thread();
    scheduler_ = thread_.boost_context->get_scheduler();
  }

  Carrier& thread() { return thread_; }

  void switch_to(Carrier& from, Carrier& to, std::optional<FunctionRef<void(Worker&)>> publish) {
    // A suspended fiber belongs to no thread, and so never has to wait for a particular one.
    if (&from != &thread_) scheduler_->detach_worker_context(from.boost_context);
    choose(from, to);
    publish_ = publish;
    scheduler_->suspend();
    from.switcher->arrive(from);
  }

  // The next switch, which ending a fiber makes too, leads to `to`.
  void choose(Carrier& from, Carrier& to) {
    // Each time, since a kernel may have installed an algorithm of its own.
    installing_ = true;
    scheduler_->set_algo(this);
    installing_ = false;
    to.worker = thread_.worker;
    to.switcher = this;
    leaving_ = &from;
    chosen_ = &to;
  }

  void arrive(Carrier& self) {
    self.stack.arrived();
    running_ = &self;
    if (const auto publish = std::exchange(publish_, std::nullopt)) (*publish)(*self.worker);
  }

  // A task has called exit(), which is about to destroy Boost's scheduler of this thread. That
  // works only while Boost takes the thread's own context to be running. So a helper stack makes
  // that switch, and go_on_exiting() comes back to this stack without telling Boost.
  void prepare_for_exit() {
    Carrier& self = *running_;
    // Boost would wait for a kernel's own fiber to end.
    if (context::active() != self.boost_context)
      scheduler_->detach_worker_context(context::active());
    boost::context::fiber helper([&](boost::context::fiber&& exiting) {
      exiting_ = std::move(exiting);
      switch_to(self, thread_, std::nullopt);
      return boost::context::fiber();
    });
    abandoned_ = std::move(helper).resume();
    self.stack.arrived();
  }
  // On the thread's own stack. Returns only if no task has called exit().
  void go_on_exiting() {
    if (!exiting_) return;
    SanitizedStack::leave(thread_.stack, leaving_->stack);
    std::move(exiting_).resume();
  }

  SLUICE_SWITCHES_STACKS context* pick_next() noexcept override {
    // Boost's dispatcher, which frees the stacks of ended fibers, gets its turn in this way too.
    if (chosen_ == nullptr) return round_robin::pick_next();
    Carrier* next = chosen_;
    chosen_ = nullptr;
    context* next_context = next->boost_context;
    if (next != &thread_) scheduler_->attach_worker_context(next_context);
    SanitizedStack::leave(leaving_->stack, next->stack);
    return next_context;
  }

  // set_algo() moves ready fibers from the old algorithm to the new, which may be the same.
  bool has_ready_fibers() const noexcept override {
    return !installing_ && round_robin::has_ready_fibers();
  }

 private:
  boost::fibers::scheduler* scheduler_;
  Carrier thread_;
  Carrier* running_ = nullptr;
  Carrier* leaving_ = nullptr;
  Carrier* chosen_ = nullptr;
  bool installing_ = false;
  std::optional<FunctionRef<void(Worker&)>> publish_;
  boost::context::fiber exiting_;
  boost::context::fiber abandoned_;  // Never destroyed, since serve() keeps this object alive.
};

namespace {

Carrier& carrier_of(Fiber& fiber) { return static_cast<Carrier&>(fiber); }

}  // namespace

struct Fibers::State {
  using Nodes = boost::lockfree::allocator<TaggedNodeAllocator<Carrier*>>;

  std::function<void(Fiber&)> body;
  boost::lockfree::stack<Carrier*, Nodes> spare{0};
  std::mutex mutex;
  std::vector<std::unique_ptr<Carrier>> all;
};

Fibers::Fibers(std::function<void(Fiber&)> body) : state_(std::make_unique<State>()) {
  state_->body = std::move(body);
}

Fibers::~Fibers() = default;

Fiber& Fibers::spare() {
  Carrier* carrier = nullptr;
  if (state_->spare.pop(carrier)) return *carrier;
  state_->spare.reserve(1);
  {
    const std::lock_guard lock(state_->mutex);
    carrier = state_->all.emplace_back(std::make_unique<Carrier>()).get();
  }
  const auto life = [state = state_.get(), carrier] {
    carrier->switcher->arrive(*carrier);
    state->body(*carrier);
    carrier->switcher->choose(*carrier, carrier->switcher->thread());
  };
  // The context keeps a reference of its own until it has ended.
  carrier->boost_context = boost::fibers::make_worker_context(
                               boost::fibers::launch::post,
                               GuardedStack{kStackBytes, kGuardBytes, &carrier->stack}, life)
                               .get();
  return *carrier;
}

void Fibers::give_back(Fiber& fiber) { state_->spare.push(&carrier_of(fiber)); }

void Fibers::serve(Worker& worker, Fiber& first) {
  const boost::intrusive_ptr<Switcher> switcher(new Switcher(worker));
  // Made after Boost's thread_local state, so exit() destroys it first.
  thread_local std::unique_ptr<Switcher,
                               decltype([](Switcher* serving) { serving->prepare_for_exit(); })>
      at_exit;
  at_exit.reset(switcher.get());
  Carrier* next = &carrier_of(first);
  // Once the scheduler has stopped, each spare fiber needs one last turn in which to end.
  do {
    switcher->switch_to(switcher->thread(), *next, std::nullopt);
    switcher->go_on_exiting();
  } while (state_->spare.pop(next));
  std::ignore = at_exit.release();
}

void Fibers::suspend(Fiber& self, Fiber& next, FunctionRef<void(Worker&)> publish) {
  carrier_of(self).switcher->switch_to(carrier_of(self), carrier_of(next), publish);
}

void Fibers::resume(Fiber& self, Fiber& suspended) {
  suspend(self, suspended, [this, &self](Worker& /*unused*/) { give_back(self); });
}

}  // namespace sluice::runtime
