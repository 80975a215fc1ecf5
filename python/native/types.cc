#include "bindings.h"

namespace sluice::python {

DType dtype_of(const Type& type) {
  if (type.is_tensor()) return type.dtype();
  throw nb::attribute_error(
      (to_string(type) + " is no tensor, so it has no dtype or shape").c_str());
}

Sizes shape_of(const Type& type) {
  dtype_of(type);
  return nb::tuple(nb::cast(std::vector(type.shape().begin(), type.shape().end())));
}

void bind_types(nb::module_& module) {
  using Given = std::variant<int64_t, std::vector<int64_t>>;
  const auto with_shape = [](const Type& self, const Given& given) {
    if (!self.is_scalar()) throw InvalidInput("only a dtype takes a shape, not " + to_string(self));
    const std::vector<int64_t> sizes =
        given.index() == 0 ? std::vector{std::get<0>(given)} : std::get<1>(given);
    if (std::ranges::any_of(sizes, [](int64_t size) { return size < -1; }))
      throw InvalidInput("a size is -1 or more");
    return Type(self.dtype(), Shape(sizes));
  };
  nb::class_<Type>(module, "Type",
                   "What a variable holds. `sluice.float32` is a scalar, and serves as the dtype.\n"
                   "`sluice.float32[-1, 3]` is a matrix with any number of rows.")
      .def("__getitem__", with_shape, "shape"_a)
      .def_static(
          "channel",
          [](const nb::args& elements) {
            return Type::channel(arguments_as<Type>(elements, "a type"));
          },
          nb::sig("def channel(*elements: Type) -> Type"),
          "Returns the type of a channel whose messages hold one value of each given type.")
      .def_static("list", Type::list, "item"_a,
                  "Returns the type of a list of `item`, which is a tensor or channel type.")
      .def_prop_ro("dtype", dtype_of, "A tensor type's dtype.")
      .def_prop_ro("shape", shape_of,
                   "A tensor type's shape. A size that is known only at run time is -1.")
      .def_prop_ro(
          "elements",
          [](const Type& self) {
            return nb::typed<nb::tuple, Type, nb::ellipsis>(
                nb::tuple(nb::cast(self.elements(), nb::rv_policy::copy)));
          },
          "The types of the values in a channel's message, or a 1-tuple of a list's item type.")
      .def("__eq__",
           [](const Type& self, nb::handle other) {
             return nb::isinstance<Type>(other) && self == nb::cast<const Type&>(other);
           })
      .def("__hash__",
           [](const Type& self) { return std::hash<std::string>()(to_string(self)) / 2; })
      .def("__repr__", [](const Type& self) { return to_string(self); })
      .attr("__iter__") = nb::none();
  module.def("dtypes", [] {
    std::map<std::string, Type> all;
    for (int number = 1; number <= static_cast<int>(std::tuple_size_v<detail::Elements>);
         ++number) {
      all.emplace(to_string(static_cast<DType>(number)), static_cast<DType>(number));
    }
    return all;
  });
}

}  // namespace sluice::python
