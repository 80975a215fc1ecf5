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
  Switcher* switcher = nullptr;  // Belongs to the thread that runs this fiber.
  SanitizedStack stack;
};

// One thread's Boost.Fiber scheduling algorithm. The worker chooses the next task; this class only
// switches to the fiber that holds that task. Boost's work_stealing is unsuitable: it keeps its
// threads in static variables, and so allows only one pool per process.
//
// A kernel may use Boost.Fiber too. Its fibers run round-robin while the kernel waits for them.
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

  // Makes `to` the target of the next switch, including the switch at a fiber's end.
  void choose(Carrier& from, Carrier& to) {
    // Reinstall every time, since a kernel may have installed its own algorithm.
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

  // A task has called exit(), which is about to destroy this thread's Boost scheduler. That is safe
  // only while Boost believes that the thread's main context is running. So a helper stack switches
  // to that context, and go_on_exiting() returns to this stack without telling Boost.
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
    // This also runs Boost's dispatcher fiber, which frees the stacks of finished fibers.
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
  // Once the scheduler has stopped, each spare fiber must run once more in order to end.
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
