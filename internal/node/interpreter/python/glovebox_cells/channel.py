"""Reads requests and writes messages, on descriptors that cells and their children don't get.

A signal handler can raise between any two bytecodes, and so lose what a system call
returned. Hence each is made as list.extend(map(call, ...)), which stores the result
with no bytecode in between. Whoever comes next carries on from there.
"""

from __future__ import annotations

import _thread
import sys
from os import O_RDONLY, _exit, close, devnull, dup, dup2, open, read, register_at_fork, write

from . import strictjson

TYPE_CHECKING = False
if TYPE_CHECKING:
    from threading import RLock
    from typing import TypedDict

    class _OptionalInRequest(TypedDict, total=False):
        env: dict[str, str]

    class Request(_OptionalInRequest):
        id: str
        code: str
        count: int
else:
    RLock = _thread.RLock

# Under the size at which malloc turns to mmap, which costs system calls.
READ_BYTES = 64 << 10

forked = False

_requests = _messages = -1
_received: list[bytes] = []
# One that has been read, and not yet begun.
_request: Request | None = None

_lock = RLock()
# The running cell's id, as JSON.
_cell: str | None = None
# Each entry is some whole lines, and the sizes of the writes that have been made of them.
_outbox: list[tuple[bytes, list[int]]] = []
_flushing = False


def take_descriptors() -> None:
    global _requests, _messages
    _requests, _messages = dup(0), dup(3)
    close(3)
    nothing = open(devnull, O_RDONLY)
    dup2(nothing, 0)
    close(nothing)
    # Reading the bootstrap may have buffered requests too.
    if early := sys.stdin.buffer.read():
        _received.append(early)
    register_at_fork(after_in_child=_disown)


def _disown() -> None:
    global forked
    if not forked:
        forked = True
        close(_requests)
        close(_messages)


def receive() -> Request | None:
    """Wait for a request. None is the end of input."""
    global _request
    if _request is not None:
        return _request
    while not _received or b"\n" not in _received[-1]:
        if _received and not _received[-1]:
            return None
        try:
            _received.extend(map(read, [_requests], [READ_BYTES]))
        except OSError as error:
            _exit_if_broken(error)
            raise
    line, _, rest = b"".join(_received).partition(b"\n")
    _request, _received[:] = _parse(line), [rest] if rest else []
    return _request


def _parse(line: bytes) -> Request:
    try:
        parsed = strictjson.decode(line.decode())
        return {"id": parsed["id"], "code": parsed["code"], "count": parsed["count"], "env": parsed.get("env") or {}}
    except (ValueError, LookupError, TypeError, StopIteration, SystemError):
        write(2, b"glovebox: the interpreter was sent a malformed request\n")
        _exit(2)


def begin(cell: str) -> None:
    """Queue a cell's first message. Flush it once SIGINT would interrupt the cell."""
    global _cell, _request
    with _lock:
        _cell, _request = strictjson.quote(cell), None
        _queue("began", "")


def display(encoded: str, hold: bool = False) -> None:
    """Send a display, or hold it for the next write. Between cells there is no one to show it to."""
    if forked:
        return
    with _lock:
        if _cell is not None:
            _queue("display", ',"display":' + encoded)
            if not hold:
                flush()


def end(error: dict[str, str] | None) -> None:
    """Send the running cell's last message, if one is running."""
    global _cell, _flushing
    if forked:
        _exit(1)
    with _lock:
        if _cell is not None:
            _queue("ended", "" if error is None else ',"error":' + strictjson.encode(error))
            _cell = None
        _flushing = False  # An interrupt may have left it set.
        flush()


def _queue(kind: str, members: str) -> None:
    line = f'{{"type":"{kind}","id":{_cell}{members}}}\n'.encode()
    if _outbox and not _flushing:
        held, written = _outbox[-1]
        _outbox[-1] = (held + line, written)
    else:
        _outbox.append((line, []))


def flush() -> None:
    global _flushing
    with _lock:
        if _flushing:
            return  # This is a signal handler, and the write that it interrupted will go on.
        try:
            _flushing = True
            while _outbox:
                lines, written = _outbox[0]
                while sum(written) < len(lines):
                    written.extend(map(write, [_messages], [memoryview(lines)[sum(written):]]))
                del _outbox[0]
        except OSError as error:
            _exit_if_broken(error)
            raise
        finally:
            _flushing = False


def _exit_if_broken(error: OSError) -> None:
    # One that a signal handler raised has that handler's frame in its traceback.
    if error.__traceback__ is not None and error.__traceback__.tb_next is None:
        _exit(1)
