"""Shows matplotlib's figures as PNG. It replaces show itself, and so works with any back end."""

from __future__ import annotations

import io

from . import channel, displays

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_pyplot: Any = None
# A figure is marked with the cell that last showed it, since a list would keep figures alive.
_cell = 0
_SHOWN_IN = "_glovebox_shown_in"


def adapt(pyplot: Any) -> None:
    global _pyplot

    def show(*args: object, **options: object) -> None:
        """Show each open figure as a result of the cell, and close it."""
        _close_all(draw=not channel.forked)

    pyplot.Figure.show = lambda self, *args, **options: displays.display(self)
    pyplot.show = show
    _pyplot = pyplot


def take_png(figure: Any, unless_shown: bool) -> bytes | None:
    """Draw a figure and close it. unless_shown spares one that this cell has shown as it now is."""
    if unless_shown and getattr(figure, _SHOWN_IN, None) == _cell and not figure.stale:
        return None
    png = io.BytesIO()
    try:
        figure.savefig(png, format="png", bbox_inches="tight")
    finally:
        if _pyplot is not None:
            _pyplot.close(figure)
    figure.stale = False
    setattr(figure, _SHOWN_IN, _cell)
    return png.getvalue()


def end_cell(draw: bool) -> None:
    global _cell
    _cell += 1
    if _pyplot is not None:
        _close_all(draw)


def _close_all(draw: bool) -> None:
    numbers = _pyplot.get_fignums()
    try:
        for number in numbers if draw else ():
            figure = _pyplot.figure(number)
            # A blank one, such as plt.clf() leaves, has only its background.
            if len(figure.get_children()) > 1:
                displays.display(figure)
    finally:
        if numbers:
            _pyplot.close("all")
