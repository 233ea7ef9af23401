"""Encodes Pillow's images."""

from __future__ import annotations

import io

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_PNG_BYTES = 2 << 20
MAX_JPEG_PIXELS = (1600, 1600)
PNG_MODES = ("1", "L", "LA", "I;16", "P", "RGB", "RGBA")


def encode(image: Any) -> tuple[str, bytes]:
    """Return a form and its data: PNG, or a reduced JPEG where that would take most of a cell's output."""
    png = _save(image if image.mode in PNG_MODES else image.convert("RGB"), "PNG")
    if len(png) <= MAX_PNG_BYTES:
        return "png", png
    reduced = image.convert("RGB")
    reduced.thumbnail(MAX_JPEG_PIXELS)
    return "jpeg", _save(reduced, "JPEG")


def _save(image: Any, kind: str) -> bytes:
    data = io.BytesIO()
    image.save(data, kind)
    return data.getvalue()
