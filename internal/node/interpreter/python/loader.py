"""Makes the package glovebox_cells importable from sources in memory, and runs it."""

# The working directory is still first on the path, so this file imports only what is built in.

import builtins
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
else:
    from _frozen_importlib import ModuleSpec

PACKAGE = "glovebox_cells"


class Importer:
    """Compiles each module when it is first needed, which keeps start-up short."""

    def __init__(self, sources: "dict[str, str]") -> None:
        self._sources = {f"{PACKAGE}.{name}": source for name, source in sources.items()}
        self._sources[PACKAGE] = sources["__init__"]
        # Our modules see this copy, whatever a cell does to the real ones.
        self._builtins = dict(vars(builtins))
        self._exec, self._compile = exec, compile

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name not in self._sources:
            return None
        return ModuleSpec(name, self, is_package=name == PACKAGE)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: "ModuleType") -> None:
        name = module.__name__
        module.__dict__["__builtins__"] = self._builtins
        self._exec(self._compile(self._sources[name], f"<{name}>", "exec"), module.__dict__)


def start(sources: "dict[str, str]") -> None:
    sys.path[:] = [directory for directory in sys.path if directory]
    sys.meta_path.insert(0, Importer(sources))
    from glovebox_cells.server import serve

    serve()
