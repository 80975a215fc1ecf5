#include "executor/function_call.h"

#include <algorithm>
#include <bit>

#include "base/fail.h"
#include "base/text.h"
#include "executor/calling_run.h"
#include "executor/ranks/remote.h"
#include "executor/run_state.h"
#include "kernels/user/guard.h"
#include "kernels/user/resource.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

// Copies shared buffers: the function keeps running while a snapshot is written, and may write
// through a pointer that it took earlier.
Value with_own_buffers(Value value) {
  if (value.kind() == Type::Kind::kList) {
    for (Value& item : writable_items(value)) item = with_own_buffers(std::move(item));
  }
  if (value.kind() != Type::Kind::kTensor) return value;
  Tensor tensor = std::move(value).tensor();
  unshare(tensor);
  return tensor;
}

}  // namespace

// Lives while an op of the function uses the runtime.
class FunctionCall::InRuntime {
 public:
  explicit InRuntime(FunctionCall& call) : call_(call) {
    call.stretches_.end(*call.block_.worker_);
  }
  InRuntime(const InRuntime&) = delete;
  InRuntime& operator=(const InRuntime&) = delete;
  ~InRuntime() { call_.stretches_.begin(*call_.block_.worker_); }

 private:
  FunctionCall& call_;
};

FunctionCall::FunctionCall(Block& block, const FunctionPlan& plan)
    : block_(block),
      plan_(plan),
      ports_plan_(
          block.plan_.blocks[block.plan_.sites[block.plan_.site_of(block.position_)].block]),
      ports_(Ref<FunctionPorts>::make(*this)) {
  constexpr int64_t kTypicalStackBytes = 16 << 10;
  charge_.set(kTypicalStackBytes);
  block.scheduler->lookout().start();
  // Last, since a fiber must run to its end.
  fiber_.emplace(block.run_.engine().stacks, plan.user.stack_bytes, [this] { run_body(); });
}

FunctionCall::~FunctionCall() { ports_->call_ended(); }

[[gnu::always_inline]] inline bool FunctionCall::go_on() {
  for (;;) {
    block_.phase_ = Block::Phase::kBetweenOps;
    {
      const CallingRun calling(block_.run_, this);
      if (!fiber_->enter()) return true;
    }
    try {
      const Outcome outcome =
          step_ ? FunctionRef(*step_)()
                : block_.waiter_.channel->transfer(block_.worker_, block_.waiter_);
      if (outcome == Outcome::kParked) return false;
      block_.outcome = outcome;
    } catch (const std::exception&) {
      failure_ = std::current_exception();
    }
  }
}

Block::Next Block::start_function(Next ip) {
  stand_at(ip);
  if (stops_at(ip, Activity::kIdle)) return nullptr;
  function_ = std::make_unique<FunctionCall>(*this, plan_.functions[ip->b]);
  return function_->go_on() ? finish_function() : nullptr;
}

Block::Next Block::finish_function() {
  return std::exchange(function_, nullptr)->finish() ? position_ + 1 : unwind();
}

// Resumes the function whatever woke the block, since even a cancelled one must unwind its stack.
void Block::resume_function() noexcept {
  try {
    if (watched_ && run_.recorder() != nullptr) [[unlikely]]
      run_.recorder()->resumes(*this);
  } catch (const std::bad_alloc&) {
    run_.ending().abort(worker_, std::current_exception());
  }
  if (phase_ == Phase::kInSelect) select().finish(worker_, *this);
  if (phase_ == Phase::kInTransfer && outcome == runtime::Outcome::kCancelled) {
    waiter_.channel->withdraw(worker_, waiter_);
  }
  if (!function_->go_on()) return;
  try {
    if (const Next ip = finish_function()) yield(ip);
    return;
  } catch (const std::exception& error) {
    note_failure(error);
  }
  unwind();
}

void FunctionCall::run_body() noexcept {
  stretches_.begin(*block_.worker_);
  try {
    call_users_code([&] {
      try {
        plan_.user.function.invoke(*this);
      } catch (const BlockStopped&) {
        if (!was_stopped_) fail("it threw BlockStopped, but was not told to stop");
      }
    });
  } catch (const std::exception&) {
    failure_ = std::current_exception();
  }
  stretches_.end(*block_.worker_);
}

bool FunctionCall::finish() {
  note_cut_off();
  if (failure_) std::rethrow_exception(failure_);
  return !was_stopped_;
}

void FunctionCall::for_each_channel_held(FunctionRef<void(Object&)> visit) {
  ports_->for_each(visit);
  messages_.for_each_channel_held(visit);
}

void FunctionCall::save_params() {
  std::vector<detail::Part> parts(ports_plan_.params.size());
  call_users_code([&] { save_(parts); });
  for (size_t i = 0; i < parts.size(); ++i) {
    const Declared& param = ports_plan_.params[i];
    if (parts[i].is_boxed && !parts[i].boxed.has_value()) continue;
    if (parts[i].is_boxed) parts[i].boxed = with_own_buffers(std::move(parts[i].boxed));
    Word word = word_of_part(parts[i], param.type);
    std::swap(word, block_.frame_[param.slot]);
    if (SlotType(param.type).is_object) runtime::drop(word);
  }
}

FunctionCall& FunctionCall::checked(FunctionCall* call) {
  if (call == nullptr || call != CallingRun::current_function()) {
    fail("only the C++ block that was given a handle or a context can use it");
  }
  return *call;
}

inline void FunctionCall::begin_op(size_t words) {
  messages_.renew(words);
  if (ports_->has_cut_off()) [[unlikely]]
    note_cut_off();
}

void FunctionCall::note_cut_off() {
  for (const Value& held : ports_->take_cut_off()) {
    for_each_channel(*Access::object(held), [&](TypedChannel& channel) {
      block_.run_.host_channels().note_cut_off(*block_.worker_, channel);
    });
  }
}

[[gnu::always_inline]] inline runtime::Outcome FunctionCall::outside_fiber(
    std::optional<FunctionRef<Outcome()>> step) {
  step_ = step;
  fiber_->leave();
  if (failure_) [[unlikely]]
    std::rethrow_exception(std::exchange(failure_, nullptr));
  return block_.outcome;
}

runtime::Outcome FunctionCall::hold() {
  block_.note_pause(Activity::kIdle);
  return outside_fiber([&] {
    block_.phase_ = Block::Phase::kHeld;
    return block_.begin_wait() ? Outcome::kParked : Outcome::kCancelled;
  });
}

// Returns false if the block must stop.
[[gnu::always_inline]] inline bool FunctionCall::pass_safe_point(Activity waiting,
                                                                 bool must_yield) {
  constexpr int64_t kOpCost = 8;
  if (block_.worker_->spend(kOpCost) || must_yield ||
      (block_.watched_ && block_.scheduler->simulated())) {
    outside_fiber([&] {
      block_.yield(block_.position_);
      return Outcome::kParked;
    });
  }
  if (!block_.watched_) return !stopping();
  while (block_.run_.holding() && !stopping()) hold();
  block_.note_pause(waiting);
  return !stopping();
}

// Throws BlockStopped. During stack unwinding it returns false instead, which the op reports as a
// closed channel.
bool FunctionCall::stop() {
  was_stopped_ = true;
  if (std::uncaught_exceptions() == 0) throw BlockStopped();
  return false;
}

bool FunctionCall::transfer(TypedChannel& channel, std::span<detail::Part> message, bool sends) {
  const InRuntime inside(*this);
  // A single number, the commonest message, needs only this word and can use the fast paths.
  const bool is_number = message.size() == 1 && !message[0].is_boxed;
  Word number = is_number ? std::bit_cast<Word>(message[0].bits) : Word{};
  begin_op(is_number ? 0 : channel.origin().width);
  runtime::Waiter& waiter = block_.waiter_;
  waiter.channel = &channel;
  waiter.message =
      is_number ? runtime::Message{&number} : messages_.add(channel.origin(), message, sends);
  waiter.sends = sends;
  if (!pass_safe_point(sends ? Activity::kSending : Activity::kReceiving)) return stop();
  if (block_.watched_) check_link_direction(channel, sends);
  runtime::Worker& worker = *block_.worker_;
  worker.count_message();
  Outcome outcome = Outcome::kWouldWait;
  if (is_number &&
      (sends ? channel.quick_send(worker, number) : channel.quick_recv(worker, &number))) {
    outcome = Outcome::kDone;
  } else if (channel.belongs_to(worker) && !channel.would_wait(sends)) {
    outcome = channel.attempt(&worker, waiter);
  }
  if (outcome == Outcome::kWouldWait) {
    block_.phase_ = Block::Phase::kInTransfer;
    outcome = outside_fiber(std::nullopt);
  }
  if (outcome != Outcome::kDone) return outcome == Outcome::kCancelled ? stop() : false;
  if (is_number) {
    message[0].bits = std::bit_cast<int64_t>(number);
  } else if (!sends) {
    FunctionMessages::deliver(channel.origin(), waiter.message.words, message);
  }
  return true;
}

[[gnu::always_inline]] inline runtime::Outcome FunctionCall::wait_in(runtime::Select& choice,
                                                                     bool prioritized,
                                                                     double timeout_ms) {
  const Outcome outcome = outside_fiber([&] {
    block_.phase_ = Block::Phase::kInSelect;
    return choice.start(*block_.worker_, block_, prioritized, timeout_ms);
  });
  if (outcome != Outcome::kTimedOut || !block_.watched_) return outcome;
  // Hold the block: anything that it did after the final snapshot would be repeated on resuming.
  if (block_.run_.holding() && block_.run_.checkpointer()->is_final()) return hold();
  if (Recorder* recorder = block_.run_.recorder()) recorder->times_out(block_);
  return outcome;
}

std::optional<std::pair<size_t, bool>> FunctionCall::select(std::span<detail::Alternative> cases,
                                                            bool prioritized) {
  const InRuntime inside(checked(this));
  size_t words = 0;
  for (const detail::Alternative& each : cases) {
    if (each.port) words += FunctionPorts::channel_of(*each.port).origin().width;
  }
  begin_op(words);
  runtime::Select& choice = block_.new_wide_select(cases.size());
  std::optional<size_t> fallback;  // A default counts as the earliest timeout.
  double earliest = 0;
  for (size_t i = 0; i < cases.size(); ++i) {
    detail::Alternative& each = cases[i];
    if (each.port) {
      TypedChannel& channel = FunctionPorts::channel_of(*each.port);
      if (block_.watched_) check_link_direction(channel, each.sends);
      choice.add(&block_, channel, messages_.add(channel.origin(), each.message, each.sends),
                 each.sends, i);
      continue;
    }
    const double ms = each.timeout ? std::max(0.0, each.timeout->count() * 1000) : -1;
    if (fallback && ms >= earliest) continue;
    fallback = i;
    earliest = ms;
  }
  if (!pass_safe_point(Activity::kIdle) && !stop()) return std::nullopt;
  if (block_.watched_) earliest = block_.time_left(earliest);
  block_.worker_->count_message();
  const Outcome outcome = wait_in(choice, prioritized,
                                  fallback ? std::max(earliest, 0.0) : runtime::Select::kNoTimeout);
  if (outcome == Outcome::kCancelled && !stop()) return std::nullopt;
  if (outcome == Outcome::kTimedOut) return std::pair(*fallback, true);
  const runtime::Select::Case& taken = choice.cases()[choice.chosen()];
  if (outcome == Outcome::kDone && !taken.sends) {
    FunctionMessages::deliver(static_cast<TypedChannel*>(taken.channel)->origin(),
                              taken.message.words, cases[taken.id].message);
  }
  return std::pair(size_t{taken.id}, outcome == Outcome::kDone);
}

void FunctionCall::sleep(Seconds time) {
  const InRuntime inside(checked(this));
  begin_op(0);
  double ms = time.count() * 1000;
  bool goes_on = pass_safe_point(Activity::kSleeping, /*must_yield=*/!(ms > 0));
  if (goes_on && block_.watched_) ms = block_.time_left(ms);
  if (goes_on && ms > 0) goes_on = wait_in(block_.new_select(), true, ms) != Outcome::kCancelled;
  if (!goes_on) stop();
}

bool FunctionCall::close(TypedChannel& channel) {
  const InRuntime inside(*this);
  if (Recorder* recorder = block_.run_.recorder()) recorder->closes(block_);
  return block_.run_.close(*block_.worker_, channel);
}

int64_t FunctionCall::length(TypedChannel& channel) {
  const InRuntime inside(*this);
  return channel.length(block_.worker_);
}

// Channels stay in the frame until on_save(), by which time they have ports. Resources stay for the
// whole call, and so do all params of a restartable function.
void FunctionCall::take_params(std::span<detail::Part> params) {
  const InRuntime inside(*this);
  for (size_t i = 0; i < params.size(); ++i) {
    const Declared& param = ports_plan_.params[i];
    if (param.type.kind() == Type::Kind::kResource) continue;
    const bool stays = plan_.user.restartable || holds_channels(param.type);
    const Field::Mode mode = !SlotType(param.type).is_object ? Field::Mode::kPlain
                             : stays                         ? Field::Mode::kShare
                                                             : Field::Mode::kMove;
    fill_part(params[i], runtime::take(block_.frame_, {param.slot, mode}), param.type);
  }
}

void* FunctionCall::resource(size_t param) {
  const Declared& declared = ports_plan_.params[param];
  const Object* object = block_.frame_[declared.slot].object;
  if (object == nullptr) fail("the resource {} is empty", quote(declared.name));
  return static_cast<const UserResource*>(object)->state();
}

void FunctionCall::on_save(std::function<void(std::span<detail::Part>)> save) {
  const InRuntime inside(*this);
  save_ = std::move(save);
  if (plan_.user.restartable) return;
  for (const Declared& param : ports_plan_.params) {
    if (holds_channels(param.type)) runtime::drop(block_.frame_[param.slot]);
  }
}

void FunctionCall::give_results(std::span<detail::Part> results) {
  const InRuntime inside(*this);
  for (size_t i = 0; i < results.size(); ++i) {
    const Declared& result = ports_plan_.results[i];
    try {
      block_.frame_[result.slot] = word_of_part(results[i], result.type);
    } catch (const Error& error) {
      fail("the result {} must be {}, but {}", quote(result.name), to_string(result.type),
           error.what());
    }
  }
}

Ref<detail::Port> FunctionCall::port_for(Value channel) {
  // Before on_save(), the channel can only be a param or part of one.
  const std::string* name = nullptr;
  for (size_t i = 0; !save_ && i < ports_plan_.params.size(); ++i) {
    const Declared& param = ports_plan_.params[i];
    if (param.type.kind() == Type::Kind::kChannel &&
        block_.frame_[param.slot].object == Access::object(channel)) {
      name = &param.name;
    }
  }
  return ports_->open(std::move(channel), name);
}

Value FunctionCall::make_channel(const detail::BlockType& type, const std::vector<Type>& tensors,
                                 int64_t capacity) {
  const InRuntime inside(checked(this));
  Ref<TypedChannel> channel = block_.run_.make_channel(
      plan_.origin_of(type_of_handle(type, tensors)), checked_capacity(capacity));
  channel->give_to(*block_.worker_);
  return Access::adopt(Type::Kind::kChannel, channel.leak());
}

Seconds FunctionCall::now() const { return Seconds(block_.run_.now_ms() / 1000); }

uint64_t FunctionCall::seed() const { return block_.run_.seed(); }

bool FunctionCall::stopping() const { return block_.cancelled() || block_.run_.aborted(); }

}  // namespace sluice
