"""Answers each request with a cell's messages, and outlives whatever the cell does."""

from __future__ import annotations

import _thread
import builtins
import os
import sys
import time

from . import adapters, channel, displays, errors, execution, imports, interrupts, streams

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

EXIT_PATIENCE_SECONDS = 1


def serve() -> None:
    interrupts.claim()
    channel.take_descriptors()
    streams.replace()
    imports.arrange_path()
    adapters.install()
    sys.argv = [""]
    sys.modules["__main__"] = execution.main
    vars(builtins)["display"] = displays.display

    stray: BaseException | None = None
    while True:
        try:
            if stray is not None:
                interrupts.claim()
                channel.end(errors.outline(stray))
                stray = None
            while (request := channel.receive()) is not None:
                _answer(request)
            break
        except BaseException as error:
            # A cell's own signal handler, such as that of an alarm, can raise anywhere.
            stray = error
    # An orderly exit flushes the files that cells left open, but waits for their threads.
    _thread.start_new_thread(_exit_soon, ())


def _answer(request: channel.Request) -> None:
    replaced: dict[str, str | None] = {}

    def run() -> None:
        channel.flush()
        streams.reopen_closed()
        imports.forget_listings()
        for name, text in request.get("env", {}).items():
            before = os.environ.get(name)
            os.environ[name] = text
            replaced[name] = before
        value = execution.run(request["code"], request["count"])
        if value is not None and not channel.forked:
            vars(execution.main)["_"] = value
            displays.show_main(value)
        _finish(draw=True)

    channel.begin(request["id"])
    try:
        error = interrupts.attempt(run)
        if channel.forked:
            _exit_child(error)
        report = None if error is None else _report(error)
    finally:
        for name, before in replaced.items():
            if before is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = before
    streams.flush_ours()
    channel.end(report)


def _finish(draw: bool) -> None:
    adapters.end_cell(draw and not channel.forked)
    streams.flush()


def _report(error: BaseException) -> dict[str, str]:
    """Describe an error and tidy up after it. Both run the cell's code, which may fail or hang."""
    report = errors.outline(error)
    failure = interrupts.attempt(lambda: errors.elaborate(error, report))
    # An interrupted cell has too little time left to draw its figures.
    hurried = isinstance(error, KeyboardInterrupt) or isinstance(failure, KeyboardInterrupt)
    interrupts.attempt(lambda: _finish(draw=not hurried))
    return report


def _exit_child(error: BaseException | None) -> NoReturn:
    """End a forked process that reached the end of the cell, as if that were the end of a script."""
    status = 0 if error is None else 1
    try:
        if not isinstance(error, SystemExit):
            if error is not None:
                sys.stderr.write(_report(error)["traceback"])
        elif error.code is None or isinstance(error.code, int):
            status = (error.code or 0) & 0xFF
        else:
            print(error.code, file=sys.stderr)
        streams.flush()
    finally:
        os._exit(status)


def _exit_soon() -> None:
    time.sleep(EXIT_PATIENCE_SECONDS)
    os._exit(0)
