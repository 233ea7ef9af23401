"""Runs the cells that await, all on one event loop. It stands still at other times, so asyncio.run works."""

from __future__ import annotations

import asyncio

from .execution import CO_COROUTINE

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any, Mapping

# Well within the time that an interrupted cell has to end.
CANCELLATION_PATIENCE_SECONDS = 1

_loop = asyncio.new_event_loop()


def evaluate(steps: list[CodeType], namespace: dict[str, Any], variables: Mapping[str, Any]) -> object:
    global _loop
    value: object = None
    error: BaseException | None = None

    async def run() -> None:
        nonlocal value, error
        try:
            for step in steps:
                value = eval(step, namespace, variables)
                if step.co_flags & CO_COROUTINE:
                    value = await value  # type: ignore[misc]
        except BaseException as raised:
            # Caught here, its traceback has none of the loop's frames.
            error = raised

    if _loop.is_closed():
        _loop = asyncio.new_event_loop()
    asyncio.set_event_loop(_loop)
    task = _loop.create_task(run())
    try:
        _run_until_done(task)
    except BaseException as interruption:
        # Left alone, the rest of this cell would run during the next that awaits.
        task.cancel()
        _run_until_done(_loop.create_task(asyncio.wait([task], timeout=CANCELLATION_PATIENCE_SECONDS)))
        # The cancellation knows which line the cell was waiting at.
        error = interruption.with_traceback(error.__traceback__ if error else None)
    if error is not None:
        raise error
    return value


def _run_until_done(task: asyncio.Task[Any]) -> None:
    # Unlike run_until_complete, this isn't ended by a stop that an interrupted cell left queued.
    task.add_done_callback(lambda _: _loop.stop())
    while not task.done():
        _loop.run_forever()
