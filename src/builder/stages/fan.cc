// Stages with several inputs or several outputs.
#include <algorithm>

#include "builder/stages/body.h"
#include "builder/stages/emit.h"
#include "program/emitter.h"
#include "sluice/ops.h"
#include "tensor/type_rules.h"

namespace sluice {
namespace {

StreamBody joint_stream(const std::vector<Stream>& streams, Origin origin) {
  if (streams.empty()) refuse_at(origin, "there must be at least one stream to join");
  StreamBody joint{.builder = StreamBody::of(streams[0]).builder};
  for (const Stream& stream : streams) {
    const StreamBody& source = StreamBody::of(stream);
    if (source.builder != joint.builder) refuse_at(origin, "the streams have different builders");
    joint.inherit(source);
  }
  return joint;
}

void zip_items(const std::vector<Stream>& streams, const Pass& pass, const Var& output,
               Origin origin) {
  Builder& b = output.builder();
  const OriginScope at_caller(b, origin);
  std::vector<Var> inputs;
  inputs.reserve(streams.size());
  for (const Stream& stream : streams) inputs.push_back(StreamBody::of(stream).open(pass));
  b.loop([&] {
    std::vector<Var> message;
    for (const Var& input : inputs) {
      const Attempt next = b.try_recv(input);
      b.if_else(!next.ok, [&] { b.break_loop(); });
      const bool has_id = !message.empty();
      for (const Var& value : all_but_first(next.values, has_id ? 1 : 0)) message.push_back(value);
    }
    forward(output, message, origin);
  });
}

void merge_items(const std::vector<Stream>& streams, const Pass& pass, const Var& output,
                 Origin origin) {
  Builder& b = output.builder();
  const OriginScope at_caller(b, origin);
  const int64_t count = std::ssize(streams);
  for (int64_t source = 0; source < count; ++source) {
    b.go("merge_input", [&] {
      const StreamBody& stream = StreamBody::of(streams[source]);
      for_each_item(stream.open(pass), origin, [&](const Var& id, const std::vector<Var>& values) {
        send_item(output, id * count + source, values, origin);
      });
    });
  }
}

// A reader closes its tap when it stops, after which sends to it fail at once.
void fill_taps(const Var& input, const std::vector<SharedVar>& taps, Origin origin) {
  Builder& b = input.builder();
  const OriginScope at_caller(b, origin);
  b.for_each(input, [&](const std::vector<Var>& message) {
    for (const SharedVar& tap : taps) b.try_send(*tap, as_operands(message), {.is_copy = true});
  });
  for (const SharedVar& tap : taps) b.try_close(*tap);
}

// `loops` counts the places that loop over it.
Stream tapped_stream(const StreamBody& source, const SharedVar& tap,
                     const std::shared_ptr<int>& loops, Origin origin) {
  Builder& b = *source.builder;
  const Var unread = b.channel({}, 0, origin).named("unread");
  const auto open = [&b, tap, loops, unread, origin](const Pass&) {
    const OriginScope at_caller(b, origin);
    ++*loops;
    b.if_else(!b.try_close(unread),
              [&] { b.fail("a copy from a broadcast can be looped over only once"); });
    return *tap;
  };
  return StreamBody::wrap({.builder = &b,
                           .types = source.types,
                           .slack = source.slack,
                           .open = open,
                           .taps = {tap},
                           .lineage = source.lineage});
}

}  // namespace

Stream zip(const std::vector<Stream>& streams, Origin origin) {
  StreamBody joint = joint_stream(streams, origin);
  for (const Stream& stream : streams) {
    joint.types.insert(joint.types.end(), stream.types().begin(), stream.types().end());
    if (StreamBody::of(stream).lineage.gaps != joint.lineage.gaps) {
      refuse_at(origin,
                "a map may skip items of one of these streams, after which the pairs would slip; "
                "zip first and map the pairs, or if any pairing will do, shuffle() after the map");
    }
  }
  const auto has_length = [](const Stream& stream) {
    return StreamBody::of(stream).length != nullptr;
  };
  if (std::ranges::all_of(streams, has_length)) {
    joint.length = [streams] {
      std::vector<Var> lengths;
      lengths.reserve(streams.size());
      for (const Stream& stream : streams) lengths.push_back(StreamBody::of(stream).length());
      return reduce_min(stack(lengths));
    };
  }
  if (streams.size() > 1) joint.lineage = joint.lineage.grouped();
  joint.open = [=](const Pass& pass) {
    return joint.start("zip", joint.slack, origin, [&](const Var& output) {
      joint.within_scope(origin, [&] { zip_items(streams, pass, output, origin); });
    });
  };
  return StreamBody::wrap(std::move(joint));
}

Stream merge(const std::vector<Stream>& streams, Origin origin) {
  StreamBody joint = joint_stream(streams, origin);
  joint.types = streams[0].types();
  joint.lineage = joint.lineage.unordered();
  for (const Stream& stream : streams) {
    if (!std::ranges::equal(stream.types(), joint.types, same_but_for_sizes)) {
      refuse_at(origin, "streams of " + describe_types(joint.types) + " and " +
                            describe_types(stream.types()) + " cannot be merged");
    }
    std::ranges::transform(joint.types, stream.types(), joint.types.begin(), widen);
  }
  joint.open = [=](const Pass& pass) {
    return joint.start("merge", joint.slack, origin, [&](const Var& output) {
      joint.builder->scope(
          [&] { merge_items(streams, pass.unresumable("a merge"), output, origin); }, {}, origin);
    });
  };
  return StreamBody::wrap(std::move(joint));
}

void Stream::broadcast(int copies, const std::function<void(const std::vector<Stream>&)>& body,
                       Origin origin) const {
  if (copies < 1) refuse_at(origin, "a broadcast needs at least one copy");
  Builder& b = *body_->builder;
  const OriginScope at_caller(b, origin);
  body_->run(origin, [&](const Pass& pass) {
    std::vector<SharedVar> taps;
    std::vector<std::shared_ptr<int>> loops;
    std::vector<Stream> streams;
    for (int copy = 0; copy < copies; ++copy) {
      taps.push_back(std::make_shared<const Var>(
          b.channel(message_types(types()), body_->slack).named("copy_" + std::to_string(copy))));
      loops.push_back(std::make_shared<int>(0));
      streams.push_back(tapped_stream(*body_, taps.back(), loops.back(), origin));
    }
    const Var input = body_->open(pass);
    b.go("broadcast", [&] { fill_taps(input, taps, origin); });
    b.scope([&] { body(streams); });
    for (int copy = 0; copy < copies; ++copy) {
      if (*loops[copy] > 0) continue;
      refuse_at(origin, "nothing loops over copy " + std::to_string(copy) +
                            " of this broadcast, which would stall the others");
    }
  });
}

}  // namespace sluice
