"""Describes an exception by name, value and traceback."""

from __future__ import annotations

from . import imports, sources, strictjson

TYPE_CHECKING = False
if TYPE_CHECKING:
    from traceback import TracebackException

MAX_NAME_BYTES = 1 << 10
MAX_TEXT_BYTES = 64 << 10


def outline(error: BaseException) -> dict[str, str]:
    """Describe it without importing anything, or running any of the cell's code."""
    # A metaclass could override the plain attribute.
    name = strictjson.shorten(vars(type)["__name__"].__get__(type(error)), MAX_NAME_BYTES)
    return {"name": name, "value": "", "traceback": name + "\n"}


def elaborate(error: BaseException, report: dict[str, str]) -> None:
    """Fill in an outline, which is whole at whichever step this fails."""
    try:
        report["value"] = strictjson.shorten(str(error), MAX_TEXT_BYTES)
    except KeyboardInterrupt:
        raise
    except BaseException:
        report["value"] = "<exception str() failed>"
    if report["value"]:
        report["traceback"] = f"{report['name']}: {report['value']}\n"
    with imports.StandardLibraryFirst():
        report["traceback"] = strictjson.shorten(_format(error), MAX_TEXT_BYTES)


def _format(error: BaseException) -> str:
    import linecache
    import traceback

    sources.adapt_linecache(linecache)  # A cell may have cleared it.
    if isinstance(error, SyntaxError) and not error.text and error.filename and error.lineno:
        # The compiler, unlike the parser, quotes only from real files.
        error.text = linecache.getline(error.filename, error.lineno) or None
    summary = traceback.TracebackException.from_exception(error)
    pending: list[TracebackException | None] = [summary]
    while pending:
        if (linked := pending.pop()) is not None:
            _hide_our_frames(linked)
            pending += [linked.__cause__, linked.__context__, *(getattr(linked, "exceptions", None) or ())]
    return "".join(summary.format())


def _hide_our_frames(summary: TracebackException) -> None:
    summary.stack[:] = [frame for frame in summary.stack if not frame.filename.startswith(f"<{__package__}")]
    for frame in summary.stack:
        # A magic's columns are those of its translation, and would underline the wrong text.
        if hasattr(frame, "colno") and sources.is_cell(frame.filename) and (frame.line or "").startswith(("!", "%")):
            setattr(frame, "colno", None)
