"""Keeps matplotlib's files out of the workspace, and spares it a search for fonts.

An image made of a tarball can't set variables, and the directory of the font list
must be writable. So this prepares one when matplotlib is first imported.
"""

import os
import sys

BUILT_FONT_LISTS = "/usr/local/share/matplotlib"


def prepare_matplotlib() -> None:
    directory = os.environ.get("MPLCONFIGDIR")
    if not directory:
        directory = os.path.join(os.environ.get("XDG_CACHE_HOME") or "/tmp/.cache", "matplotlib")
        settings = os.path.join(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "matplotlib")
        # matplotlib would create it. If the user has, it holds settings to obey.
        if not os.path.isdir(settings):
            os.environ["MPLCONFIGDIR"] = directory
    os.makedirs(directory, exist_ok=True)
    for name in os.listdir(BUILT_FONT_LISTS):
        # Unlike a copy, a link is never seen half written.
        os.symlink(os.path.join(BUILT_FONT_LISTS, name), os.path.join(directory, name))


class MatplotlibWatcher:
    """An import finder that finds nothing."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "matplotlib":
            try:
                prepare_matplotlib()
            except OSError:
                pass  # It was done before, or matplotlib does without.


sys.meta_path.insert(0, MatplotlibWatcher())
