// Streams, the batcher, and the C++ half of the loader.
#include "body.h"
#include "builder/for_bindings.h"
#include "builder/stages/loader.h"
#include "errors.h"
#include "kernel.h"
#include "running.h"
#include "sluice/batcher.h"
#include "values.h"

namespace sluice::python {
namespace {

using ShardArg = std::pair<Operand, Operand>;

LastBatch last_batch(bool drop_last) { return drop_last ? LastBatch::kDrop : LastBatch::kKeep; }

// Arrays among the Vars become constants.
std::vector<Var> tensors_of(const nb::args& given) {
  Builder* builder = builder_among(given);
  if (builder == nullptr)
    refuse_here("a stream needs a Var; make one with b.param() or b.constant()");
  std::vector<Var> tensors;
  for (const nb::handle tensor : given) tensors.push_back(variable(*builder, tensor));
  return tensors;
}

Function stage_function(const PyStream& stream, nb::handle function) {
  auto& builder = nb::cast<Builder&>(stream.builder);
  return detail::unchanging(builder, function_of(kept_in(builder, function)));
}

PyStream mapped_stream(const PyStream& self, const nb::callable& function,
                       const std::optional<Operand>& workers, bool ordered,
                       const std::optional<Var>& skipped, const std::string& name) {
  const Stream mapped =
      self.stream.map(stage_function(self, function),
                      {workers.value_or(1), ordered, or_nothing(skipped), name}, here());
  return self.with(workers ? mapped : detail::on_loaders_workers(mapped));
}

PyStream generated_stream(Builder& b, const std::vector<Type>& types, const nb::callable& body,
                          const std::string& name) {
  const auto emit_body = [&b, function = kept_in(b, body)](const Stream::Yield& yield) {
    const LentCallback lent(yield);
    on_python_stack([&] {
      const nb::object returned =
          function(nb::cpp_function([&b, current = lent.handle()](const nb::args& values) {
            if (*current == nullptr) refuse_here("this generator's function has returned");
            (**current)(operands(b, values));
          }));
      if (!returned.is_none())
        refuse_here(
            "a generator's function gives its items by calling its argument, not by `yield` or "
            "`return`");
    });
  };
  return {Stream::generate(b, types, emit_body, name, here()), b};
}

Body broadcast_body(const PyStream& self, int copies) {
  return {nb::cast<Builder&>(self.builder), Body::Runs::kOnce,
          [self, copies, origin = here()](Body& body) {
            const auto use_copies = [&](const std::vector<Stream>& streams) {
              body.open([&] {
                nb::list all;
                for (const Stream& stream : streams) all.append(self.with(stream));
                return nb::tuple(all);
              });
            };
            self.stream.broadcast(copies, use_copies, origin);
          }};
}

auto joining(Stream (*join)(const std::vector<Stream>&, Origin)) {
  return [join](const PyStream& self, const nb::args& others) {
    std::vector<Stream> all{self.stream};
    for (const PyStream& other : arguments_as<PyStream>(others, "a Stream"))
      all.push_back(other.stream);
    return self.with(join(all, here()));
  };
}

void bind_stages(nb::module_& module) {
  nb::class_<PyStream>(
      module, "Stream", collected_through<PyStream, &PyStream::builder>(),
      "A recipe for a sequence of items, each of one or more values. Loop over it with `with\n"
      "b.for_each(stream) as item`, or from Python with a Loader. A function given to a stage\n"
      "receives Vars and emits ops. To run Python code on each item, pass a sluice.kernel instead.")
      .def_static("generate", generated_stream, "builder"_a, "types"_a, "body"_a,
                  "name"_a = "generate",
                  "Returns a stream of the items that `body` produces. `body` emits the ops of a "
                  "block. It\n"
                  "receives a function, which it calls with each item's values.")
      .def_static(
          "from_channel",
          [](const Var& channel) {
            return PyStream(Stream::from(channel, here()), channel.builder());
          },
          "channel"_a,
          "Returns a stream of a channel's messages, which ends when the channel is closed.")
      .def_prop_ro(
          "types", [](const PyStream& self) { return std::vector(self.stream.types()); },
          "The types of each item's values.")
      .def("map", mapped_stream, "function"_a, nb::kw_only(), "workers"_a = nb::none(),
           "ordered"_a = true, "skipped"_a = nb::none(), "name"_a = "map",
           "Applies `function` to each item's values, in `workers` blocks at once: by default one, "
           "or in a\n"
           "Loader its number of workers. With `skipped`, an INT64 from b.var(), items that fail "
           "are left\nout and counted there.")
      .def(
          "filter",
          [](const PyStream& self, const nb::callable& keep) {
            return self.with(self.stream.filter(stage_function(self, keep), here()));
          },
          "keep"_a, "Keeps the items for which `keep` returns true.")
      .def(
          "shuffle",
          [](const PyStream& self, const Operand& size) {
            return self.with(self.stream.shuffle(size, here()));
          },
          "size"_a,
          "Shuffles through a buffer of up to `size` items, yielding a random one each time.")
      .def(
          "batch",
          [](const PyStream& self, const Operand& size, bool drop_last) {
            return self.with(self.stream.batch(size, last_batch(drop_last), here()));
          },
          "size"_a, nb::kw_only(), "drop_last"_a = false,
          "Stacks `size` items along a new first axis.")
      .def(
          "unbatch", [](const PyStream& self) { return self.with(self.stream.unbatch(here())); },
          "Splits each item along its first axis.")
      .def(
          "prefetch",
          [](const PyStream& self, const Operand& count) {
            return self.with(self.stream.prefetch(count, here()));
          },
          "count"_a, "Lets the stages before it run `count` items further ahead.")
      .def(
          "take",
          [](const PyStream& self, const Operand& count) {
            return self.with(self.stream.take(count, here()));
          },
          "count"_a, "Ends after at most `count` items.")
      .def(
          "split",
          [](const PyStream& self, const Operand& share) {
            const StreamParts parts = self.stream.split(share, here());
            return std::pair(self.with(parts.kept), self.with(parts.held_out));
          },
          "share"_a,
          "Returns two streams, (kept, held_out). About the fraction `share` of the items is held "
          "out,\n"
          "the same ones in every epoch.")
      .def(
          "at_epoch",
          [](const PyStream& self, const Operand& epoch) {
            return self.with(self.stream.at_epoch(epoch, here()));
          },
          "epoch"_a, "Returns this stream with the random choices of epoch number `epoch`.")
      .def("zip", joining(zip), "others"_a, nb::sig("def zip(self, *others: Stream) -> Stream"),
           "Joins one item from each stream into one item, until the shortest stream ends.")
      .def("merge", joining(merge), "others"_a,
           nb::sig("def merge(self, *others: Stream) -> Stream"),
           "Interleaves the items of all these streams, in order of arrival.")
      .def("broadcast", broadcast_body, "copies"_a,
           "Copies the stream, for use in a `with`. `as` gives `copies` streams with the same "
           "items,\n"
           "which must be read concurrently.")
      .def("__iter__", [](const PyStream& /*self*/) -> nb::any {
        throw nb::type_error(
            "loop over a Stream with `with b.for_each(stream)`, or from Python with a "
            "sluice.Loader");
      });
}

void bind_batcher(nb::module_& module) {
  module.def(
      "request_elements", request_elements, "inputs"_a, "outputs"_a,
      "Returns the element types of a request channel for serve(), given the types of one request\n"
      "and one reply.");
  module.def(
      "serve",
      [](const Var& requests, const nb::callable& model, const Operand& size,
         const Operand& deadline_ms, const Operand& patience_ms, const std::optional<Var>& updates,
         const std::vector<Var>& weights) {
        serve(requests, function_of(model),
              {size, deadline_ms, patience_ms, or_nothing(updates), weights}, here());
      },
      "requests"_a, "model"_a, nb::kw_only(), "size"_a = 32, "deadline_ms"_a = 1,
      "patience_ms"_a = 1000, "updates"_a = nb::none(), "weights"_a = nb::tuple(),
      "Answers requests in batches of up to `size` until the channel is closed. `model` takes "
      "the\nstacked inputs. Messages on `updates` replace `weights`.");
  module.def(
      "ask",
      [](const Var& requests, const nb::args& inputs) {
        return unpacked(ask(requests, operands(requests.builder(), inputs), here()));
      },
      "requests"_a, "inputs"_a, "Sends a request to serve(), and waits for its outputs.");
}

}  // namespace

void bind_stream(nb::module_& module) {
  bind_stages(module);
  bind_batcher(module);
  module.def(
      "rows",
      [](const nb::args& given, bool shuffle, const ShardArg& shard) {
        const std::vector<Var> tensors = tensors_of(given);
        return PyStream(rows(tensors, {shuffle, {shard.first, shard.second}}, here()),
                        tensors[0].builder());
      },
      "tensors"_a, "shuffle"_a = false, "shard"_a = std::pair(0, 1),
      "Returns a stream of the tensors' rows. Shard (i, n) has rows i, i + n and so on.");
  module.def(
      "batches",
      [](const nb::args& given, const Operand& size, bool shuffle, bool drop_last,
         const ShardArg& shard) {
        const std::vector<Var> tensors = tensors_of(given);
        return PyStream(
            batches(tensors, {size, shuffle, last_batch(drop_last), {shard.first, shard.second}},
                    here()),
            tensors[0].builder());
      },
      "tensors"_a, "size"_a, "shuffle"_a = false, "drop_last"_a = false,
      "shard"_a = std::pair(0, 1),
      "Returns a stream of batches of the tensors' rows, like rows().batch() but much faster.");
  module.def(
      "map_rows",
      [](const nb::callable& function, const nb::args& tensors) {
        return unpacked(map_rows(tensors_of(tensors), function_of(function), here()));
      },
      "function"_a, "tensors"_a,
      "Applies `function` to each row of the tensors, and stacks what it returns.");
}

void bind_loader(nb::module_& module) {
  using detail::LoaderPass;
  using detail::LoaderProgram;
  module.def("arranged", [](const PyStream& source, bool shuffle, int64_t shard, int64_t shards,
                            bool equal_shards) {
    return source.with(
        detail::arranged(source.stream, {shuffle, shard, shards, equal_shards}, here()));
  });
  module.def("length_of", [](const PyStream& source) {
    const std::optional<Stream> length = detail::length_of(source.stream, here());
    return length ? std::optional(source.with(*length)) : std::nullopt;
  });
  nb::class_<LoaderPass>(module, "LoaderPass")
      .def("feeds",
           [](const LoaderPass& self, nb::handle_t<PyChannel> items, int64_t epoch,
              int64_t workers) {
             nb::dict feeds;
             for (auto& [name, value] :
                  self.feeds(nb::inst_ptr<PyChannel>(items)->channel, epoch, workers)) {
               feeds[name.c_str()] = value.kind() == Type::Kind::kChannel
                                         ? nb::borrow(items)
                                         : from_value(value, Giving::kWritable);
             }
             return nb::typed<nb::dict, nb::str, nb::any>(feeds);
           })
      .def("state_after", &LoaderPass::state_after);
  nb::class_<LoaderProgram>(module, "LoaderProgram")
      .def("__init__",
           [](LoaderProgram* self, const PyStream& source) {
             new (self) LoaderProgram(source.stream, here());
           })
      .def("program_for",
           [](const LoaderProgram& self, const PyStream& source) {
             return program_keeping(self.program(), kept_by(source.builder));
           })
      .def_prop_ro("obstacle", &LoaderProgram::obstacle)
      .def("begin", &LoaderProgram::begin);
}

}  // namespace sluice::python
