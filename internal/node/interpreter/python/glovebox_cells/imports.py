"""Decides where imports look, so that cells find new modules and we find the standard library."""

from __future__ import annotations

import os
import site
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec, PathFinder
else:
    from _frozen_importlib_external import PathFinder

_STANDARD = [entry for entry in sys.path if entry == os.path.dirname(os.__file__) or entry.endswith("/lib-dynload")]
_INSTALLED = (sys.base_prefix + "/lib", sys.prefix + "/lib")


class StandardLibraryFirst:
    """Surrounds our late imports, since a cell may have put its own ast.py first on the path."""

    def __enter__(self) -> None:
        self._path = sys.path
        sys.path = [*_STANDARD, *sys.path]

    def __exit__(self, *error: object) -> None:
        sys.path = self._path


def arrange_path() -> None:
    """Put the working directory after the standard library, as Jupyter does, and the user's packages next."""
    position = sys.path.index(_STANDARD[-1]) + 1 if _STANDARD else 0
    sys.path.insert(position, "")
    if site.ENABLE_USER_SITE and site.USER_SITE:
        sys.meta_path.insert(0, _UserSiteWatcher(site.USER_SITE))
        if site.USER_SITE not in sys.path:
            sys.path.insert(position + 1, site.USER_SITE)
    sys.meta_path.append(_SecondLook())


def forget_listings() -> None:
    """Have the next import look again at the directories that may have changed. This makes no system call."""
    for directory, finder in list(sys.path_importer_cache.items()):
        if not directory.startswith(_INSTALLED):
            if finder is None:
                sys.path_importer_cache.pop(directory, None)
            elif hasattr(finder, "invalidate_caches"):
                finder.invalidate_caches()


class _UserSiteWatcher:
    """Finds nothing, but notices what pip has installed for the user, even earlier in the same cell."""

    def __init__(self, directory: str) -> None:
        self._directory = directory
        self._modified = self._modification_time()
        self._path_files = self._list_path_files() if self._modified else set()

    def _modification_time(self) -> int | None:
        try:
            return os.stat(self._directory).st_mtime_ns
        except OSError:
            return None

    def _list_path_files(self) -> set[str]:
        try:
            return {name for name in os.listdir(self._directory) if name.endswith(".pth")}
        except OSError:
            return set()

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if path is not None or (modified := self._modification_time()) == self._modified:
            return
        self._modified = modified
        sys.path_importer_cache.pop(self._directory, None)
        known, self._path_files = self._path_files, self._list_path_files()
        for path_file in sorted(self._path_files - known):
            site.addpackage(self._directory, path_file, None)


class _SecondLook:
    """Finds a module written so soon after the working directory was listed that its time is unchanged."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if path is not None or "" not in sys.path:
            return None
        try:
            sys.path_importer_cache.pop(os.getcwd(), None)
        except OSError:
            return None
        return PathFinder.find_spec(name, [""])
