"""Runs the cells that await, all on one event loop. It stands still at other times, so asyncio.run works."""

from __future__ import annotations

import asyncio

from . import interrupts
from .execution import CO_COROUTINE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Any, Mapping

# Well within the time that an interrupted cell has to end.
CANCELLATION_PATIENCE_SECONDS = 1
# An exception in their midst can lose a task, or leave the loop marked as running for good.
LOOP_PACKAGES = ("asyncio", "selectors", "weakref", "_weakrefset", __package__)

_loop = asyncio.new_event_loop()


def evaluate(steps: list[CodeType], namespace: dict[str, Any], variables: Mapping[str, Any]) -> object:
    global _loop
    if asyncio._get_running_loop() is not None:
        raise RuntimeError("%time can't await in a cell that awaits elsewhere; time the whole cell with %%time")
    if _loop.is_closed():
        _loop = asyncio.new_event_loop()
    asyncio.set_event_loop(_loop)
    return _Cell(steps, namespace, variables).run()


class _Cell:
    def __init__(self, steps: list[CodeType], namespace: dict[str, Any], variables: Mapping[str, Any]) -> None:
        self._steps, self._namespace, self._variables = steps, namespace, variables
        self._value: object = None
        self._error: BaseException | None = None
        self._interrupted = self._over = False

    def run(self) -> object:
        interrupts.divert = self._divert
        try:
            self._run_task()
        finally:
            interrupts.divert = None
            self._over = True
        if self._interrupted:
            # The cancellation knows which line the cell was waiting at.
            raise KeyboardInterrupt().with_traceback(self._error.__traceback__ if self._error else None)
        if self._error is not None:
            raise self._error
        return self._value

    def _run_task(self) -> None:
        task = _loop.create_task(self._take_steps())
        task.add_done_callback(self._stop_loop)
        try:
            while not task.done() and not self._interrupted:
                _loop.run_forever()
        except KeyboardInterrupt:
            self._interrupted = True  # It came in another task, or in a callback.
        finally:
            # Left alone, the rest of this cell would run during the next that awaits.
            if task.cancel():
                patience = _loop.create_task(asyncio.wait([task], timeout=CANCELLATION_PATIENCE_SECONDS))
                patience.add_done_callback(self._stop_loop)
                while not patience.done():
                    _loop.run_forever()

    async def _take_steps(self) -> None:
        try:
            for step in self._steps:
                value = eval(step, self._namespace, self._variables)
                self._value = await value if step.co_flags & CO_COROUTINE else value
        except BaseException as error:
            # Caught here, its traceback has none of the loop's frames.
            self._error = error

    def _stop_loop(self, *reason: object) -> None:
        if not self._over:
            _loop.stop()

    def _divert(self, frame: FrameType | None) -> bool:
        """Take an interrupt that has found the loop waiting, or between the cell's steps."""
        while frame is not None and frame.f_code is not _Cell.run.__code__:
            if frame.f_globals.get("__name__", "").partition(".")[0] not in LOOP_PACKAGES:
                return False
            frame = frame.f_back
        self._interrupted = True
        _loop.call_soon_threadsafe(self._stop_loop)
        return True
