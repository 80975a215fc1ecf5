// The ops that reach other ranks, as a block runs them.
#include "base/fail.h"
#include "base/text.h"
#include "executor/block.h"
#include "executor/ranks/exchange.h"
#include "executor/run_state.h"

namespace sluice {
namespace {

int checked_rank(int64_t rank, const RunState& run) {
  const int count = run.engine().communicator.rank_count();
  if (rank < 0 || rank >= count) {
    fail("there is no rank {}; the run has {}", rank, counted(count, "rank"));
  }
  return static_cast<int>(rank);
}

}  // namespace

void Block::open_link(Next ip) {
  position_ = ip;
  const LinkEnd& end = plan_.links[ip->b];
  const int peer = checked_rank(frame_[end.peer].integer, run_);
  const uint32_t capacity = checked_capacity(frame_[end.capacity].integer);
  if (capacity == 0) fail("{}", kUnbufferedLink);
  const std::shared_ptr<const ChannelOrigin>& origin = plan_.channels[ip->c];
  const auto make = [&] { return run_.make_channel(origin, capacity); };
  Ref<TypedChannel> channel = peer == run_.engine().communicator.rank()
                                  ? run_.own_links().open(end.number, end.sends, make)
                                  : run_.exchange()->open_link(end, peer, origin, capacity);
  if (channel->capacity() != capacity) {
    fail("its capacity is {} here, but {} at its other end", capacity, channel->capacity());
  }
  frame_[ip->a].object = channel.leak();
}

void Block::check_link_directions(Next ip) {
  const bool sends = ip->opcode == Opcode::kSend || ip->opcode == Opcode::kSendWord;
  if (sends || ip->opcode == Opcode::kRecv || ip->opcode == Opcode::kTurnRecv) {
    position_ = ip;
    check_link_direction(TypedChannel::of(frame_[ip->a]), sends);
  }
}

Block::Next Block::collective(Next ip) {
  if (stops_at(ip, Activity::kReceiving)) return nullptr;
  position_ = ip;
  const CollectiveCall& call = plan_.collectives[ip->b];
  const int root = checked_rank(frame_[call.root].integer, run_);
  const std::vector<Type>& types = call.reply->type.elements();
  std::vector<Value> values;
  values.reserve(types.size());
  for (const Argument& argument : call.values) {
    Value value = to_value(runtime::take(frame_, plan_.fields[argument.field]), argument.type);
    const bool gathers_scalar = call.op->has_all_gather() && value.tensor().shape().rank() == 0;
    values.push_back(gathers_scalar ? value.tensor().reshaped({1}) : std::move(value));
  }
  Word* results = frame_ + call.first_result;
  if (run_.exchange() == nullptr) {
    for (size_t i = 0; i < types.size(); ++i) results[i] = to_word(std::move(values[i]), types[i]);
    return ip + 1;
  }
  frame_[ip->a].object =
      run_.exchange()->join(call, plan_.site_of(ip), root, std::move(values)).leak();
  on_done_ = ip + 1;
  phase_ = Phase::kInTransfer;
  waiter_.channel = &TypedChannel::of(frame_[ip->a]);
  waiter_.message = {results};
  waiter_.sends = false;
  const runtime::Outcome result = waiter_.channel->transfer(worker_, waiter_);
  if (result == runtime::Outcome::kParked) return nullptr;
  return result == runtime::Outcome::kDone ? ip + 1 : transfer_failed(result);
}

}  // namespace sluice
