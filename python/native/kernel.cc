#include "kernel.h"

#include "builder/for_bindings.h"
#include "building.h"
#include "errors.h"
#include "values.h"

namespace sluice::python {
namespace {

// Nullopt means one result, with the type of the first argument.
using ResultTypes = std::optional<std::vector<Type>>;

Value converted_result(const Value& value, const Type& type) {
  if (value.kind() == Type::Kind::kTensor && type.is_tensor())
    return detail::converted(value.tensor(), type.dtype());
  if (value.kind() != Type::Kind::kList) return value;
  std::vector<Value> items;
  for (const Value& item : value.items())
    items.push_back(converted_result(item, type.elements()[0]));
  return Value::list(std::move(items));
}

void set_results(KernelContext& context, nb::handle returned, const std::vector<Type>& types) {
  const auto set = [&](size_t i, nb::handle object, Taking taking) {
    const Value value = to_value(object, &types[i], taking);
    try {
      context.set(static_cast<int>(i), converted_result(value, types[i]));
    } catch (const Error& error) {
      throw Error("result " + std::to_string(i) + " must be " + to_string(types[i]) + ", but " +
                  error.what());
    }
  };
  if (types.empty()) return;
  if (returned.is_none())
    throw Error("it returned None; a kernel without results needs results=[]");
  if (types.size() == 1) return set(0, returned, Taking::kOwn);
  if (!nb::isinstance<nb::tuple>(returned) || nb::len(returned) != types.size()) {
    throw Error("it must return a tuple of " + std::to_string(types.size()) + " values");
  }
  const Taking taking = Py_REFCNT(returned.ptr()) == 1 ? Taking::kOwn : Taking::kCopy;
  for (size_t i = 0; i < types.size(); ++i)
    set(i, PyTuple_GetItem(returned.ptr(), static_cast<Py_ssize_t>(i)), taking);
}

void compute_in_python(KernelContext& context, nb::handle function, const ResultTypes& stated,
                       Giving giving) {
  const InKernel in_kernel(context);
  if (context.stopping()) throw Cancelled("it was stopped");
  std::vector<Type> types = stated.value_or(std::vector<Type>());
  if (!stated) types.emplace_back(context.arg(0).dtype(), context.arg(0).shape());
  try {
    nb::list args;
    for (int i = 0; i < context.arg_count(); ++i) args.append(from_value(context.take(i), giving));
    const nb::object returned = call(function, nb::tuple(args));
    args.clear();
    set_results(context, returned, types);
  } catch (const nb::python_error& error) {
    if (context.stopping()) throw Cancelled("it was stopped");
    throw PythonError(error);
  }
}

void differentiate_in_python(Gradient& use, nb::handle function, size_t results) {
  nb::list grads, args;
  for (size_t i = 0; i < results; ++i) grads.append(use.grad(static_cast<int>(i)));
  args.append(unpacked(grads));
  for (int i = 0; i < use.arg_count(); ++i) args.append(use.arg(i));
  try {
    const nb::object returned = call(function, nb::tuple(args));
    const auto all = arguments_as<std::optional<Var>>(as_several(returned), "a Var or None");
    if (std::ssize(all) != use.arg_count())
      throw Error("its gradient must return a Var or None for each argument");
    for (int i = 0; i < use.arg_count(); ++i) {
      if (all[i]) use.set(i, *all[i]);
    }
  } catch (const nb::python_error& error) {
    throw Error(error.what());
  }
}

nb::object function_in(const Held& weak_kernel, const char* attribute) {
  const nb::object kernel = call(weak_kernel.get(), nb::tuple());
  if (kernel.is_none()) throw Cancelled("its Python function is gone");
  return kernel.attr(attribute);
}

void make_kernel(nb::pointer_and_handle<PyKernel> self, const nb::callable& function,
                 const std::string& name, const ResultTypes& results,
                 const std::optional<nb::callable>& gradient, bool read_only) {
  self.h.attr("_function") = function;
  self.h.attr("_gradient") = gradient;
  const Held weak = hold(nb::weakref(self.h));
  Kernel kernel{
      .name = "python." + name,
      .args = {{"args", Role::kValue, Arg::Count::kMany}},
      .infer =
          [results](const InferContext& context) {
            if (results) return *results;
            if (context.args.empty() || !context.args[0].is_tensor())
              throw Error("it needs `results`, or a tensor as its first argument");
            return std::vector{context.args[0]};
          },
      .compute =
          [=](KernelContext& context) {
            with_gil([&] {
              compute_in_python(context, function_in(weak, "_function"), results,
                                read_only ? Giving::kReadOnly : Giving::kWritable);
            });
          },
      .blocking = true,
  };
  if (gradient) {
    kernel.gradient = [weak, count = results ? results->size() : 1](Gradient& use) {
      on_python_stack([&] {
        with_gil([&] { differentiate_in_python(use, function_in(weak, "_gradient"), count); });
      });
    };
  }
  new (self.p) PyKernel{std::make_shared<const Kernel>(std::move(kernel))};
}

}  // namespace

std::string add_python_kernel(Builder& builder, nb::handle kernel) {
  return detail::add_kernel(builder, nb::cast<const PyKernel&>(kept_in(builder, kernel)).kernel);
}

ProgramObject program_keeping(Program program, nb::handle objects) {
  ProgramObject kept = nb::cast(std::move(program));
  nb::list kernels = kept_by(kept);
  for (const nb::handle object : objects) {
    if (nb::isinstance<PyKernel>(object)) kernels.append(object);
  }
  return kept;
}

void bind_kernel(nb::module_& module) {
  nb::class_<PyKernel>(module, "Kernel", nb::dynamic_attr(), nb::is_weak_referenceable(),
                       "A Python function that a program can call. `sluice.kernel` makes one.")
      .def("__init__", make_kernel, "function"_a, "name"_a, "results"_a.none(), "gradient"_a.none(),
           "read_only"_a)
      .def(
          "__call__",
          [](nb::handle self, const nb::args& args) {
            Builder* builder = builder_among(args);
            if (builder == nullptr)
              return nb::borrow<nb::any>(call(nb::getattr(self, "_function"), args));
            return unpacked(builder->apply_all(add_python_kernel(*builder, self),
                                               operands(*builder, args), {}, {}, here()));
          },
          "args"_a,
          "With a Var among the arguments, it emits an op. Otherwise it calls the function now.")
      .def(
          "__get__",
          [](nb::handle self, nb::handle instance, nb::handle /*owner*/) {
            return nb::typed<nb::object, PyKernel>(
                package_module("_kernels").attr("as_method")(self, instance));
          },
          "instance"_a.none(), "owner"_a = nb::none())
      .def_prop_ro(
          "name", [](const PyKernel& self) { return self.kernel->name; },
          "The name by which programs refer to the kernel.");
}

}  // namespace sluice::python
