// How the builder's small types cross to and from Python.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/pair.h>

#include <optional>

#include "sluice/builder.h"
#include "sluice/nn.h"

namespace sluice::python {

namespace nb = nanobind;

// The line of the innermost Python frame outside the package.
Origin here();
// A counter that rises with each call, for telling whether a Var was made or used inside a body.
int64_t tick();

// Python's Var. It holds an Operand so that the builder does not treat it as a named C++ variable,
// since Python objects have different lifetimes. sluice/_rebinding.py checks Python's names.
struct PyVar {
  explicit PyVar(const Var& var);
  const Var& use() {
    used_at = tick();
    return held.var();
  }

  nb::object builder;  // It keeps the builder alive.
  Operand held;
  int64_t made_at = tick();
  int64_t used_at = 0;
};

// Converts a Var, or a Python or NumPy number. Returns nullopt for anything else.
std::optional<Operand> as_operand(nb::handle object) noexcept;

// For a class that is only passed in, and has no default value.
template <class T>
struct InputCaster {
  using Value = T;
  template <class>
  using Cast = const T&;
  template <class>
  static constexpr bool can_cast() {
    return true;
  }
  explicit operator const T&() { return *value; }

  std::optional<T> value;
};

}  // namespace sluice::python

namespace nanobind::detail {

// NOLINTBEGIN(readability-identifier-naming): the names are nanobind's.

// An empty Var becomes None.
template <>
struct type_caster<sluice::Var> {
  using Value = sluice::Var;
  static constexpr auto Name = const_name<sluice::python::PyVar>();
  template <class>
  using Cast = const sluice::Var&;
  template <class>
  static constexpr bool can_cast() {
    return true;
  }
  explicit operator const sluice::Var&() { return *value; }

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (!isinstance<sluice::python::PyVar>(source)) return false;
    value = &inst_ptr<sluice::python::PyVar>(source)->use();
    return true;
  }
  static handle from_cpp(const sluice::Var& var, rv_policy /*policy*/,
                         cleanup_list* cleanup) noexcept {
    if (!var.has_value()) return none().release();
    return make_caster<sluice::python::PyVar>::from_cpp(sluice::python::PyVar(var), rv_policy::move,
                                                        cleanup);
  }

  const sluice::Var* value = nullptr;
};

template <>
struct type_caster<sluice::Operand> : sluice::python::InputCaster<sluice::Operand> {
  static constexpr auto Name = const_name<sluice::python::PyVar>() + const_name(" | float");

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    value = sluice::python::as_operand(source);
    return value.has_value();
  }
};

// In Python a dtype is the type of a scalar.
template <>
struct type_caster<sluice::DType> {
  NB_TYPE_CASTER(sluice::DType, const_name<sluice::Type>())

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (!isinstance<sluice::Type>(source)) return false;
    const sluice::Type& type = *inst_ptr<sluice::Type>(source);
    value = type.dtype();
    return type.is_scalar();
  }
  static handle from_cpp(sluice::DType dtype, rv_policy /*policy*/,
                         cleanup_list* cleanup) noexcept {
    return make_caster<sluice::Type>::from_cpp(sluice::Type(dtype), rv_policy::move, cleanup);
  }
};

template <>
struct type_caster<sluice::nn::Size2d> : sluice::python::InputCaster<sluice::nn::Size2d> {
  static constexpr auto Name = const_name("int | tuple[int, int]");

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    if (int64_t both = 0; try_cast(source, both))
      value.emplace(both);
    else if (std::pair<int64_t, int64_t> each; try_cast(source, each))
      value.emplace(each.first, each.second);
    return value.has_value();
  }
};

// NOLINTEND(readability-identifier-naming)

}  // namespace nanobind::detail
