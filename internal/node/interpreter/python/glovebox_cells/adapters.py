"""Fits libraries to cells as each is imported, so that none is imported for our sake."""

from __future__ import annotations

import sys

from . import displays, sources

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, Callable
else:
    from _frozen_importlib import ModuleSpec


def _adapt_pyplot(pyplot: Any) -> None:
    from . import figures

    figures.adapt(pyplot)


def _adapt_pandas(pandas: Any) -> None:
    # This is its default in a notebook. Elsewhere it drops the columns that don't fit a terminal.
    pandas.set_option("display.max_columns", 20)


def _adapt_pillow(image: Any) -> None:
    image.Image.show = lambda self, *args, **options: displays.display(self)


def _adapt_ipython(display: Any) -> None:
    display.display = displays.display
    # The real one prints a terminal's control codes.
    display.clear_output = lambda wait=False: None


def _adapt_multiprocessing(multiprocessing: Any) -> None:
    # Only a forked worker has what cells defined, and Python 3.14 no longer forks by default.
    # set_start_method would do this too, but then refuse the cell's own call.
    multiprocessing.context._default_context._default_context = multiprocessing.get_context("fork")


_ADAPTERS: dict[str, Callable[[Any], None]] = {
    "IPython.display": _adapt_ipython,
    "PIL.Image": _adapt_pillow,
    "inspect": sources.adapt_inspect,
    "linecache": sources.adapt_linecache,
    "matplotlib.pyplot": _adapt_pyplot,
    "multiprocessing": _adapt_multiprocessing,
    "pandas": _adapt_pandas,
}


def install() -> None:
    sys.meta_path.insert(0, _Watcher())
    sys.meta_path.append(_MissingIPython())
    for name, adapt in _ADAPTERS.items():
        if name in sys.modules:
            adapt(sys.modules[name])


def end_cell(draw: bool) -> None:
    if f"{__package__}.ipython" in sys.modules:
        from . import ipython

        ipython.withdraw()
    if f"{__package__}.figures" in sys.modules:
        from . import figures

        figures.end_cell(draw)


class _Watcher:
    """Finds what the finders after it would, and has the module adapted once it has run."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name not in _ADAPTERS:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1:]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if hasattr(spec.loader, "exec_module"):
                    spec.loader = _AdaptingLoader(spec)  # type: ignore[assignment]
                return spec
        return None


class _AdaptingLoader:
    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        try:
            _ADAPTERS[self._spec.name](module)
        except AttributeError:
            pass  # It has only the name in common with the library that we know.


class _MissingIPython:
    """Offers our IPython.display to a cell, but not to a library that is asking whether IPython is installed."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "IPython":
            return None
        importer = sys._getframe(1)
        while importer.f_back is not None and importer.f_code.co_filename.startswith("<frozen importlib._bootstrap"):
            importer = importer.f_back
        if not sources.is_cell(importer.f_code.co_filename):
            return None
        from . import ipython

        return ModuleSpec(name, ipython.Loader(), is_package=True)  # type: ignore[arg-type]
