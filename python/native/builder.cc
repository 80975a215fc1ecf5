// The builder's methods that take no body.
#include "builder/for_bindings.h"
#include "building.h"
#include "errors.h"
#include "kernel.h"
#include "sluice/kernels.h"
#include "values.h"

namespace sluice::python {
namespace {

Attribute attribute_of(nb::handle value) {
  using One = std::variant<bool, int64_t, double, std::string, DType, std::vector<int64_t>,
                           std::vector<double>, std::vector<std::string>>;
  return std::visit(
      [](const auto& given) { return Attribute(given); },
      arguments_as<One>(nb::make_tuple(value), "numbers, strings or a dtype as an attribute")[0]);
}

Attributes attributes_of(const nb::kwargs& given) {
  Attributes attributes;
  for (const auto& [name, value] : given)
    attributes.emplace(nb::str(name).c_str(), attribute_of(value));
  return attributes;
}

using KernelArg = std::variant<std::string, PyKernel*>;

std::string name_in(Builder& b, const KernelArg& kernel) {
  return kernel.index() == 0 ? std::get<0>(kernel)
                             : add_python_kernel(b, nb::find(std::get<1>(kernel)));
}

nb::any flattened(const Attempt& attempt) {
  std::vector<Var> all{attempt.ok};
  for (const Var& value : attempt.values) all.push_back(value);
  return unpacked(all);
}

Var declare_param(Builder& b, std::string_view name, const std::optional<Type>& type,
                  nb::handle initial) {
  if (!type && initial.is_none()) refuse_here("a param needs a type or a default");
  if (!type) return b.param(name, constant_of(initial), here());
  if (initial.is_none()) return b.param(name, *type, here());
  return b.param(name, *type, to_value(initial, &*type, Taking::kCopy).tensor(), here());
}

void set_results(Builder& b, std::string_view group, nb::handle values) {
  if (!nb::hasattr(values, "items"))
    return b.results(group, arguments_as<Var>(values, "a Var"), here());
  NamedVars named;
  for (const nb::handle item : values.attr("items")())
    named.emplace_back(nb::str(item[0]).c_str(), variable(b, item[1]));
  b.results(group, named, here());
}

void bind_values(nb::class_<Builder>& builder) {
  builder
      .def("param", declare_param, "name"_a, "type"_a = nb::none(), nb::kw_only(),
           "default"_a = nb::none(),
           "Declares an input that is fed by name, and returns its Var. Without `type`, it has the "
           "type\n"
           "of `default`.")
      .def(
          "result",
          [](Builder& b, std::string_view name, nb::handle value) {
            b.result(name, operand(b, value));
          },
          "name"_a, "value"_a,
          "Sets the result `name` to the value that `value` has at this point of the program.")
      .def("results", set_results, "group"_a, "values"_a,
           "Sets several results, named \"group.name\" for a dict or Weights, or \"group.0\", "
           "\"group.1\" and\n"
           "so on for a list.")
      .def(
          "constant",
          [](Builder& b, nb::handle value, std::optional<DType> dtype) {
            return b.constant(dtype ? detail::converted(to_tensor(value, Taking::kCopy), *dtype)
                                    : constant_of(value),
                              here());
          },
          "value"_a, "dtype"_a = nb::none(),
          "Copies a number, string, path or array into the program. Python's integers are INT64 "
          "and its\nfloats FLOAT32. Feed large arrays to a param instead.")
      .def(
          "var",
          [](Builder& b, nb::handle initial, const std::optional<Type>& type) {
            return type ? b.var(operand(b, initial), *type) : b.var(operand(b, initial));
          },
          "initial"_a, "type"_a = nb::none(),
          "Returns a variable that starts as a copy of `initial` and can be changed with assign() "
          "or\n"
          "`+=`. Sizes that are -1 in `type` may change.")
      .def(
          "apply",
          [](Builder& b, const KernelArg& kernel, const nb::args& args,
             const nb::kwargs& attributes) {
            return unpacked(b.apply_all(name_in(b, kernel), operands(b, args),
                                        attributes_of(attributes), {}, here()));
          },
          "kernel"_a, "args"_a, "attributes"_a,
          "Emits a call of any kernel that `sluice kernels` lists. Returns None, a Var or a tuple.")
      .def(
          "try_apply",
          [](Builder& b, const KernelArg& kernel, const nb::args& args,
             const nb::kwargs& attributes) {
            return flattened(b.try_apply(name_in(b, kernel), operands(b, args),
                                         attributes_of(attributes), here()));
          },
          "kernel"_a, "args"_a, "attributes"_a,
          "Like apply(), but returns `ok` before the results. If the kernel fails, a warning is "
          "logged\n"
          "and `ok` is false.");
}

void bind_channel_ops(nb::class_<Builder>& builder) {
  builder
      .def(
          "channel",
          [](Builder& b, const nb::args& elements, const Operand& capacity) {
            return b.channel(arguments_as<Type>(elements, "a type"), capacity, here());
          },
          "elements"_a, "capacity"_a = 0,
          nb::sig("def channel(self, *elements: Type, capacity: Var | int = 0) -> Var"),
          "Returns a new channel whose messages hold one value of each given type. With capacity "
          "0, a\n"
          "send waits for its receiver.")
      .def(
          "send",
          [](Builder& b, const Var& channel, const nb::args& values, bool is_copy) {
            b.send(channel, operands(b, values), {is_copy}, here());
          },
          "channel"_a, "values"_a, "is_copy"_a = false,
          "Sends one message. The values are moved, unless `is_copy`. Sending on a closed channel "
          "fails\n"
          "the run.")
      .def(
          "try_send",
          [](Builder& b, const Var& channel, const nb::args& values, bool is_copy) {
            return b.try_send(channel, operands(b, values), {is_copy}, here());
          },
          "channel"_a, "values"_a, "is_copy"_a = false,
          "Like send(), but returns a BOOL that is false if the channel is closed.")
      .def(
          "recv",
          [](Builder& b, const Var& channel) { return unpacked(b.recv_all(channel, here())); },
          "channel"_a,
          "Receives a message, and returns None, a Var or a tuple. Receiving from a closed and "
          "empty\n"
          "channel fails the run.")
      .def(
          "try_recv",
          [](Builder& b, const Var& channel) { return flattened(b.try_recv(channel, here())); },
          "channel"_a,
          "Receives a message, and returns `ok` followed by its values. If the channel is closed "
          "and\n"
          "empty, `ok` is false and the values are zeros.")
      .def(
          "close", [](Builder& b, const Var& channel) { b.close(channel, here()); }, "channel"_a,
          "Closes the channel. Closing it twice fails the run.")
      .def(
          "try_close", [](Builder& b, const Var& channel) { return b.try_close(channel, here()); },
          "channel"_a, "Closes the channel. Returns a BOOL that is false if it was closed already.")
      .def(
          "channel_length",
          [](Builder& b, const Var& channel) { return b.channel_length(channel, here()); },
          "channel"_a, "Returns the number of messages currently buffered in the channel.")
      .def(
          "channel_capacity",
          [](Builder& b, const Var& channel) { return b.channel_capacity(channel, here()); },
          "channel"_a, "Returns the number of messages that the channel can buffer.")
      .def("ticker", &Builder::ticker, "period_ms"_a,
           "Returns a channel that delivers the INT64 k when k periods have passed. A tick is "
           "dropped if\n"
           "the previous one has not been received.");
}

void bind_control(nb::class_<Builder>& builder) {
  builder
      .def(
          "break_loop", [](Builder& b) { b.break_loop(here()); },
          "Leaves the innermost loop of the program.")
      .def(
          "continue_loop", [](Builder& b) { b.continue_loop(here()); },
          "Skips to the next iteration of the program's innermost loop.")
      .def(
          "return_now", [](Builder& b) { b.return_now(here()); },
          "Ends the current block or go body.")
      .def("sleep", &Builder::sleep, "ms"_a, "Pauses the current block for `ms` milliseconds.")
      .def(
          "print",
          [](Builder& b, std::string_view label, const nb::args& values) {
            b.print(label, operands(b, values), here());
          },
          "label"_a, "values"_a, "Prints `label` and the values on one line when the program runs.")
      .def(
          "fail",
          [](Builder& b, std::string_view message, const nb::args& values) {
            detail::emit_fail(b, message, operands(b, values), here());
          },
          "message"_a, "values"_a, "Fails the run with `message`, followed by the values.")
      .def(
          "keep_private",
          [](Builder& b, const std::vector<Var>& vars) { b.keep_private(vars, here()); }, "vars"_a,
          "Allows the enclosing go body to write to its own copies of these outer variables. The "
          "writes\n"
          "are not visible outside it.")
      .def(
          "start",
          [](Builder& b, std::string_view block, const nb::args& args) {
            b.start(block, operands(b, args), here());
          },
          "block"_a, "args"_a, "Starts the named block concurrently, without waiting for it.")
      .def(
          "call",
          [](Builder& b, std::string_view block, const nb::args& args, const nb::kwargs& by_name) {
            if (by_name.empty()) return unpacked(b.call(block, operands(b, args), here()));
            if (!args.empty())
              refuse_here("give a block's arguments all by position or all by name");
            NamedVars named;
            for (const auto& [name, value] : by_name)
              named.emplace_back(nb::str(name).c_str(), variable(b, value));
            return unpacked(b.call_named(block, named, here()));
          },
          "block"_a, "args"_a, "by_name"_a,
          "Runs the named block, and returns its results: None, a Var or a tuple.")
      .def(
          "include",
          [](Builder& b, std::string_view name, const Program& program) {
            b.include(name, program, here());
            for (const nb::handle kernel : kept_by(nb::find(program))) kept_in(b, kernel);
          },
          "name"_a, "program"_a,
          "Adds another program's blocks, with its \"main\" renamed to `name`.");
}

}  // namespace

void bind_builder(nb::module_& module) {
  nb::class_<Builder> builder(
      module, "Builder", nb::is_weak_referenceable(), nb::dynamic_attr(),
      "Writes a program, op by op. Misuse raises InvalidProgram with the Python file and line. "
      "One\nthread at a time may use a builder and its Vars.");
  builder
      .def(
          "__init__",
          [](Builder* self, const std::vector<std::filesystem::path>& plugins) {
            Kernels kernels;
            for (const std::filesystem::path& plugin : plugins) kernels.load_plugin(plugin);
            new (self) Builder(kernels);
          },
          nb::kw_only(), "plugins"_a = nb::tuple(),
          "The program may use the kernels of these C++ plugins.")
      .def(
          "build",
          [](const Builder& b) { return program_keeping(b.build(here()), kept_by(nb::find(b))); },
          "Verifies and returns the program so far.");
  bind_values(builder);
  bind_channel_ops(builder);
  bind_control(builder);
  bind_bodies(module, builder);
}

}  // namespace sluice::python
