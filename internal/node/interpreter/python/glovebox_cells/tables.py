"""Describes the start of a pandas DataFrame in JSON."""

from __future__ import annotations

import sys

from . import strictjson

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_ROWS = 1000
MAX_COLUMNS = 100
MAX_TABLE_BYTES = 1 << 20
# Small enough that a row of them fits in a table.
MAX_VALUE_BYTES = 4 << 10
MAX_LABEL_BYTES = 256


def describe(frame: Any) -> dict[str, object]:
    start = frame.iloc[:MAX_ROWS, :MAX_COLUMNS]
    columns = [strictjson.shorten(_name(label), MAX_LABEL_BYTES) for label in start.columns]
    room = MAX_TABLE_BYTES - len(strictjson.encode(columns).encode())
    index, rows = [], []
    for label, *values in start.itertuples(name=None):
        encoded_label = _encode([_plain(level) for level in label] if isinstance(label, tuple) else label)
        row = strictjson.Encoded("[" + ",".join(map(_encode, values)) + "]")
        room -= len(f"{encoded_label},{row},".encode())
        if room < 0:
            break
        index.append(encoded_label)
        rows.append(row)
    total_rows, total_columns = frame.shape
    return {"columns": columns, "index": index, "rows": rows, "total_rows": total_rows, "total_columns": total_columns}


def _name(label: object) -> str:
    if isinstance(label, tuple):
        return ", ".join(_name(level) for level in label if str(level))
    return str(label.isoformat() if hasattr(label, "isoformat") else label)


def _encode(value: object) -> strictjson.Encoded:
    plain = _plain(value)
    try:
        return strictjson.encode(plain, MAX_VALUE_BYTES)
    except ValueError:
        return strictjson.encode(strictjson.shorten(str(plain), MAX_VALUE_BYTES))


def _plain(value: Any) -> object:
    if type(value) in (str, int, bool):
        return value
    if type(value) is float:
        return value if value == value else None
    pandas, numpy = sys.modules["pandas"], sys.modules["numpy"]
    if pandas.isna(value) is True or pandas.isna(value) is numpy.True_:
        return None
    if hasattr(value, "isoformat"):
        return value.isoformat()
    if isinstance(value, (numpy.bool_, numpy.integer, numpy.floating)) and not isinstance(value, numpy.timedelta64):
        return value.item()
    return value
