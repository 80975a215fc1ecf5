// The builder's methods that take a body.
#include "body.h"

#include "builder/for_bindings.h"
#include "errors.h"

namespace sluice::python {

nb::any Body::enter() {
  if (call_) refuse_here("a body can be entered only once");
  call_ = std::make_unique<PausedCall>(nb::cast<Builder&>(builder_),
                                       [this](PausedCall& /*call*/) { emit_(*this); });
  const int64_t entered = tick();
  call_->start();
  try {
    if (runs_ != Runs::kOnce)
      watch_ = package_module("_rebinding").attr("Watch")(entered, runs_ == Runs::kRepeatedly);
  } catch (const nb::python_error&) {
    call_->abandon();
    throw;
  }
  return nb::borrow<nb::any>(std::exchange(target_, {}));
}

void Body::exit(bool has_raised) {
  if (!call_) refuse_here("this body has not been entered");
  const nb::object watch = std::exchange(watch_, {});
  if (has_raised) return call_->abandon();
  try {
    if (watch) watch.attr("check")();
  } catch (const nb::python_error&) {
    call_->abandon();
    throw;
  }
  call_->finish();
}

void Body::open(FunctionRef<nb::object()> target) {
  on_python_stack([&] { target_ = target(); });
  call_->pause();
}

Function Body::function() {
  return [this](const std::vector<Var>& args) { open([&] { return unpacked(args); }); };
}

namespace {

using Runs = Body::Runs;

struct PyScopeOutcome {
  const ScopeOutcome& get() const {
    if (!*outcome) refuse_here("the outcome of a scope is known only after its `with`");
    return **outcome;
  }

  std::shared_ptr<std::optional<ScopeOutcome>> outcome =
      std::make_shared<std::optional<ScopeOutcome>>();
};

struct PySelect {
  // `make` returns the Case, given the function that is its body.
  Body add(const std::optional<Operand>& when, std::function<Case(Function)> make) const {
    return {nb::cast<Builder&>(builder), Runs::kMaybe,
            [add = add_case, when, make = std::move(make)](Body& body) {
              if (*add == nullptr) on_python_stack([] { refuse_here("this select has ended"); });
              const Case made = make(body.function());
              (**add)(when ? made.when(*when) : made);
            }};
  }

  nb::object builder;
  LentCallback<detail::AddCase>::Handle add_case;
};

Body select_body(Builder& b, bool prioritized) {
  return {b, Runs::kOnce, [&b, prioritized, origin = here()](Body& body) {
            const auto add_all = [&](const detail::AddCase& add) {
              const LentCallback lent(add);
              body.open([&] { return nb::cast(PySelect{nb::find(b), lent.handle()}); });
            };
            detail::select_case_by_case(b, add_all, {prioritized}, origin);
          }};
}

bool is_list(const Var& var) { return var.type().kind() == Type::Kind::kList; }

void bind_select(nb::module_& module) {
  using When = const std::optional<Operand>&;
  const auto receiving = [](auto one, auto any) {
    return [=](const PySelect& self, const Var& channel, When when) {
      return self.add(
          when, [make = is_list(channel) ? any : one, held = Operand(channel, here())](
                    Function body) { return make(held.var(), std::move(body), held.origin()); });
    };
  };
  const auto sending = [](auto one, auto any) {
    return [=](const PySelect& self, const Var& channel, const nb::args& values, bool is_copy,
               When when) {
      return self.add(
          when, [make = is_list(channel) ? any : one, held = Operand(channel, here()), is_copy,
                 message = operands(channel.builder(), values)](Function body) {
            return make(held.var(), message, std::move(body), {is_copy}, held.origin());
          });
    };
  };
  nb::class_<PySelect>(
      module, "Select",
      "Adds cases to a select: open each with `with`. A case whose `when` is false is disabled.\n"
      "Given a list of channels, each channel counts as a case, and `as` first gives its position\n"
      "in the list.")
      .def("recv", receiving(Case::recv, Case::recv_any), "channel"_a, nb::kw_only(),
           "when"_a = nb::none(), "A case that receives from `channel`. `as` gives the message.")
      .def(
          "try_recv", receiving(Case::try_recv, Case::try_recv_any), "channel"_a, nb::kw_only(),
          "when"_a = nb::none(),
          "A case that receives from `channel`. `as` gives `ok`, which is false if the channel is\n"
          "closed and empty, and then the message's values.")
      .def("send", sending(Case::send, Case::send_any), "channel"_a, "values"_a,
           "is_copy"_a = false, "when"_a = nb::none(),
           "A case that sends `values`. They are moved only if this case is taken.")
      .def("try_send", sending(Case::try_send, Case::try_send_any), "channel"_a, "values"_a,
           "is_copy"_a = false, "when"_a = nb::none(),
           "A case that sends `values`. `as` gives `ok`, which is false if the channel is closed.")
      .def(
          "timeout",
          [](const PySelect& self, const Operand& ms, When when) {
            return self.add(when,
                            [ms](Function body) { return Case::timeout(ms, std::move(body)); });
          },
          "ms"_a, nb::kw_only(), "when"_a = nb::none(),
          "A case that is taken if no other is ready within `ms` milliseconds.")
      .def(
          "otherwise",
          [](const PySelect& self, When when) {
            return self.add(when, [origin = here()](Function body) {
              return Case::otherwise(std::move(body), origin);
            });
          },
          nb::kw_only(), "when"_a = nb::none(),
          "A case that is taken at once if no channel is ready.");
}

Body for_each_body(Builder& b, const std::variant<PyStream*, PyVar*>& source, bool indexed) {
  if (PyStream* const* stream = std::get_if<PyStream*>(&source)) {
    if (indexed) refuse_here("only a loop over a channel can be indexed; count with b.var(0)");
    if (!(*stream)->builder.is(nb::find(b))) refuse_here("this stream is of another Builder");
    return {b, Runs::kRepeatedly, [stream = (*stream)->stream, origin = here()](Body& body) {
              stream.for_each(body.function(), origin);
            }};
  }
  return {b, Runs::kRepeatedly,
          [&b, indexed, channel = Operand(std::get<PyVar*>(source)->use(), here())](Body& body) {
            if (indexed)
              return b.for_each_indexed(channel.var(), body.function(), channel.origin());
            b.for_each(channel.var(), body.function(), channel.origin());
          }};
}

void bind_loops_and_branches(nb::class_<Builder>& builder) {
  builder
      .def(
          "if_",
          [](Builder& b, const Operand& condition) {
            return Body(b, Runs::kMaybe,
                        [&b, condition](Body& body) { b.if_else(condition, body.function()); });
          },
          "condition"_a, "Runs the body if the BOOL scalar is true.")
      .def(
          "else_",
          [](Builder& b) {
            return Body(b, Runs::kMaybe, [&b, origin = here()](Body& body) {
              detail::add_otherwise(b, body.function(), origin);
            });
          },
          "Opens the else branch of the if_() that has just ended.")
      .def(
          "repeat",
          [](Builder& b, const Operand& count) {
            return Body(b, Runs::kRepeatedly,
                        [&b, count](Body& body) { b.repeat(count, body.function()); });
          },
          "count"_a, "Runs the body `count` times. `as` gives the iteration number, from 0.")
      .def(
          "while_loop",
          [](Builder& b, const nb::callable& condition) {
            return Body(b, Runs::kRepeatedly,
                        [&b, test = function_of(kept_in(b, condition)), origin = here()](
                            Body& body) { b.while_loop(test, body.function(), origin); });
          },
          "condition"_a,
          "Runs the body while `condition` is true. Pass a function, such as `lambda: n > 0`, "
          "since the\n"
          "condition is computed before each iteration.")
      .def(
          "loop",
          [](Builder& b) {
            return Body(b, Runs::kRepeatedly,
                        [&b, origin = here()](Body& body) { b.loop(body.function(), origin); });
          },
          "Repeats the body until break_loop() or return_now().")
      .def("for_each", for_each_body, "source"_a, nb::kw_only(), "indexed"_a = false,
           "Runs the body for each item of a stream, or each message of a channel until it is "
           "closed and\n"
           "empty. `as` gives the item's values, preceded by the iteration number if `indexed`.");
}

void bind_blocks_and_scopes(nb::class_<Builder>& builder) {
  using Deadline = const std::optional<Operand>&;
  builder
      .def(
          "go",
          [](Builder& b, const std::string& name) {
            return Body(b, Runs::kOnce, [&b, name, origin = here()](Body& body) {
              b.go(name, body.function(), origin);
            });
          },
          "name"_a = "go",
          "Runs the body concurrently, with copies of the outer variables that it uses.")
      .def(
          "block",
          [](Builder& b, const std::string& name) {
            return Body(b, Runs::kOnce, [&b, name, origin = here()](Body& body) {
              b.block(name, body.function(), origin);
            });
          },
          "name"_a,
          "Defines a block for call() or start(). It declares its own params and results.")
      .def(
          "scope",
          [](Builder& b, bool cancel, Deadline deadline_ms) {
            return Body(b, Runs::kOnce,
                        [&b, options = ScopeOptions{cancel, deadline_ms}, origin = here()](
                            Body& body) { b.scope(body.function(), options, origin); });
          },
          nb::kw_only(), "cancel"_a = false, "deadline_ms"_a = nb::none(),
          "Runs the body, then waits for the blocks started inside it, or with `cancel` stops "
          "them.")
      .def(
          "try_scope",
          [](Builder& b, bool cancel, Deadline deadline_ms) {
            return Body(
                b, Runs::kMaybe,
                [&b, options = ScopeOptions{cancel, deadline_ms}, origin = here()](Body& body) {
                  const PyScopeOutcome shown;
                  shown.outcome->emplace(b.try_scope(
                      [&] { body.open([&] { return nb::cast(PyScopeOutcome(shown)); }); }, options,
                      origin));
                });
          },
          nb::kw_only(), "cancel"_a = false, "deadline_ms"_a = nb::none(),
          "Like scope(), but a failure inside does not fail the run. `as` gives a ScopeOutcome, to "
          "be\n"
          "read after the `with`.")
      .def(
          "supervise",
          [](Builder& b, const Operand& restarts, const Operand& pause_ms, const Operand& growth,
             const Operand& max_pause_ms, const Operand& reset_after_ms) {
            return Body(
                b, Runs::kRepeatedly,
                [&b,
                 options =
                     SuperviseOptions{restarts, pause_ms, growth, max_pause_ms, reset_after_ms},
                 origin = here()](Body& body) { b.supervise(body.function(), options, origin); });
          },
          nb::kw_only(), "restarts"_a = 5, "pause_ms"_a = 10, "growth"_a = 2,
          "max_pause_ms"_a = 10'000, "reset_after_ms"_a = 60'000,
          "Runs the body again, after a growing pause, each time that it fails. `as` gives the "
          "number\nof restarts so far.")
      .def("select", select_body, nb::kw_only(), "prioritized"_a = false,
           "Waits until one case can proceed. `as` gives a Select to add the cases with. Ops "
           "between\nthe cases run before the select.");
}

}  // namespace

void bind_bodies(nb::module_& module, nb::class_<Builder>& builder) {
  nb::class_<Body>(module, "Body",
                   "The context manager of a loop, branch, scope or block. The Python code under "
                   "the `with` runs\n"
                   "once, while the program is built.")
      .def("__enter__", &Body::enter)
      .def("__exit__",
           [](Body& self, const nb::args& exception) { self.exit(!exception[0].is_none()); });
  nb::class_<PyScopeOutcome>(module, "ScopeOutcome", "How a try_scope() ended.")
      .def_prop_ro(
          "ok", [](const PyScopeOutcome& self) { return self.get().ok; },
          "A BOOL Var that is true if nothing in the scope failed.")
      .def_prop_ro(
          "error", [](const PyScopeOutcome& self) { return self.get().error; },
          "A STRING Var with the cause of the failure, or \"\" if nothing failed.");
  bind_select(module);
  bind_loops_and_branches(builder);
  bind_blocks_and_scopes(builder);
}

}  // namespace sluice::python
