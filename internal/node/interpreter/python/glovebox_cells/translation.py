"""Rewrites a cell's magics as calls, keeping each line's number."""

from __future__ import annotations

import re
import textwrap

from . import magics

_MAGICS = f"__import__('sys').modules['{magics.__name__}']"

_CELL_MAGIC = re.compile(r"(?P<blank>\s*)%%(?P<name>\S*)(?P<arguments>.*)\n?")
# No Python statement begins like this.
_LINE_MAGIC = re.compile(
    r"(?P<lead>[ \t]*(?P<target>\w[\w., ]*=[ \t]*)?)(?:!|%(?P<name>%?[^\W\d]\S*))(?P<arguments>(?:\\\n|.)*)"
)
# What decides where a statement ends. An unclosed string is left for Python to refuse.
_TOKEN = re.compile(
    r"""
      \#[^\n]*
    | (?P<long>'{3}|"{3}) (?:\\.|[^\\])*? (?:(?P=long)|\\?\Z)
    | (?P<short>['"]) (?:\\.|[^\\\n])*? (?P=short)
    | \\\n
    | [][(){}\n]
    """,
    re.VERBOSE | re.DOTALL,
)


def to_python(source: str) -> str:
    """Raise UsageError for a magic that we lack, before any of the cell has run."""
    source = _dedent(source)
    if cell := _CELL_MAGIC.match(source):
        name, body = cell["name"], source[cell.end():]
        magics.check("%%" + name)
        blank = "\n" * cell["blank"].count("\n")
        return blank + _call("%%" + name, cell["arguments"].strip(), body)
    pieces = []
    position = 0
    while position < len(source):
        if line := _LINE_MAGIC.match(source, position):
            pieces.append(_translate(line))
            position = line.end()
        end = _end_of_statement(source, position)
        pieces.append(source[position:end])
        position = end
    return "".join(pieces)


def _dedent(source: str) -> str:
    # Code that is pasted into another program's string often keeps that program's indentation.
    return textwrap.dedent(source) if source.lstrip("\n").startswith((" ", "\t")) else source


def _translate(line: re.Match[str]) -> str:
    if line["name"] is not None:
        name = "%" + line["name"]
        if name.startswith("%%"):
            raise magics.UsageError(f"{name} must be the first line of its cell")
        magics.check(name)
    else:
        name = "=!" if line["target"] else "!"
    arguments = line["arguments"].replace("\\\n", "").strip()
    return line["lead"] + _call(name, arguments) + "\n" * line["arguments"].count("\n")


def _call(name: str, *arguments: str) -> str:
    return f"{_MAGICS}.call({', '.join(map(repr, (name, *arguments)))})"


def _end_of_statement(source: str, start: int) -> int:
    depth = 0
    for token in _TOKEN.finditer(source, start):
        if token[0] in ("(", "[", "{"):
            depth += 1
        elif token[0] in (")", "]", "}"):
            depth -= 1
        elif token[0] == "\n" and depth <= 0:
            return token.end()
    return len(source)
