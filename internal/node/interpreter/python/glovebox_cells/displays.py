"""Sends a value in each form that it has."""

from __future__ import annotations

import sys

from . import channel, imports, streams, strictjson

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

MAX_TEXT_BYTES = 256 << 10
MAX_JSON_BYTES = 1 << 20

# Each is a member of a display. All but text also have a method, such as _repr_html_.
FORMS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "application/javascript": "javascript",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
}
BINARY_FORMS = ("png", "jpeg", "pdf")


def display(*values: object, raw: bool = False, **options: object) -> None:
    """Show values as results of the cell. With raw, each is a dict from media types to data.

    IPython's other options are accepted, and have no effect.
    """
    for value in values:
        if channel.forked:
            print(repr(value))
        else:
            _send(_unbundle(value) if raw else _forms(value, main=False), main=False)


def show_main(value: object) -> None:
    _send(_forms(value, main=True), main=True)


def _send(forms: dict[str, object], main: bool) -> None:
    encoded = strictjson.encode(dict(forms, main=main))
    streams.flush()
    # Unless figures are still to be drawn, the cell ends next, and the two messages can share a write.
    channel.display(encoded, hold=main and "matplotlib.pyplot" not in sys.modules)


def _forms(value: Any, main: bool) -> dict[str, object]:
    forms: dict[str, object] = {}
    if _is(value, "matplotlib.figure", "Figure"):
        from . import figures

        _add(forms, "png", figures.take_png(value, unless_shown=main))
    elif _is(value, "PIL.Image", "Image"):
        from . import pictures

        _try(value, "picture", lambda: _add(forms, *pictures.encode(value)))
    else:
        _add_own_forms(forms, value)
    if _is(value, "pandas", "DataFrame") or _is(value, "pandas", "Series"):
        _try(value, "table", lambda: _add_table(forms, value))
    if "json" not in forms and isinstance(value, (dict, list)):
        _try(value, "json", lambda: _add(forms, "json", value))
    if "text" not in forms:
        _add(forms, "text", repr(value))
    return forms


def _is(value: object, module: str, name: str) -> bool:
    kind = getattr(sys.modules.get(module), name, None)
    return isinstance(kind, type) and isinstance(value, kind)


def _add_own_forms(forms: dict[str, object], value: Any) -> None:
    # Asking the type passes over classes, mocks, and objects that claim every attribute.
    kind = type(value)
    if callable(getattr(kind, "_repr_mimebundle_", None)):
        _try(value, "_repr_mimebundle_", lambda: forms.update(
            _unbundle(_without_metadata(value._repr_mimebundle_(include=None, exclude=None)))
        ))
    for form in FORMS.values():
        method = f"_repr_{form}_"
        if form != "text" and form not in forms and callable(getattr(kind, method, None)):
            _try(value, method, lambda: _add(forms, form, _without_metadata(getattr(value, method)())))


def _add_table(forms: dict[str, object], value: Any) -> None:
    from . import tables

    frame = value.to_frame() if value.ndim == 1 else value
    forms["table"] = tables.describe(frame)
    if frame is not value and "html" not in forms:
        _add(forms, "html", frame._repr_html_())


def _try(value: object, what: str, add: Callable[[], None]) -> None:
    """A form that fails costs only itself."""
    try:
        add()
    except NotImplementedError:
        pass
    except Exception as error:
        print(f"{type(value).__name__} is shown without its {what}: {type(error).__name__}: {error}", file=sys.stderr)


def _without_metadata(data: object) -> object:
    has_metadata = isinstance(data, tuple) and len(data) == 2 and (data[1] is None or isinstance(data[1], dict))
    return data[0] if has_metadata else data  # type: ignore[index]


def _unbundle(bundle: Any) -> dict[str, object]:
    forms: dict[str, object] = {}
    for media_type, data in dict(bundle or {}).items():
        if media_type in FORMS:
            _add(forms, FORMS[media_type], data)
    return forms


def _add(forms: dict[str, object], form: str, data: Any) -> None:
    if data is None:
        return
    if form == "json":
        try:
            forms[form] = strictjson.encode(data, MAX_JSON_BYTES)
        except ValueError:
            pass  # The text stands for it.
    elif form in BINARY_FORMS:
        with imports.StandardLibraryFirst():
            import binascii
        # Text is base64 already, but perhaps not as a strict reader wants it.
        content = binascii.a2b_base64(data) if isinstance(data, str) else data
        forms[form] = binascii.b2a_base64(content, newline=False).decode()
    else:
        text = data.decode(errors="replace") if isinstance(data, bytes) else data
        if not isinstance(text, str):
            raise TypeError(f"{form} must be str, not {type(text).__name__}")
        forms[form] = strictjson.shorten(text, MAX_TEXT_BYTES) if form == "text" else text
