"""Turns SIGINT into KeyboardInterrupt where that will be caught, and ignores it elsewhere."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from signal import SIGINT, signal
    from types import FrameType
    from typing import Callable
else:
    from _signal import SIGINT, signal

# This is offered each interrupt, with the frame that it came in, and returns whether it will see to it.
divert: Callable[[FrameType], bool] | None = None

_armed = False
# While interrupts are postponed, this says whether one has come.
_waiting: bool | None = None


def claim() -> None:
    """Install our handler. Asking first would save nothing: Python can't tell whether C code has replaced it."""
    global _armed, _waiting
    _armed, _waiting = False, None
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


class Postponed:
    """Surrounds our late imports. One of asyncio that is cut short can never be repeated."""

    def __enter__(self) -> None:
        global _waiting
        _waiting = False

    def __exit__(self, *error: object) -> None:
        global _waiting
        came, _waiting = _waiting, None
        if came:
            raise KeyboardInterrupt from None


def _handle(number: int, frame: FrameType | None) -> None:
    global _waiting
    if _waiting is not None:
        _waiting = True
    # In attempt's own frame, the exception could land outside the try.
    elif _armed and frame is not None and frame.f_code is not attempt.__code__:
        if divert is None or not divert(frame):
            raise KeyboardInterrupt
