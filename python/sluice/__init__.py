"""Concurrent dataflow programs in the style of Go's channels.

    results = sluice.Executor().run(sluice.Program.load("sieve.pbtxt"), {"n": 100})

Builder writes programs, Executor runs them, and Loader feeds a training loop.
"""

import builtins as _builtins
import typing as _typing

from . import _native
from . import nn as nn
from . import optim as optim
from ._collate import collate as collate
from ._datasets import item_seed as item_seed
from ._dtypes import *
from ._errors import Cancelled as Cancelled
from ._errors import ChannelClosed as ChannelClosed
from ._errors import Deadlock as Deadlock
from ._errors import Error as Error
from ._errors import InvalidInput as InvalidInput
from ._errors import InvalidProgram as InvalidProgram
from ._errors import RunError as RunError
from ._errors import TimedOut as TimedOut
from ._explore import Exploration as Exploration
from ._explore import explore as explore
from ._kernels import kernel as kernel
from ._loader import Loader as Loader
from ._native import Builder as Builder
from ._native import Channel as Channel
from ._native import Executor as Executor
from ._native import Kernel as Kernel
from ._native import Program as Program
from ._native import Run as Run
from ._native import Stream as Stream
from ._native import Type as Type
from ._native import Var as Var
from ._native import ask as ask
from ._native import batches as batches
from ._native import import_fluid as import_fluid
from ._native import import_onnx as import_onnx
from ._native import map_rows as map_rows
from ._native import request_elements as request_elements
from ._native import rows as rows
from ._native import serve as serve
from ._native.ops import *

__version__ = _native.version()

if not _typing.TYPE_CHECKING:
    # `from sluice import *` must not replace Python's own range, bool, abs or round.
    __all__ = [name for name in dir() if name[0] != "_" and not hasattr(_builtins, name)]
