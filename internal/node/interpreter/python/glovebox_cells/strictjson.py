"""JSON that a strict reader accepts: finite numbers, whole characters, distinct keys, shallow nesting."""

from __future__ import annotations

import _json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

MAX_DEPTH = 64
# Most readers hold a number in a double.
MAX_INTEGER_BITS = 1023


class Encoded(str):
    """Text that is JSON already."""


class _ScannerSettings:
    strict = True
    object_hook = object_pairs_hook = None
    parse_int = int
    parse_float = parse_constant = float


_scan = _json.make_scanner(_ScannerSettings)  # type: ignore[arg-type]
_quote: Callable[[str], str] = getattr(_json, "encode_basestring")


def decode(text: str) -> Any:
    return _scan(text.lstrip(), 0)[0]


def quote(text: str) -> str:
    """Encode a string, spelling out any lone surrogate."""
    return _quote(str.encode(text, "utf-8", "backslashreplace").decode())


def shorten(text: str, max_bytes: int) -> str:
    """Cut the middle out of a text that is too long, and say so there."""
    data = str.encode(text, "utf-8", "backslashreplace")
    if len(data) <= max_bytes:
        return text
    start, end = data[:max_bytes * 3 // 4], data[-max_bytes // 4:]
    marker = f"\n[... {len(data) - len(start) - len(end)} bytes cut ...]\n"
    return start.decode(errors="ignore") + marker + end.decode(errors="ignore")


def encode(value: object, max_bytes: float = float("inf")) -> Encoded:
    """Raise ValueError for a value that isn't plain JSON, or is too large."""
    room = max_bytes

    def spend(text: str) -> str:
        nonlocal room
        room -= (len(text) if text.isascii() else len(text.encode())) + 1  # And its separator.
        if room < 0:
            raise ValueError("too large")
        return text

    def walk(item: object, depth: int) -> str:
        if not isinstance(item, (dict, list, tuple)):
            return spend(_scalar(item))
        if depth == MAX_DEPTH:
            raise ValueError("too deep")
        spend("[]")
        if not isinstance(item, dict):
            return "[" + ",".join([walk(element, depth + 1) for element in item]) + "]"
        members = {spend(_key(key)): walk(element, depth + 1) for key, element in item.items()}
        if len(members) != len(item):
            raise ValueError("two keys are the same as text")
        return "{" + ",".join([f"{key}:{element}" for key, element in members.items()]) + "}"

    return Encoded(walk(value, 0))


def _scalar(value: object) -> str:
    if isinstance(value, str):
        return value if type(value) is Encoded else quote(value)
    if value is None:
        return "null"
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, int) and int.bit_length(value) <= MAX_INTEGER_BITS:
        return int.__repr__(value)
    if isinstance(value, float) and (text := float.__repr__(value)) not in ("nan", "inf", "-inf"):
        return text
    raise ValueError(f"JSON has no such {type(value).__name__}")


def _key(key: object) -> str:
    return quote(key if isinstance(key, str) else _scalar(key))
