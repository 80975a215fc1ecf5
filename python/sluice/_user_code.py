"""What the code under a `with` does with its names, as far as reading it can tell."""

import ast
import bisect
import dis
import functools
import linecache
import re
from types import CodeType, FrameType
from typing import NamedTuple

_OF_NAME = re.compile("(LOAD|STORE|DELETE)_(?:FAST|NAME|GLOBAL|DEREF|CLOSURE)(_AND_CLEAR)?")


class Use(NamedTuple):
    offset: int
    is_read: bool


@functools.lru_cache(maxsize=256)
def uses_in(code: CodeType) -> dict[str, list[Use]]:
    """Maps each name, ".attribute" and "[constant]" to its uses, in bytecode order."""
    uses: dict[str, list[Use]] = {}
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    for this, following in zip(instructions, instructions[1:], strict=False):
        found: list[tuple[str, bool]]
        if this.opname in ("LOAD_ATTR", "LOAD_METHOD", "STORE_ATTR"):
            found = [(f".{this.argval}", this.opname != "STORE_ATTR")]
        elif this.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
            found = [(f"[{this.argval!r}]", following.opname != "STORE_SUBSCR")]
        else:
            # One instruction may do two things, as STORE_FAST_LOAD_FAST does.
            names = this.argval if isinstance(this.argval, tuple) else [this.argval]
            accesses = zip(_OF_NAME.findall(this.opname), names, strict=False)
            found = [(name, verb == "LOAD") for (verb, saves), name in accesses if not saves]
        for name, is_read in found:
            uses.setdefault(name, []).append(Use(this.offset, is_read))
    return uses


def next_use(code: CodeType, name: str, offset: int) -> Use | None:
    uses = uses_in(code).get(name, [])
    index = bisect.bisect(uses, (offset, True))
    return uses[index] if index < len(uses) else None


def updates(code: CodeType, name: str) -> bool:
    """Whether `code` reads the name or attribute, and then writes it."""
    uses = uses_in(code).get(name, [])
    return bool(uses) and uses[0].is_read and not all(use.is_read for use in uses)


@functools.lru_cache(maxsize=16)
def _jumps_in(source: str) -> dict[int, ast.stmt]:
    """Maps each line of a `with` header to the return, break or continue that ends its body."""
    try:
        statements = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.With)]
    except SyntaxError:
        return {}
    return {
        line: node.body[-1]
        for node in statements
        if isinstance(node.body[-1], ast.Return | ast.Break | ast.Continue)
        for line in range(node.lineno, (node.items[-1].context_expr.end_lineno or 0) + 1)
    }


@functools.lru_cache(maxsize=256)
def _jumps_of(file: str, _code: CodeType) -> dict[int, ast.stmt]:
    return _jumps_in("".join(linecache.getlines(file)))


def jump_under_with(frame: FrameType) -> ast.stmt | None:
    """Returns the jump that ends the `with` that the frame is entering, if the source shows one."""
    return _jumps_of(frame.f_code.co_filename, frame.f_code).get(frame.f_lineno)
