"""Remembers the text of cells, for tracebacks, warnings and inspect."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_cells: dict[str, str] = {}


def remember(source: str, count: int) -> str:
    """Return the cell's file name."""
    filename = f"<cell {count}>"
    _cells[filename] = source
    if hasattr(linecache := sys.modules.get("linecache"), "cache"):
        _cache(linecache, filename)
    return filename


def is_cell(filename: str) -> bool:
    return filename in _cells


def adapt_linecache(linecache: Any) -> None:
    for filename in list(_cells):
        if filename not in linecache.cache:
            _cache(linecache, filename)


def _cache(linecache: Any, filename: str) -> None:
    source = _cells[filename]
    # With no modification time, linecache never looks for the file.
    linecache.cache[filename] = (len(source), None, [line + "\n" for line in source.split("\n")], filename)


def adapt_inspect(inspect: Any) -> None:
    """inspect looks for a class in its module's file, and __main__ has none."""
    original = inspect.getfile

    def getfile(object: Any) -> Any:
        in_main = isinstance(object, type) and object.__module__ == "__main__"
        return (in_main and _defining_cell(object)) or original(object)

    inspect.getfile = getfile


def _defining_cell(kind: type) -> str | None:
    import re  # inspect has imported it.

    definition = re.compile(rf"^[ \t]*class[ \t]+{re.escape(kind.__name__)}\b", re.MULTILINE)
    # Its methods tell a class from a later one of the same name.
    of_methods = [member.__code__.co_filename for member in vars(kind).values() if isinstance(member, type(remember))]
    for filename in [*of_methods, *reversed(_cells)]:
        if definition.search(_cells.get(filename, "")):
            return filename
    return None
