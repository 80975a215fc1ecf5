#include "executor/ranks/collectives.h"

#include <algorithm>

#include "base/fail.h"
#include "base/text.h"
#include "executor/ranks/combine.h"
#include "executor/reports.h"
#include "program/descs.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

// All that the ranks must agree on, as an error shows it.
std::string collective_signature(const RemoteCollective& joined, const std::vector<Value>& values) {
  const proto::OpDesc& op = *joined.call.op;
  std::string text = op_name(op);
  if (op.has_all_reduce())
    text += ' ' + proto::Collective::Reduction_Name(op.all_reduce().reduction());
  if (op.has_broadcast()) text += fmt::format(" from rank {}", joined.root);
  for (const Value& value : values) {
    Shape shape = value.tensor().shape();
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (op.has_broadcast() || (op.has_all_gather() && axis == 0)) shape[axis] = -1;
    }
    text +=
        (&value == values.data() ? " of " : ", ") + to_string(Type(value.tensor().dtype(), shape));
  }
  return text;
}

Tensor slice_for_rank(const Tensor& whole, int rank, int rank_count) {
  const int64_t first = whole.count() * rank / rank_count;
  return view(whole, {whole.count() * (rank + 1) / rank_count - first}, first);
}

// Moves the value at `index` out of each rank's frame.
std::vector<Tensor> take_from_each(std::vector<std::optional<Frame>>& round, size_t index) {
  std::vector<Tensor> tensors;
  tensors.reserve(round.size());
  for (std::optional<Frame>& frame : round) {
    tensors.push_back(std::move(frame->values.at(index)).tensor());
  }
  return tensors;
}

}  // namespace

void Collectives::at_op(const RemoteCollective& joined, FunctionRef<void()> step) const {
  const SiteId site = joined.site;
  try {
    step();
  } catch (const std::exception& error) {
    throw RunError(plan_.sites.message(site, "error", describe_failure(plan_, site, error)));
  }
}

Collectives::Entry Collectives::entry_for(const Key& key) {
  const Entry entry = meetings_.try_emplace(key).first;
  entry->second.parts.resize(wire_.rank_count());
  entry->second.slices.resize(wire_.rank_count());
  return entry;
}

void Collectives::read(Letter& letter) {
  const std::string& name = letter.channel->origin().name;
  const Entry entry = entry_for({name, turns_[name]++});
  entry->second.reply = letter.channel;
  at_op(*Remote::of<RemoteCollective>(*letter.channel), [&] {
    send_parts(entry, std::exchange(letter.values, {}));
    advance(entry);
  });
}

void Collectives::read(int from, Frame& frame) {
  const Entry entry = entry_for({frame.name, frame.turn});
  Meeting& meeting = entry->second;
  Round& round = frame.kind == Frame::Kind::kPart ? meeting.parts : meeting.slices;
  round[from] = std::move(frame);
  if (meeting.reply) at_op(*Remote::of<RemoteCollective>(*meeting.reply), [&] { advance(entry); });
}

void Collectives::rank_returned() {
  for (auto& [key, meeting] : meetings_) {
    if (meeting.reply) has_all_parts(meeting);
  }
}

void Collectives::send_parts(Entry entry, const std::vector<Value>& values) {
  constexpr size_t kLeastSliced = size_t{64} << 10;
  auto& [key, meeting] = *entry;
  const RemoteCollective& joined = *Remote::of<RemoteCollective>(*meeting.reply);
  const proto::OpDesc& op = *joined.call.op;
  const int ranks = wire_.rank_count();
  for (const Value& value : values) {
    const bool sliced =
        op.has_all_reduce() && ranks > 2 && byte_count(value.tensor()) >= kLeastSliced;
    meeting.sliced.push_back(sliced ? std::optional(value.tensor().shape()) : std::nullopt);
  }
  const std::string signature = collective_signature(joined, values);
  for (int to = 0; to < ranks; ++to) {
    Frame part{
        .kind = Frame::Kind::kPart, .name = key.first, .turn = key.second, .text = signature};
    if (!op.has_broadcast() || joined.root == wire_.rank()) part.values = values;
    for (size_t i = 0; i < part.values.size(); ++i) {
      if (meeting.sliced[i]) part.values[i] = slice_for_rank(values[i].tensor(), to, ranks);
    }
    if (to == wire_.rank()) {
      meeting.parts[to] = std::move(part);
    } else {
      wire_.send(to, part);
    }
  }
}

// Also throws if a rank's part disagrees, and drops the reply channel if a part can never arrive.
bool Collectives::has_all_parts(Meeting& meeting) const {
  RemoteCollective& joined = *Remote::of<RemoteCollective>(*meeting.reply);
  const std::string& own = meeting.parts[wire_.rank()]->text;
  bool all = true;
  bool in_vain = false;
  for (int rank = 0; rank < wire_.rank_count(); ++rank) {
    const std::optional<Frame>& part = meeting.parts[rank];
    if (part && part->text != own) {
      fail("the ranks disagree: rank {} has {}, but rank {} has {}", wire_.rank(), own, rank,
           part->text);
    }
    joined.heard[rank] = part.has_value();
    all &= part.has_value();
    in_vain |= !part && mailbox_.returned[rank];
  }
  if (in_vain) meeting.reply = {};
  return all;
}

void Collectives::combine_parts(Entry entry) {
  auto& [key, meeting] = *entry;
  const RemoteCollective& joined = *Remote::of<RemoteCollective>(*meeting.reply);
  const proto::OpDesc& op = *joined.call.op;
  Frame slices{.kind = Frame::Kind::kReduced, .name = key.first, .turn = key.second};
  for (size_t i = 0; i < meeting.sliced.size(); ++i) {
    if (op.has_broadcast()) {
      meeting.results.push_back(std::move(meeting.parts[joined.root]->values.at(i)));
      check_sizes(meeting.results[i], joined.call.reply->type.elements()[i]);
    } else if (op.has_all_gather()) {
      meeting.results.emplace_back(join_rows(take_from_each(meeting.parts, i), pool_));
    } else {
      meeting.results.emplace_back(
          reduce_in_order(take_from_each(meeting.parts, i), op.all_reduce().reduction(), pool_));
    }
    if (meeting.sliced[i]) slices.values.push_back(meeting.results[i]);
  }
  if (!slices.values.empty()) wire_.send_to_all(slices);
  meeting.slices[wire_.rank()] = std::move(slices);
}

void Collectives::advance(Entry entry) {
  Meeting& meeting = entry->second;
  if (!has_all_parts(meeting)) return;
  const std::optional<Frame>& own_slices = meeting.slices[wire_.rank()];
  if (!own_slices) combine_parts(entry);
  if (!own_slices->values.empty() &&
      !std::ranges::all_of(meeting.slices, [](const auto& frame) { return frame.has_value(); })) {
    return;
  }
  for (size_t i = 0, next = 0; i < meeting.sliced.size(); ++i) {
    if (!meeting.sliced[i]) continue;
    meeting.results[i] =
        view(join_rows(take_from_each(meeting.slices, next++), pool_), *meeting.sliced[i]);
  }
  meeting.reply->offer(std::move(meeting.results));
  meetings_.erase(entry);
}

}  // namespace sluice
