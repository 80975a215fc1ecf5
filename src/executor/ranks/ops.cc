// The ops that reach other ranks, as a block runs them.
#include "base/fail.h"
#include "base/text.h"
#include "executor/block.h"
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
  checked_rank(frame_[end.peer].integer, run_);
  const uint32_t capacity = checked_capacity(link_capacity(frame_[end.capacity].integer));
  const auto make = [&] { return run_.make_channel(plan_.channels[ip->c], capacity); };
  Ref<TypedChannel> channel = run_.own_links().open(end.number, end.sends, make);
  if (channel->capacity() != capacity) {
    fail("its capacity is {} here, but {} at its other end", capacity, channel->capacity());
  }
  frame_[ip->a].object = channel.leak();
}

Block::Next Block::collective(Next ip) {
  if (stops_at(ip, Activity::kReceiving)) return nullptr;
  position_ = ip;
  const CollectiveCall& call = plan_.collectives[ip->b];
  checked_rank(frame_[call.root].integer, run_);
  const std::vector<Type>& types = call.reply->type.elements();
  for (size_t i = 0; i < types.size(); ++i) {
    const Argument& argument = call.values[i];
    Tensor value =
        to_value(runtime::take(frame_, plan_.fields[argument.field]), argument.type).tensor();
    if (value.shape().rank() < types[i].shape().rank()) value = value.reshaped({1});
    frame_[call.first_result + i] = to_word(std::move(value), types[i]);
  }
  return ip + 1;
}

}  // namespace sluice
