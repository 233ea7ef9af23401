"""Compiles a cell and runs it in __main__."""

from __future__ import annotations

import __future__
import builtins
import sys

from . import imports, interrupts, sources

TYPE_CHECKING = False
if TYPE_CHECKING:
    import ast
    from types import CodeType
    from typing import Any, Mapping
else:
    import _ast as ast

CO_COROUTINE = 0x80
# The other features are always on.
FUTURE_FLAGS = __future__.annotations.compiler_flag | __future__.barry_as_FLUFL.compiler_flag

main = type(sys)("__main__")

_flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT


def run(code: str, count: int) -> object:
    """Return the value of the cell's last expression, or None."""
    source = code.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    vars(main).setdefault("__builtins__", builtins)
    return evaluate(source, sources.remember(source, count), vars(main))


def evaluate(source: str, filename: str, variables: Mapping[str, Any]) -> object:
    steps = _compile(source, filename)
    if any(step.co_flags & CO_COROUTINE for step in steps):
        with interrupts.Postponed(), imports.StandardLibraryFirst():
            from . import eventloop
        return eventloop.evaluate(steps, vars(main), variables)
    value = None
    for step in steps:
        value = eval(step, vars(main), variables)
    return value


def _compile(source: str, filename: str) -> list[CodeType]:
    """Return the statements, and then the last expression if its value is wanted."""
    global _flags
    source, tree = _parse(source, filename)
    last = tree.body[-1] if tree.body else None
    expression = None
    if isinstance(last, ast.Expr) and not _ends_in_semicolon(source, last):
        expression = ast.Expression(last.value)
        tree.body.pop()
    steps = [compile(tree, filename, "exec", _flags, dont_inherit=True)]
    _flags |= steps[0].co_flags & FUTURE_FLAGS
    if expression is not None:
        steps.append(compile(expression, filename, "eval", _flags, dont_inherit=True))
    return steps


def _parse(source: str, filename: str) -> tuple[str, ast.Module]:
    """Return the Python that the source stands for, and its tree. Valid Python stands for itself."""
    flags = _flags | ast.PyCF_ONLY_AST
    try:
        return source, compile(source, filename, "exec", flags, dont_inherit=True)
    except SyntaxError:
        pass  # Outside this block, a second error isn't chained to it.
    with interrupts.Postponed(), imports.StandardLibraryFirst():
        from . import translation
    source = translation.to_python(source)
    return source, compile(source, filename, "exec", flags, dont_inherit=True)


def _ends_in_semicolon(source: str, last: ast.stmt) -> bool:
    if ";" not in source:
        return False
    line = source.split("\n")[(last.end_lineno or 1) - 1]
    return line.encode()[last.end_col_offset:].lstrip().startswith(b";")
