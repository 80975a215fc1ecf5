// The host's Channel.
#include "errors.h"
#include "running.h"
#include "values.h"

namespace sluice::python {
namespace {

using Status = Channel::Status;

// Raises the run's failure, if any, so that the close it caused is not taken for the end of data.
void check_run_of(const PyChannel& self) {
  const nb::object run = self.run;
  if (run && nb::inst_ptr<RunHandle>(run)->has_failed()) nb::inst_ptr<RunHandle>(run)->results();
}

// Returns whether the op was done in time. Raises if the channel is closed.
bool transfer(const PyChannel& self, std::optional<double> timeout,
              FunctionRef<Status(Seconds)> op) {
  Status status{};
  wait_in_slices(timeout, [&](Seconds slice) { return (status = op(slice)) != Status::kTimedOut; });
  if (status != Status::kClosed) return status == Status::kOk;
  check_run_of(self);
  raise_error("ChannelClosed", "the channel is closed");
}

bool try_send(const PyChannel& self, const nb::tuple& objects, std::optional<double> timeout,
              bool is_copy) {
  const std::vector<Type>& elements = self.channel.type().elements();
  std::vector<Value> values;
  for (const nb::handle object : objects) {
    const Type* type = values.size() < elements.size() ? &elements[values.size()] : nullptr;
    values.push_back(to_value(object, type, is_copy ? Taking::kCopy : Taking::kLock));
  }
  return transfer(self, timeout, [&](Seconds slice) { return self.channel.send(values, slice); });
}

// Returns the message in a 1-tuple, or None on timeout.
nb::any try_recv(const PyChannel& self, std::optional<double> timeout) {
  Channel::Received received{};
  if (!transfer(self, timeout,
                [&](Seconds slice) { return (received = self.channel.recv(slice)).status; })) {
    return nb::borrow<nb::any>(nb::none());
  }
  return nb::borrow<nb::any>(
      nb::make_tuple(from_values(std::move(received.values), Giving::kViewIfLent)));
}

nb::object call_waiting(const char* function, nb::handle self, const nb::args& args,
                        const nb::kwargs& options) {
  return package_module("_waiting").attr(function)(self, *args, **options);
}

}  // namespace

void bind_channel(nb::module_& module) {
  const auto in_python = [](const char* function) {
    return [function](nb::handle self, const nb::args& args, const nb::kwargs& options) {
      return call_waiting(function, self, args, options);
    };
  };
  nb::class_<PyChannel>(
      module, "Channel", collected_through<PyChannel, &PyChannel::run>(),
      "Python's end of a channel. Feed it to a run, or send it in a message. Any thread may use "
      "it.\n"
      "\n"
      "A message is received as a single value, a tuple of several, or None if it has no values.\n"
      "`for` and `async for` yield messages until the channel is closed. If the channel was "
      "closed\n"
      "because its run failed, sending and receiving raise that failure.")
      .def(
          "__init__",
          [](PyChannel* self, const nb::args& elements, int64_t capacity) {
            new (self) PyChannel{Channel(arguments_as<Type>(elements, "a type"), capacity)};
          },
          "elements"_a, "capacity"_a = 0,
          nb::sig("def __init__(self, *elements: Type, capacity: int = 0) -> None"),
          "Makes a channel whose messages hold one value of each given type. With capacity 0, a "
          "send\n"
          "waits for its receiver.")
      .def(
          "send",
          [](const PyChannel& self, const nb::args& values, std::optional<double> timeout,
             bool is_copy) {
            if (!try_send(self, values, timeout, is_copy))
              throw TimedOut("the channel took no message in time");
          },
          "values"_a, "timeout"_a = nb::none(), "is_copy"_a = false,
          "Sends one message. Raises ChannelClosed, or TimedOut after `timeout` seconds.\n"
          "\n"
          "Arrays are not copied: a NumPy array is read-only for as long as sluice uses it, and "
          "any\n"
          "other buffer must not be modified. Pass `is_copy=True` to keep writing to them.")
      .def(
          "recv",
          [](const PyChannel& self, std::optional<double> timeout) {
            const nb::object received = try_recv(self, timeout);
            if (received.is_none()) throw TimedOut("the channel gave no message in time");
            return nb::borrow<nb::any>(received[0]);
          },
          "timeout"_a = nb::none(),
          "Waits for the next message and returns it. Raises ChannelClosed once the channel is "
          "closed\n"
          "and empty, or TimedOut after `timeout` seconds.")
      .def("send_async", in_python("send"),
           nb::sig("def send_async(self, *values: object, is_copy: bool = False) -> "
                   "collections.abc.Coroutine[typing.Any, typing.Any, None]"),
           "send() for asyncio.")
      .def("recv_async", in_python("recv"),
           nb::sig("def recv_async(self) -> collections.abc.Coroutine[typing.Any, typing.Any, "
                   "typing.Any]"),
           "recv() for asyncio. Cancelling it loses no message.")
      .def("__iter__", in_python("messages"),
           nb::sig("def __iter__(self) -> collections.abc.Iterator[typing.Any]"))
      .def("__aiter__", in_python("messages_async"),
           nb::sig("def __aiter__(self) -> collections.abc.AsyncIterator[typing.Any]"))
      .def(
          "close",
          [](const PyChannel& self) {
            bool was_open = false;
            without_gil([&] { was_open = self.channel.close(); });
            return was_open;
          },
          "Closes the channel and wakes all its waiters. Returns False if it was closed already.")
      .def(
          "mark_shared", [](PyChannel& self) { self.channel.mark_shared(); },
          "Declares that several runs use the channel, so that no run closes it by failing or "
          "ending.")
      .def_prop_ro(
          "type", [](const PyChannel& self) { return self.channel.type(); },
          "The channel's Type, for declaring the param that it is fed to.")
      .def_prop_ro(
          "capacity", [](const PyChannel& self) { return self.channel.capacity(); },
          "The number of messages that the channel can buffer.")
      .def_prop_ro(
          "length",
          [](const PyChannel& self) {
            int64_t length = 0;
            without_gil([&] { length = self.channel.length(); });
            return length;
          },
          "The number of messages currently buffered in the channel.")
      .def("__repr__",
           [](const PyChannel& self) { return "<sluice " + to_string(self.channel.type()) + ">"; })
      .def("_try_send", try_send)
      .def("_try_recv", try_recv, "timeout"_a.none())
      .def("_descriptor", [](const PyChannel& self, bool sends) {
        return self.channel.descriptor(sends ? Channel::Op::kSend : Channel::Op::kRecv);
      });
}

}  // namespace sluice::python
