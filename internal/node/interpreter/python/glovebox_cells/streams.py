"""Keeps sys.stdin, sys.stdout and sys.stderr usable."""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO

NAMES = ("stdin", "stdout", "stderr")

_ours: dict[str, IO[str]] = {}


def replace() -> None:
    """Make each stream UTF-8 and line-buffered, whatever the locale."""
    for name in NAMES:
        _open(name)


def _open(name: str) -> None:
    mode = "r" if name == "stdin" else "w"
    stream = open(NAMES.index(name), mode, buffering=1, encoding="utf-8", errors="backslashreplace", closefd=False)
    _ours[name] = vars(sys)[name] = vars(sys)[f"__{name}__"] = stream


def reopen_closed() -> None:
    """Replace the streams that an earlier cell closed, as exit() does stdin. One that it redirected stays so."""
    for name in NAMES:
        try:
            usable = not getattr(vars(sys)[name], "closed", False)
        except Exception:
            usable = False
        if not usable:
            try:
                _open(name)
            except OSError:
                pass  # The descriptor itself was closed.


def flush() -> None:
    """Flush what a cell has put in place of our streams, which may be its own code, and then ours."""
    _flush(getattr(sys, "stdout", None))
    _flush(getattr(sys, "stderr", None))
    flush_ours()


def flush_ours() -> None:
    _flush(_ours["stdout"])
    _flush(_ours["stderr"])


def _flush(stream: IO[str] | None) -> None:
    try:
        if stream is not None:
            stream.flush()
    except Exception:
        pass  # It is closed, or no stream at all. The cell finds out when it writes.
