"""Making one batch of a list of items."""

import copy
import sys
from collections.abc import Callable, Mapping, MutableMapping, Sequence
from typing import Any

import numpy as np


def collate(items: Sequence[Any]) -> Any:
    """Stacks items as PyTorch's default_collate does, into NumPy arrays.

    Mappings and sequences are collated field by field, strings stay a list, and PyTorch tensors
    stay tensors. torch.as_tensor() takes any of the arrays without a copy.
    """
    return _collated(items, "")


def _collated(items: Sequence[Any], field: str) -> Any:
    first = items[0]
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(first, torch.Tensor):
        return _stacked(torch.stack, items, field)
    if isinstance(first, str | bytes):
        return list(items)
    if isinstance(first, np.ndarray | np.generic | float | int):
        batch = _stacked(np.array, items, field)
        if batch.dtype.kind in "OUS":
            raise TypeError(f"cannot collate item{field}, which is not numbers in every item")
        return batch
    if isinstance(first, Mapping):
        _check_alike(items, field, "keys", lambda item: item.keys())
        fields = {
            key: _collated([item[key] for item in items], f"{field}[{key!r}]") for key in first
        }
        if not isinstance(first, MutableMapping):
            return fields
        same_kind = copy.copy(first)
        same_kind.update(fields)
        return same_kind
    if isinstance(first, Sequence):
        _check_alike(items, field, "length", len)
        columns = enumerate(zip(*items, strict=True))
        parts = [_collated(column, f"{field}[{index}]") for index, column in columns]
        return type(first)(*parts) if hasattr(first, "_fields") else parts
    raise TypeError(f"cannot collate item{field}, a {type(first).__name__}; give a collate_fn")


def _stacked(stack: Callable[[list[Any]], Any], items: Sequence[Any], field: str) -> Any:
    try:
        return stack(list(items))
    except (ValueError, RuntimeError):
        _check_alike(items, field, "shape", lambda item: tuple(np.shape(item)))
        raise


def _check_alike(
    items: Sequence[Any], field: str, what: str, measure: Callable[[Any], object]
) -> None:
    expected = measure(items[0])
    for place, item in enumerate(items):
        if (found := measure(item)) != expected:
            raise ValueError(
                f"cannot collate item{field}: it has the {what} {expected} in the batch's first "
                f"item, but {found} in its item {place}"
            ) from None
