// Dividing a stream's items by their ids, which neither an epoch nor a shuffle changes.
#include "builder/stages/body.h"
#include "builder/stages/emit.h"
#include "program/emitter.h"
#include "sluice/ops.h"

namespace sluice {
namespace {

// Multiples of the golden ratio spread any run of ids evenly around a circle, so the parts' sizes
// are nearly exact, which a hash would not give on a small table. A split of a part takes the next
// power, which is unrelated. Users rely on their rows staying where they are: do not change this.
int64_t multiplier_after(int earlier_splits) {
  constexpr uint64_t kGolden = 0x9E3779B97F4A7C15;
  uint64_t multiplier = kGolden;
  for (int i = 0; i < earlier_splits; ++i) multiplier *= kGolden;
  return static_cast<int64_t>(multiplier);
}

Stream part_of(const Stream& source, const Operand& share, bool held_out, Origin origin) {
  const StreamBody& whole = StreamBody::of(source);
  const auto work = [share, held_out, origin, multiplier = multiplier_after(whole.lineage.splits)](
                        const Pass& pass, const Var& input, const Var& output) {
    Builder& b = input.builder();
    const OriginScope at_caller(b, origin);
    const Var bound = share.is_number() ? b.var(share, DType::kFloat64) : cast<double>(share.var());
    b.if_else(!(bound >= 0 && bound <= 1),
              [&] { b.fail("the share of a split must be from 0 to 1"); });
    for_each_item(input, origin, [&](const Var& id, const std::vector<Var>& values) {
      // The product wraps around. Its top 53 bits give a place in [0, 1) without rounding.
      const Var place = cast<double>(id * multiplier / 2048) * 0x1p-53 + 0.5;
      const Var is_kept = held_out ? place < bound : place >= bound;
      note_verdict(pass, is_kept);
      b.if_else(is_kept, [&] { send_item(output, id, values, origin); });
    });
  };
  StreamBody part = StreamBody::of(
      add_stage(source, "split", TrailKind::kFilter, whole.types, whole.slack, origin, work));
  ++part.lineage.splits;
  part.open = [open = part.open](Pass pass) {
    pass.is_split = true;
    return open(pass);
  };
  return StreamBody::wrap(std::move(part));
}

}  // namespace

StreamParts Stream::split(const Operand& share, Origin origin) const {
  if (body_->lineage.repeats == Repeats::kNothing) {
    refuse_at(origin,
              "this stream's items are not the same in every loop, so its rows would end up in "
              "both parts; split the rows before they are batched or zipped, and do not split a "
              "stream from a channel");
  }
  if (!share.is_number() && !share.var().type().is_scalar()) {
    refuse_at(origin, "the share must be a scalar, but is " + to_string(share.var().type()));
  }
  return {part_of(*this, share, false, origin), part_of(*this, share, true, origin)};
}

}  // namespace sluice
