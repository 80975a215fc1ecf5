// The garbage collector cannot see into C++ closures, so a function that they held would keep
// every cycle through it alive. Closures therefore borrow Python's functions, and the objects that
// Python sees own them.
#pragma once

#include <nanobind/nanobind.h>

#include <array>

namespace sluice::python {

namespace nb = nanobind;

// The list of what a Builder or a Program keeps alive.
inline nb::list kept_by(nb::handle owner) {
  if (!nb::hasattr(owner, "_kept")) owner.attr("_kept") = nb::list();
  return nb::borrow<nb::list>(nb::getattr(owner, "_kept"));
}

// Reports these members of T to the garbage collector. There is no tp_clear: every cycle also
// passes through a dict, a cell or a frame, where it can be broken.
template <class T, auto... kMembers>
nb::type_slots collected_through() {
  const traverseproc traverse = [](PyObject* self, visitproc visit, void* arg) {
    Py_VISIT(Py_TYPE(self));
    if (!nb::inst_ready(self)) return 0;
    for (PyObject* member : {(nb::inst_ptr<T>(self)->*kMembers).ptr()...}) Py_VISIT(member);
    return 0;
  };
  static const std::array<PyType_Slot, 2> kSlots{
      {{Py_tp_traverse, reinterpret_cast<void*>(traverse)}, {0, nullptr}}};
  return nb::type_slots(kSlots.data());
}

}  // namespace sluice::python
