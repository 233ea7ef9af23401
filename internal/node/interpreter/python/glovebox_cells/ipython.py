"""The common part of IPython.display, for an image that has no IPython."""

from __future__ import annotations

import os
import sys

from . import displays

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import ModuleType
    from typing import Any


class _Content:
    """Takes data, or the name of a file that holds it. Sizes and the like are accepted, and left to the viewer."""

    media_type = ""

    def __init__(self, data: Any = None, *, filename: Any = None, **options: object) -> None:
        if filename is not None:
            with open(filename, "rb") as file:
                data = file.read()
        if data is None:
            raise ValueError(f"{type(self).__name__} needs data or a filename; for a URL, pip install ipython")
        self.data = data

    def __repr__(self) -> str:
        return f"<IPython.core.display.{type(self).__name__} object>"

    def _repr_mimebundle_(self, **selection: object) -> dict[str, object]:
        return {self.media_type: self.data}


class HTML(_Content):
    media_type = "text/html"


class Markdown(_Content):
    media_type = "text/markdown"


class Latex(_Content):
    media_type = "text/latex"


class Math(Latex):
    def _repr_mimebundle_(self, **selection: object) -> dict[str, object]:
        return {self.media_type: f"$\\displaystyle {self.data.strip('$')}$"}


class Javascript(_Content):
    media_type = "application/javascript"


class JSON(_Content):
    media_type = "application/json"


class SVG(_Content):
    media_type = "image/svg+xml"

    def __init__(self, data: Any = None, *, filename: Any = None, **options: object) -> None:
        is_path = isinstance(data, (str, os.PathLike)) and os.path.isfile(data)
        super().__init__(data, filename=data if is_path else filename)


class Image(_Content):
    def __init__(self, data: Any = None, *, filename: Any = None, **options: object) -> None:
        super().__init__(data, filename=data if isinstance(data, (str, os.PathLike)) else filename)
        if self.data.startswith(b"\x89PNG"):
            self.media_type = "image/png"
        elif self.data.startswith(b"\xff\xd8"):
            self.media_type = "image/jpeg"
        else:
            raise ValueError("only a PNG or a JPEG can be displayed")


class Loader:
    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, package: ModuleType) -> None:
        display = type(sys)("IPython.display")
        vars(display).update({kind.__name__: kind for kind in (HTML, Markdown, Latex, Math, Javascript, JSON, SVG, Image)})
        vars(display).update(display=displays.display, clear_output=lambda wait=False: None)
        # Libraries ask these of an IPython that has been imported.
        vars(package).update(display=display, get_ipython=lambda: None, version_info=(0, 0, 0, ""), __version__="0.0.0")
        sys.modules[display.__name__] = display


def withdraw() -> None:
    """Leave the name free, for libraries to miss and for pip to install."""
    if isinstance(getattr(sys.modules.get("IPython"), "__loader__", None), Loader):
        del sys.modules["IPython"]
        sys.modules.pop("IPython.display", None)
