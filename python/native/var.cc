// Var, and its operators with the meanings that they have in Python.
#include "builder/for_bindings.h"
#include "building.h"
#include "errors.h"
#include "sluice/lists.h"
#include "sluice/ops.h"

namespace sluice::python {
namespace {

using Binary = Var (*)(const Operand&, const Operand&);

bool is_of_integers(const Operand& operand) {
  if (operand.is_number() || !operand.var().type().is_tensor()) return false;
  const DType dtype = operand.var().type().dtype();
  return dtype == DType::kUint8 || dtype == DType::kInt8 || dtype == DType::kInt32 ||
         dtype == DType::kInt64;
}

Operand at_caller(const Var& var) { return {var, here()}; }

// An integer becomes the other side's float dtype, or else FLOAT32.
Var true_quotient(const Operand& a, const Operand& b) {
  const auto as_float = [](const Operand& own, const Operand& other) {
    if (!is_of_integers(own)) return own;
    const bool other_decides = !other.is_number() && !is_of_integers(other);
    return at_caller(
        cast(own.var(), other_decides ? other.var().type().dtype() : DType::kFloat32, here()));
  };
  return as_float(a, b) / as_float(b, a);
}

// Whether the kernels' quotient, which is rounded towards zero, exceeds Python's floored one.
Var is_rounded_up(const Operand& rest, const Operand& divisor) {
  if (!divisor.is_number()) {
    return at_caller(rest != 0) && at_caller(at_caller(rest < 0) != at_caller(divisor < 0));
  }
  const bool is_negative =
      std::visit([](auto number) { return static_cast<double>(number) < 0; }, divisor.number());
  return is_negative ? rest > 0 : rest < 0;
}

Var floored_remainder(const Operand& a, const Operand& b) {
  const Operand rest = at_caller(a % b);
  return apply("where", {is_rounded_up(rest, b), rest + b, rest}, {}, here());
}

Var floored_quotient(const Operand& a, const Operand& b) {
  const Operand rest = at_caller(a % b);
  // For floats, floor(a / b) would be one too many where the quotient has been rounded up.
  const Operand truncated =
      at_caller(is_of_integers(rest) ? a / b : round(at_caller(a - rest) / b, here()));
  return apply("where", {is_rounded_up(rest, b), truncated - 1, truncated}, {}, here());
}

Var power(const Operand& a, const Operand& b) { return apply("pow", {a, b}, {}, here()); }

// As with an array, every name for the object sees the change.
void update_in_place(PyVar& self, const Var& value) {
  if (detail::is_assignable(self.use())) return self.use().assign(at_caller(value));
  const_cast<Var&>(self.use()) = at_caller(value);
}

Var sliced(const Var& x, int axis, nb::handle range) {
  const nb::object step = range.attr("step");
  int64_t by = 1;
  if (!step.is_none() && !nb::try_cast(step, by))
    refuse_here("the step of a slice must be a Python integer");
  const auto bound = [&](const char* name, int64_t fallback) {
    const nb::object given = range.attr(name);
    return given.is_none() ? Operand(fallback, here()) : operand(x.builder(), given);
  };
  return slice(x, axis, bound("start", by > 0 ? 0 : -1),
               bound("stop", by > 0 ? INT64_MAX : INT64_MIN), by);
}

// Converts a BOOL mask to the indices where it is true. Returns any other index unchanged.
Operand places_of(const Operand& index, int64_t size) {
  if (index.is_number() || !index.var().type().is_tensor() ||
      index.var().type().dtype() != DType::kBool)
    return index;
  const Shape& shape = index.var().type().shape();
  if (shape.rank() != 1 || (shape[0] != size && std::min(shape[0], size) >= 0)) {
    refuse_here("a mask must be a vector as long as its axis, but is " +
                to_string(index.var().type()));
  }
  return at_caller(gather(non_zero(index.var(), here()), Operand(0, here())));
}

Var indexed(const Var& self, nb::handle key) {
  Builder& b = self.builder();
  if (self.type().kind() == Type::Kind::kList) return list_at(at_caller(self), operand(b, key));
  const nb::tuple indices =
      nb::isinstance<nb::tuple>(key) ? nb::borrow<nb::tuple>(key) : nb::make_tuple(key);
  const auto axes_taken = static_cast<int>(std::ranges::count_if(
      indices, [](nb::handle index) { return !index.is_none() && !index.is(nb::ellipsis()); }));
  if (!self.type().is_tensor()) refuse_here(to_string(self.type()) + " cannot be indexed");
  const int rank = self.type().shape().rank();
  if (axes_taken > rank) refuse_here("there are too many indices for " + to_string(self.type()));
  // Assigning to a Var would emit ops.
  std::optional<Var> x(self);
  int axis = 0;
  bool has_array = false;
  for (const nb::handle index : indices) {
    if (index.is(nb::ellipsis())) {
      axis += rank - axes_taken;
    } else if (index.is_none()) {
      x.emplace(unsqueeze(*x, axis++, here()));
    } else if (nb::isinstance<nb::slice>(index)) {
      x.emplace(sliced(*x, axis++, index));
    } else {
      const Operand places = places_of(operand(b, index), x->type().shape()[axis]);
      const int added = places.is_number() ? 0 : places.var().type().shape().rank();
      if (added > 0 && std::exchange(has_array, true))
        refuse_here("only one index may be an array; see gather_elements()");
      x.emplace(gather(*x, places, axis));
      axis += added;
    }
  }
  // A plain copy, so that `+=` on it does not reach the original.
  return axes_taken == 0 ? apply("assign", {*x}, {}, here()) : *x;
}

void set_item(PyVar& self, nb::handle key, nb::handle value) {
  const Var& whole = self.use();
  if (nb::isinstance<nb::tuple>(key) || nb::isinstance<nb::slice>(key)) {
    refuse_here("only the first axis can be written to by index; see sluice.scatter()");
  }
  const Operand place = operand(whole.builder(), key), part = operand(whole.builder(), value);
  const bool is_list = whole.type().kind() == Type::Kind::kList;
  update_in_place(
      self, is_list ? list_replace(at_caller(whole), place, part) : scatter(whole, place, part));
}

void bind_operators(nb::class_<PyVar>& var) {
  const auto forward = [&](const std::string& name, Binary op) {
    var.def(("__" + name + "__").c_str(), [op](const Var& self, nb::handle other) {
      return op(at_caller(self), operand(self.builder(), other));
    });
  };
  const std::initializer_list<std::pair<std::string, Binary>> arithmetic{
      {"add", operator+ },
       {"sub", operator- },
        {"mul", operator* }, {"truediv", true_quotient}, {"floordiv", floored_quotient},
         {"mod", floored_remainder}, {"pow", power}, {"matmul", matmul},
         {"and", operator&& }, {"or", operator|| } };
  for (const auto& [name, op] : arithmetic) {
    forward(name, op);
    var.def(("__r" + name + "__").c_str(), [op = op](const Var& self, nb::handle other) {
      return op(operand(self.builder(), other), at_caller(self));
    });
    var.def(("__i" + name + "__").c_str(), [op = op](nb::handle_t<PyVar> object, nb::handle other) {
      PyVar& self = *nb::inst_ptr<PyVar>(object);
      update_in_place(self, op(at_caller(self.use()), operand(self.use().builder(), other)));
      return object;
    });
  }
  forward("lt", operator<);
  forward("le", operator<=);
  forward("gt", operator>);
  forward("ge", operator>=);
  for (const auto& [name, op] : std::initializer_list<std::pair<std::string, Binary>>{{"__eq__", operator==}, {"__ne__", operator!=}}) {
    var.def(
        name.c_str(),
        [op = op](const Var& self, nb::handle other) {
          return nb::borrow<nb::any>(nb::cast(op(at_caller(self), operand(self.builder(), other))));
        },
        nb::is_operator());
  }
  var.def("__neg__", [](const Var& self) { return -at_caller(self); })
      .def("__invert__", [](const Var& self) { return !at_caller(self); })
      .def("__abs__", [](const Var& self) { return abs(self, here()); })
      .def("__getitem__", indexed, "index"_a.none())
      .def("__setitem__", set_item, "index"_a, "value"_a)
      .def("__hash__", [](nb::handle self) { return reinterpret_cast<intptr_t>(self.ptr()); });
  // Makes `array * var` come here.
  var.attr("__array_ufunc__") = nb::none();
}

void refuse_conversions(nb::class_<PyVar>& var) {
  const auto refuse = [&](const char* method, const char* advice) {
    var.def(method,
            [advice](nb::handle /*self*/, const nb::args& /*unused*/,
                     const nb::kwargs& /*unused*/) -> nb::any {
              nb::raise_type_error("a Var has no value until its program runs; %s", advice);
            });
  };
  refuse("__bool__", "use `with b.if_(...)` or where(), and &, | and ~ for logic");
  refuse("__iter__", "use `with b.for_each(...)` or `with b.repeat(...)`");
  refuse("__index__",
         "use `with b.repeat(...)` for a loop, and a list of sluice's to pick an item");
  refuse("__float__", "to call Python code on its values, make that a sluice.kernel");
  refuse("__array__", "to call Python code on its values, make that a sluice.kernel");
}

}  // namespace

void bind_var(nb::module_& module) {
  nb::class_<PyVar> var(
      module, "Var", collected_through<PyVar, &PyVar::builder>(),
      "A variable of the program that is being built. Operators and indexing emit ops, with\n"
      "PyTorch's meanings. As with an array, `x += 1` changes it in place, while `x = x + 1` only\n"
      "rebinds the Python name. In a loop or a branch, rebinding that would make the program "
      "wrong\n"
      "raises InvalidProgram.");
  var.def(
         "assign",
         [](const Var& self, nb::handle value) { self.assign(operand(self.builder(), value)); },
         "value"_a, "Writes to a variable that Builder.var() or param() made, or to a weight.")
      .def(
          "named",
          [](nb::handle_t<PyVar> self, std::string_view name) {
            nb::inst_ptr<PyVar>(self)->use().named(name);
            return self;
          },
          "name"_a, "Names the Var in the program and in messages, and returns the Var.")
      .def_prop_ro(
          "type", [](const PyVar& self) { return Type(self.held.var().type()); },
          "The Type of the Var's value.")
      .def_prop_ro(
          "dtype", [](const PyVar& self) { return dtype_of(self.held.var().type()); },
          "The tensor's dtype.")
      .def_prop_ro(
          "shape", [](const PyVar& self) { return shape_of(self.held.var().type()); },
          "The tensor's shape. A size that is known only at run time is -1; see sluice.size().")
      .def_prop_ro(
          "builder", [](const PyVar& self) -> Builder& { return self.held.var().builder(); },
          nb::rv_policy::reference, "The Builder that made this Var.")
      .def("__repr__",
           [](const PyVar& self) {
             return "<sluice.Var " + to_string(self.held.var().type()) + ">";
           })
      .def_ro("_made_at", &PyVar::made_at)
      .def_ro("_used_at", &PyVar::used_at);
  bind_operators(var);
  refuse_conversions(var);
  module.def("tick", tick);
}

}  // namespace sluice::python
