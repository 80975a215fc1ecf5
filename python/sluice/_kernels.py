"""Python functions as kernels."""

import functools
from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any, overload

from ._native import Kernel, Type

Function = Callable[..., Any]
Results = Type | Sequence[Type] | None


@overload
def kernel(
    function: Function,
    *,
    results: Results = None,
    gradient: Function | None = None,
    name: str | None = None,
    read_only: bool = False,
) -> Kernel: ...


@overload
def kernel(
    *,
    results: Results = None,
    gradient: Function | None = None,
    name: str | None = None,
    read_only: bool = False,
) -> Callable[[Function], Kernel]: ...


def kernel(
    function: Function | None = None,
    *,
    results: Results = None,
    gradient: Function | None = None,
    name: str | None = None,
    read_only: bool = False,
) -> Kernel | Callable[[Function], Kernel]:
    """Wraps a function as a Kernel that programs can call. It also serves as a decorator.

    Call the kernel with Vars to emit an op, or give it to a stream's map() or filter(). The
    function gets NumPy arrays and scalars, and str for STRING. Several threads may call it at once.
    An exception in the function fails the run, which re-raises it.

    Args:
        results: The type of its result, a list of types for a tuple, or [] for none. By default
            the result has the type of the first argument.
        gradient: A function of Vars: the result's gradient (a tuple for several results), then the
            kernel's arguments. It returns a gradient or None for each argument.
        name: Programs call it "python.NAME". By default it is the function's name.
        read_only: If true, the function's arrays are read-only and never copied. Otherwise an array
            that the program also needs is copied first.
    """

    def make(function: Function) -> Kernel:
        own_name = name or getattr(function, "__name__", type(function).__name__).strip("<>")
        types = [results] if isinstance(results, Type) else results
        made = Kernel(function, own_name, types, gradient, read_only)
        functools.update_wrapper(made, function, updated=())
        vars(made)["_make"] = make
        return made

    return make if function is None else make(function)


def as_method(made: Kernel, instance: object) -> Kernel:
    """A kernel in a class gets the instance as its first argument, as a function there would."""
    if instance is None:
        return made
    bound: dict[int, Kernel] = vars(instance).setdefault("_sluice_kernels", {})
    if id(made) not in bound:
        bound[id(made)] = vars(made)["_make"](MethodType(vars(made)["_function"], instance))
    return bound[id(made)]
