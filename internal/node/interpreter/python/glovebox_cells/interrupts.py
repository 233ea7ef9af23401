"""Turns SIGINT into KeyboardInterrupt where that will be caught, and ignores it elsewhere."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from signal import SIGINT, signal
    from types import FrameType
    from typing import Callable
else:
    from _signal import SIGINT, signal

_armed = False


def claim() -> None:
    """Install our handler. Asking first would save nothing: Python can't tell whether C code has replaced it."""
    global _armed
    _armed = False
    signal(SIGINT, _handle)


def attempt(work: Callable[[], None]) -> BaseException | None:
    """Call work, which SIGINT may interrupt, and return what it raised."""
    global _armed
    try:
        _armed = True
        work()
        return None
    except BaseException as error:
        return error
    finally:
        _armed = False
        claim()


def _handle(number: int, frame: FrameType | None) -> None:
    # In attempt's own frame, the exception could land outside the try.
    if _armed and frame is not None and frame.f_code is not attempt.__code__:
        raise KeyboardInterrupt
