"""Layers with PyTorch's names, layouts and initialisation. Calling one emits its ops."""

from collections.abc import Iterable, Iterator

from ._native.nn import *
from ._native.nn import Module


class ModuleList(Module):
    """Modules named "0", "1" and so on, for a model that calls them in its own way."""

    def __init__(self, modules: Iterable[Module] = ()) -> None:
        super().__init__()
        self._count = 0
        for module in modules:
            self.append(module)

    def append(self, module: Module) -> None:
        """Adds a module at the end."""
        setattr(self, str(self._count), module)
        self._count += 1

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Module:
        module: Module = getattr(self, str(range(self._count)[index]))
        return module

    def __iter__(self) -> Iterator[Module]:
        return (self[index] for index in range(self._count))
